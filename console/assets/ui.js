// The parts that pages are made of. Children that are not nodes become text, never markup.

export function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// h('td.number', {title}, ...children); the attributes may be left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

export const show = (place, ...children) => place.replaceChildren(h("div", children));

// name keeps right-to-left text from reordering what is beside it.
export const name = (text) => h("bdi", text);

export const number = (text) =>
  text === undefined ? "–" : String(text).replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

export const time = (text) =>
  text
    ? h(
        "time",
        { datetime: text, title: text },
        new Date(text).toLocaleString(undefined, {
          month: "short",
          day: "numeric",
          hour: "2-digit",
          minute: "2-digit",
          second: "2-digit",
          hour12: false,
        }),
      )
    : "–";

export const badge = (text, tone = "plain") => h("span.badge." + tone, text);

export const figure = (label, value) => h("div.card.figure", h("span.faint", label), h("b", value));

export const card = (title, body, ...tools) => h("section.card", h("header", h("h2.grow", title), tools), body);

export const empty = (title, ...hint) => h("div.state", h("b", title), h("span", hint));

export const failure = (error, retry) =>
  h(
    "div.state.bad",
    { role: "alert" },
    h("b", error.status === 403 ? "This key may not see that" : "That did not work"),
    h("span", error.message),
    retry && h("button", { onclick: retry }, "Try again"),
  );

// href('board', {name}) is a page's address.
export const href = (page, fields = {}) =>
  `#/${page}?` + new URLSearchParams(Object.entries(fields).filter(([, value]) => value));

// A column whose heading ends in # holds numbers.
export function table(headings, rows) {
  const cell = (tag, i, content) => h(tag + (headings[i].endsWith("#") ? ".number" : ""), [content]);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((text, i) => cell("th", i, text.replace("#", ""))),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          { class: row.class },
          row.map((content, i) => cell("td", i, content)),
        ),
      ),
    ),
  );
}

// load shows what produce makes, and its loading and error states. The element can reload().
export function load(produce) {
  const place = h("div", h("div.state.loading", { role: "status" }, "Loading"));
  let turn = 0;
  place.reload = async () => {
    const mine = ++turn;
    const content = await produce(place).catch((error) => failure(error, place.reload));
    if (mine === turn) show(place, content);
  };
  place.reload();
  return place;
}

// every reloads an element for as long as it is on the page.
export function every(seconds, place) {
  const timer = setInterval(async () => {
    if (!place.isConnected) clearInterval(timer);
    else if (!document.hidden && !place.busy) place.busy = place.reload().finally(() => (place.busy = null));
  }, 1000 * seconds);
  return place;
}

// paged shows one page of a list at a time. fetchPage gets a cursor, and gives the content and the next.
export function paged(fetchPage) {
  const cursors = [];
  return load(async (place) => {
    const { content, next } = await fetchPage(cursors.at(-1), place);
    const turn = (label, enabled, move) =>
      h(
        "button",
        {
          disabled: !enabled,
          onclick: () => {
            move();
            place.reload();
          },
        },
        label,
      );
    return [
      content,
      (next || cursors.length > 0) &&
        h(
          "div.row.pager",
          h("span.grow.faint", `Page ${cursors.length + 1}`),
          turn("Previous", cursors.length, () => cursors.pop()),
          turn("Next", next, () => cursors.push(next)),
        ),
    ];
  });
}

export function select(label, options, value, onchange) {
  return h(
    "select",
    { "aria-label": label, onchange: (event) => onchange?.(event.target.value) },
    options.map(([id, text = id]) => h("option", { value: id, selected: id === value }, text)),
  );
}

export const field = (label, input, hint) => h("label", label, input, hint && h("small", hint));

// form runs submit, and shows its error beside the buttons.
export function form(submit, children, ...buttons) {
  const fault = h("p.fault.grow", { role: "alert" });
  return h(
    "form.stack",
    {
      onsubmit: async (event) => {
        event.preventDefault();
        const button = event.target.querySelector("[type=submit]");
        button.disabled = true;
        fault.textContent = await submit().then(
          () => "",
          (error) => error.message,
        );
        button.disabled = false;
      },
    },
    children,
    h("div.row", fault, buttons),
  );
}

// confirm asks before an action. With mustType, that text has to be entered first.
export function confirm({ title, text, verb, inputs, mustType, action }) {
  const typed = mustType !== undefined && h("input", { autocomplete: "off", name: "confirmation" });
  const dialog = h(
    "dialog",
    { onclose: () => dialog.remove() },
    form(
      async () => {
        // An input cannot hold every character, so it is compared with what it can.
        if (typed && typed.value !== h("input", { value: mustType }).value) throw new Error("That is not the same.");
        await action();
        dialog.close();
      },
      [h("h2", title), h("p.faint", text), inputs, typed && field(["Type “", mustType, "” to go on"].join(""), typed)],
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button.danger", { type: "submit" }, verb),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
