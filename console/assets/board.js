import { call, get, path, query, watch } from "./api.js";
import { bars } from "./charts.js";
import { anomaliesCard, memberLink, search, traits } from "./lists.js";
import { rulesCard } from "./rules.js";
import {
  badge,
  card,
  confirm,
  empty,
  every,
  failure,
  h,
  href,
  load,
  name,
  number,
  paged,
  select,
  show,
  table,
  time,
} from "./ui.js";

const pageSize = 20;

// entries marks one member, or else those whose scores differ from before.
export function entries(list, view, { marked, before } = {}) {
  return table(
    ["Rank", "Member", "Score#"],
    list.map((e) =>
      Object.assign(
        [
          h("span.rank", { "data-rank": e.rank }, number(e.rank)),
          e.erased
            ? h("i.faint", "erased")
            : [memberLink(e.member, view), typeof e.meta?.name === "string" && h("span.faint", " ", name(e.meta.name))],
          h("b", number(e.score)),
        ],
        { class: e.member === marked ? "marked" : before?.size > 0 && before.get(e.member) !== e.score && "changed" },
      ),
    ),
  );
}

export function staleNotice(answer) {
  const regions = Object.entries(answer.regions ?? {}).filter(([, r]) => r.stale);
  return (
    answer.stale &&
    h(
      "p.notice",
      "This may lack recent scores. ",
      regions.map(([region, r]) =>
        h(
          "div",
          name(region),
          ": ",
          r.conflict ?? (r.asOf.startsWith("1970") ? "its scores have yet to arrive" : ["as of ", time(r.asOf)]),
        ),
      ),
    )
  );
}

function standings(view, signal) {
  const offset = Number(view.offset ?? 0),
    read = query({ scope: view.scope, period: view.period, limit: pageSize, offset });
  const body = h("div", h("div.state.loading", "Loading")),
    status = h("span"),
    pager = h("div.row.pager", { hidden: true });
  const turn = (label, to, enabled) =>
    h("button", { disabled: !enabled, onclick: () => (location.hash = href("board", { ...view, offset: to })) }, label);
  const place = h("span.grow.faint"),
    next = turn("Next", offset + pageSize, false);
  pager.append(place, turn("Previous", Math.max(offset - pageSize, 0), offset > 0), next);
  let before, held;
  const take = (page) => {
    // Rows that are replaced between a press and its release would swallow the click.
    if (body.matches(":active")) return void (held = setTimeout(take, 200, page));
    clearTimeout(held);
    show(
      body,
      staleNotice(page),
      page.entries.length
        ? entries(page.entries, { ...view, offset: "" }, { before })
        : empty("Nobody is ranked here", "Scores show as soon as they arrive."),
    );
    before = new Map(page.entries.map((e) => [e.member, e.score]));
    status.replaceChildren(page.final ? badge("final") : offset ? "" : badge("● live", "good"));
    [place.textContent, next.disabled, pager.hidden] = [number(page.total) + " members", !page.next, false];
  };
  const follow = async () => {
    try {
      await (offset
        ? get(path`boards/${view.board}/top` + read).then(take)
        : watch(path`boards/${view.board}/watch` + read, signal, take));
    } catch (error) {
      if (signal.aborted) return;
      const lasting = error.status >= 400 && error.status < 429;
      status.replaceChildren(lasting ? "" : badge("reconnecting", "warn"));
      if (lasting || !before) show(body, failure(error));
      if (!lasting) setTimeout(follow, 2000);
    }
  };
  follow();
  return card("Standings", [body, pager], status);
}

function distribution(view, decimals) {
  const bins = 24n,
    read = (fields) => query({ scope: view.scope, period: view.period, ...fields });
  const units = (text) => BigInt(text.split(".")[0] + (text.split(".")[1] ?? "").padEnd(decimals, "0"));
  const text = (n) =>
    (n < 0n ? "-" : "") +
    String(n < 0n ? -n : n)
      .padStart(decimals + 1, "0")
      .replace(new RegExp(`\\d{${decimals}}$`), ".$&")
      .replace(/\.?0*$/, (m) => (m[0] === "." ? "" : m))
      .replace(/(\.\d*?)0+$/, "$1");
  return every(
    10,
    load(async () => {
      const at = (offset) => get(path`boards/${view.board}/top` + read({ limit: 1, offset }));
      const {
        total,
        entries: [first],
      } = await at(0);
      if (!first) return empty("No scores to chart");
      const [last = first] = (await at(total - 1)).entries;
      const [least, most] = [units(first.score), units(last.score)].sort((a, b) => (a < b ? -1 : 1));
      // Ranges of whole points, where there is room, so that whole scores fall evenly into them.
      const point = 10n ** BigInt(decimals),
        grain = most - least >= point && least % point === 0n && most % point === 0n ? point : 1n;
      const step = ((most - least) / grain / bins + 1n) * grain,
        ranges = [];
      for (let from = least; from <= most; from += step)
        ranges.push({ from: text(from), to: text(from + step > most ? most : from + step - 1n) });
      await Promise.all(
        ranges.map(
          async (r) =>
            (r.count = Number((await get(path`boards/${view.board}/count` + read({ min: r.from, max: r.to }))).count)),
        ),
      );
      return bars(ranges);
    }),
  );
}

