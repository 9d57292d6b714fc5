import { call, get, path, query } from "./api.js";
import { badge, card, confirm, empty, every, h, href, name, number, paged, table, time } from "./ui.js";

export function traits(board) {
  return [
    board.entity && badge(board.entity, "accent"),
    board.order === "asc" && badge("lowest first"),
    board.global && badge("global " + board.global, "accent"),
    board.reset && badge(board.reset.every === "manual" ? "seasons" : "resets every " + board.reset.every, "accent"),
    board.window && badge("trending", "warn"),
    board.public && badge("public", "good"),
  ];
}

export const memberLink = (member, fields) => h("a", { href: href("member", { ...fields, member }) }, name(member));

export function search(label, go) {
  const input = h("input", { type: "search", name: "search", placeholder: label, "aria-label": label, required: true });
  return h(
    "form",
    {
      onsubmit: (event) => {
        event.preventDefault();
        location.hash = go(input.value);
      },
    },
    input,
  );
}

const listPage = (title, list, ...tools) => [h("header", h("h1.grow", title), tools), h("section.card", list)];

export const boardsPage = () =>
  listPage(
    "Boards",
    paged(async (cursor) => {
      const { boards, next } = await get("v1/boards" + query({ cursor, limit: 25 }));
      const rows = await Promise.all(
        boards.map(async (board) => {
          const top = await (async () => get(path`boards/${board.name}/top?limit=1`))().catch(() => ({ entries: [] }));
          const [first] = top.entries;
          return [
            h("a", { href: href("board", { board: board.name }) }, h("b", name(board.name))),
            traits(board),
            number(top.total),
            first ? memberLink(first.member, { board: board.name }) : "–",
            number(first?.score),
          ];
        }),
      );
      return {
        next,
        content: rows.length
          ? table(["Board", "Kind", "Members#", "Leader", "Score#"], rows)
          : empty(
              "No boards yet",
              "Create one, or send a first score: ",
              h("code", `curl ${location.origin}/v1/boards/arena/scores -d '{"member":"ana","add":5}'`),
            ),
      };
    }),
    search("Open a board by name", (board) => href("board", { board })),
    h("a.button.primary", { href: href("new") }, "New board"),
  );

export const countersPage = () =>
  listPage(
    "Counters",
    every(
      2,
      paged(async (cursor) => {
        const { counters, next } = await get("v1/counters" + query({ cursor, limit: 25 }));
        const rows = await Promise.all(
          counters.map(async (c) => [
            h("b", name(c.name)),
            badge(c.kind, "accent"),
            c.window ?? c.ttl ?? "all time",
            (c.exact ? "" : "≈ ") + number((await get(path`counters/${c.name}`)).count),
          ]),
        );
        return {
          next,
          content: rows.length
            ? table(["Counter", "Kind", "Over", "Users#"], rows)
            : empty("No counters yet", "Define one with PUT /v1/counters/NAME."),
        };
      }),
    ),
  );

export const unhide = ({ member, entity }, done) =>
  confirm({
    title: ["Show ", name(member), " again?"],
    text: "They return to every board, with the scores that they have by now.",
    verb: "Show",
    action: () => call("DELETE", path`hidden/${member}` + query({ entity })).then(done),
  });

export const hiddenPage = ({ entity }) =>
  listPage(
    entity ? ["Hidden: ", name(entity)] : "Hidden members",
    paged(async (cursor, place) => {
      const { hidden, next } = await get("v1/hidden" + query({ entity, cursor }));
      const rows = hidden.map((e) => [
        memberLink(e.member, { entity }),
        name(e.reason ?? "–"),
        time(e.since),
        time(e.until),
        h("button", { onclick: () => unhide(e, place.reload) }, "Show"),
      ]);
      return {
        next,
        content: rows.length ? table(["Member", "Reason", "Since", "Until", "#"], rows) : empty("Nobody is hidden"),
      };
    }),
    search("Another entity, such as guild", (entity) => href("hidden", { entity })),
    search("Find a member", (member) => href("member", { entity, member })),
  );

export const changesPage = () =>
  listPage(
    "Changes to boards",
    paged(async (cursor) => {
      const { events, next, incomplete } = await get("v1/changes" + query({ cursor }));
      const rows = events.map((e) => [
        time(e.at),
        name(e.board),
        [badge(e.op), e.period],
        e.ruleVersion ?? "–",
        name(e.key ?? (e.region ? "region " + e.region : "–")),
      ]);
      return {
        next,
        content: [
          incomplete && h("p.notice", incomplete),
          rows.length ? table(["When", "Board", "Change", "Rules#", "By"], rows) : empty("No change is on record"),
        ],
      };
    }),
  );

export function anomaliesCard(board) {
  const reasons = { surge: "Far above their usual gain", few_users: "From very few users" },
    tones = { high: "bad", medium: "warn", low: "plain" };
  const list = paged(async () => {
    const { anomalies, from, recent } = await get(path`boards/${board}/anomalies`);
    const rows = anomalies.map((a) => [
      memberLink(a.member, { board }),
      badge(a.suspicion, tones[a.suspicion]),
      a.reasons.map((r) => h("div", reasons[r])),
      number(a.gain),
      number(Math.round(a.usualGain)),
      number(a.events),
      a.users === "256" ? "256+" : a.users,
      Math.round(100 * a.topUsersShare) + "%",
    ]);
    return {
      content: rows.length
        ? [
            table(["Member", "Suspicion", "Why", "Gain#", "Usual#", "Events#", "Users#", "From top 3#"], rows),
            h(
              "p.pager.faint",
              "Gains since ",
              time(recent),
              ", against the time from ",
              time(from),
              ". Nothing here changes a score.",
            ),
          ]
        : empty("Nothing stands out"),
    };
  });
  return card("Members to review", list, h("button", { onclick: list.reload }, "Look again"));
}
