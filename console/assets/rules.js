import { call, get, parse, path } from "./api.js";
import { badge, card, confirm, field, form, h, href, name, select } from "./ui.js";

// The rules that the form has no field for are sent back as they came.
function otherRules({ unit, columns, rounding, segments, league, attempts, bands, snapshots, ...rest }) {
  const integers = ["decimals", "size", "promote", "demote", "attempts", "top", "keep"];
  const rules = JSON.stringify({
    unit, columns, rounding, segments, league, attempts, bands, snapshots, protected: rest.protected,
  });
  return JSON.parse(rules, (key, value) => (integers.includes(key) ? Number(value) : value));
}

// Numbers are text here. The API takes scores and weights so, and needs only the others as numbers.
function editor(board, isNew, saved, ...buttons) {
  const text = (id, value, attributes) => h("input", { name: id, value, ...attributes });
  const json = (id, value, example) =>
    h(
      "textarea",
      {
        name: id,
        rows: 7,
        placeholder: (isNew || id === "actions" || id === "boosts") && example,
        spellcheck: "false",
      },
      value && JSON.stringify(value, null, 2).replace(/: "(-?[\d.]+)"(,?)$/gm, ": $1$2"),
    );
  const guard = board.guard ?? {},
    inputs = {
      name: text("name", board.name, { required: true }),
      order: select(
        "Order",
        [
          ["desc", "Highest first"],
          ["asc", "Lowest first"],
        ],
        board.order,
      ),
      ties: select(
        "Ties",
        [
          ["latest", "The latest first"],
          ["earliest", "The earliest first"],
        ],
        board.ties,
      ),
      decimals: text("decimals", board.decimals ?? "3", { type: "number", min: 0, max: 9, required: true }),
      entity: text("entity", board.entity, { placeholder: "member" }),
      global: select(
        "Global",
        [
          ["", "No"],
          ["sum", "Sum of the regions"],
          ["best", "Best of the regions"],
          ["latest", "Latest region"],
        ],
        board.global ?? "",
      ),
      public: select(
        "Public",
        [
          ["", "Needs a key"],
          ["yes", "Anyone can read it"],
        ],
        board.public ? "yes" : "",
      ),
      maxAge: text("maxAge", board.maxAge),
      min: text("min", guard.min),
      max: text("max", guard.max),
      maxDelta: text("maxDelta", guard.maxDelta),
      rate: text("rate", guard.eventsPerUserPerSecond, { type: "number", min: 1 }),
      reset: json("reset", board.reset, '{"every": "day", "timezone": "Europe/Paris"}'),
      window: json("window", board.window, '{"bucket": "1m", "steps": [{"upTo": "1h"}]}'),
      actions: json("actions", board.actions, '{"LIKE": {"weight": 2, "once": true}}'),
      boosts: json("boosts", board.boosts, '{"newUser": 2}'),
    };
  for (const id of isNew
    ? []
    : ["name", "order", "ties", "decimals", "reset", "window", board.global && "global", board.entity && "entity"])
    if (id) inputs[id].disabled = true;
  const value = (id) => inputs[id].value.trim() || undefined;
  const object = (id) => {
    try {
      return value(id) && parse(value(id));
    } catch {
      throw new Error(`${id} is not valid JSON.`);
    }
  };
  const status = h("span");
  return h(
    "div.padded",
    form(
      async () => {
        status.replaceChildren();
        const at = path`boards/${inputs.name.value}`;
        if (isNew && (await get(at).catch(() => false))) throw new Error("There is a board of that name already.");
        await call("PUT", at, {
          ...otherRules(board),
          ...(!board.columns && { order: value("order"), decimals: Number(value("decimals")) }),
          ties: value("ties"),
          global: value("global"),
          public: Boolean(value("public")),
          maxAge: value("maxAge"),
          guard: {
            min: value("min"),
            max: value("max"),
            maxDelta: value("maxDelta"),
            eventsPerUserPerSecond: value("rate") && Number(value("rate")),
          },
          entity: value("entity"),
          reset: object("reset"),
          window: object("window"),
          actions: object("actions"),
          boosts: object("boosts"),
        });
        status.replaceChildren(badge("Saved", "good"));
        saved?.(inputs.name.value);
      },
      [
        h(
          "div.fields",
          field("Name", inputs.name),
          field("Order", inputs.order),
          field("Among equal scores", inputs.ties),
          field("Decimals", inputs.decimals),
          field("Entity", inputs.entity, "What its ids stand for, such as guild. It can be set once."),
          field("Global", inputs.global),
          field("Access", inputs.public),
          field("Cache for", inputs.maxAge, "Such as 5s."),
        ),
        h(
          "div.fields",
          field("Least score", inputs.min),
          field("Greatest score", inputs.max),
          field("Largest step", inputs.maxDelta),
          field("Events a second, per user", inputs.rate),
        ),
        h(
          "div.fields",
          field("Periods", inputs.reset),
          field("Window", inputs.window),
          field("Actions", inputs.actions),
          field("Boosts", inputs.boosts),
        ),
        h(
          "p.faint",
          "Order, ties, decimals, periods and window are fixed once a board exists. Other rules apply to later events.",
        ),
      ],
      status,
      buttons,
      h("button.primary", { type: "submit" }, isNew ? "Create board" : "Save rules"),
    ),
  );
}

export const rulesCard = (board) =>
  card(
    "Rules",
    editor(
      board,
      false,
      null,
      h(
        "button.danger",
        {
          type: "button",
          onclick: () =>
            confirm({
              title: ["Delete ", name(board.name), "?"],
              verb: "Delete board",
              mustType: board.name,
              text:
                `Its scores and past periods go with it${board.global ? ", in every region" : ""}. ` +
                "This cannot be undone.",
              action: () => call("DELETE", path`boards/${board.name}`).then(() => (location.hash = "#/")),
            }),
        },
        "Delete board",
      ),
    ),
  );

export const newBoardPage = () => [
  h("header", h("h1", "New board")),
  card(
    "Rules",
    editor({}, true, (board) => (location.hash = href("board", { board }))),
  ),
];