// latestPeriods lists them newest first.
export async function latestPeriods(view, reset) {
  const list = (fields) =>
    get(path`boards/${view.board}/periods` + query({ scope: view.scope, ...fields })).then((page) => page.periods);
  const [current] = await list({ from: "current" }),
    back = 100;
  const days = { hour: 1 / 24, day: 1, week: 7, month: 31 }[reset.every];
  const then = days && new Date(Date.now() - back * days * 864e5).toISOString();
  const from = {
    hour: then?.slice(0, 13),
    day: then?.slice(0, 10),
    week: then?.slice(0, 4) + "-W01",
    month: then?.slice(0, 7),
  }[reset.every];
  return (await list({ from: days ? from : Math.max(current.id - back, 1) })).reverse();
}

function periodsCard(view, reset) {
  const tones = { open: "good", closing: "warn", final: "plain" };
  const close = (period, done) =>
    confirm({
      title: `End period ${period.id} now?`,
      verb: "End period",
      text: "The next period begins at once, and the standings become final after the grace. This cannot be undone.",
      action: () => call("POST", path`boards/${view.board}/periods/${period.id}/close`).then(done),
    });
  return card(
    "Latest periods",
    paged(async (_, place) => ({
      content: table(
        ["Period", "State", "Start", "End", "Members#", "Checksum", "#"],
        (await latestPeriods(view, reset)).map((p) => [
          h("a", { href: href("board", { ...view, tab: "", period: p.id }) }, p.id),
          [
            badge(p.state, tones[p.state]),
            p.waitingFor && badge("waiting for " + p.waitingFor, "warn"),
            p.without && badge("without " + p.without, "warn"),
          ],
          time(p.start),
          time(p.end),
          number(p.total),
          h("code", { title: p.checksum }, p.checksum?.slice(0, 12) ?? "–"),
          p.state === "open" && h("button.danger", { onclick: () => close(p, place.reload) }, "End now"),
        ]),
      ),
    })),
  );
}

// pickers choose a scope and a period for a page.
export async function pickers(page, view, board) {
  const go = (fields) => (location.hash = href(page, { ...view, offset: "", ...fields }));
  const periods = board.reset
    ? (await latestPeriods(view, board.reset).catch(() => [])).slice(1).map((p) => [p.id, `${p.id} · ${p.state}`])
    : [];
  if (view.period && !periods.some(([id]) => id === view.period)) periods.unshift([view.period]);
  return [
    board.global &&
      select(
        "Scope",
        [
          ["", "This region"],
          ["global", "Global"],
        ],
        view.scope ?? "",
        (scope) => go({ scope }),
      ),
    board.reset &&
      select("Period", [["", "Current period"], ...periods], view.period ?? "", (period) => go({ period })),
  ];
}

function summary(board) {
  const first = ({ order, name }) => `${order === "asc" ? "lowest" : "highest"} ${name ?? "score"} first`;
  const order = (board.columns ?? [{ order: board.order }]).map(first).join(", then ");
  const rows = [
    ["Order", `${order[0].toUpperCase()}${order.slice(1)}; among equals, the ${board.ties}`],
    board.reset && ["Periods", `${board.reset.every}, ${board.reset.timezone}, with ${board.reset.grace} of grace`],
    board.window && [
      "Window",
      board.window.steps.map((s) => `× ${s.weight} ${s.upTo ? "up to " + s.upTo : "after that"}`).join(", "),
    ],
    board.actions && [
      "Actions",
      Object.entries(board.actions).map(([action, a]) => badge(`${action} ${a.weight}${a.once ? ", once" : ""}`)),
    ],
    board.guard && ["Guard", Object.entries(board.guard).map(([bound, value]) => badge(`${bound} ${number(value)}`))],
  ];
  return h(
    "div.padded.stack",
    rows.filter(Boolean).map(([label, value]) => h("div", h("div.faint", label), value)),
  );
}

export async function boardPage(view, signal) {
  const board = await get(path`boards/${view.board}`),
    tab = view.tab ?? "";
  const tabs = [
    ["", "Standings"],
    board.reset && ["periods", "Periods"],
    ["anomalies", "Anomalies"],
    ["rules", "Rules"],
  ].filter(Boolean);
  const content =
    {
      periods: () => periodsCard(view, board.reset),
      anomalies: () => anomaliesCard(view.board),
      rules: () => rulesCard(board),
    }[tab] ??
    (() =>
      h(
        "div.columns",
        standings(view, signal),
        h(
          "div.stack",
          card("Score distribution", distribution(view, Number((board.columns?.[0] ?? board).decimals))),
          card("Rules", summary(board)),
        ),
      ));
  return [
    h(
      "header",
      h("h1", name(board.name)),
      h("span.grow", traits(board)),
      await pickers("board", view, board),
      search("Find a member", (member) => href("member", { ...view, tab: "", offset: "", member })),
    ),
    h(
      "div.tabs",
      tabs.map(([id, label]) =>
        h("a", { href: href("board", { ...view, offset: "", tab: id }), "aria-current": id === tab }, label),
      ),
    ),
    content(),
  ];
}
