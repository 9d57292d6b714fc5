import { call, get, path, query } from "./api.js";
import { entries, pickers, staleNotice } from "./board.js";
import { ranks } from "./charts.js";
import { search, unhide } from "./lists.js";
import {
  badge,
  card,
  confirm,
  empty,
  every,
  field,
  figure,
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

const unlessMissing = (request) =>
  request.catch((error) => (error.code === "member_not_found" ? null : Promise.reject(error)));

function eventsCard(view, changed) {
  const tones = { applied: "good", refused: "bad", duplicate: "warn" },
    holder = h("div");
  const voidEvent = (e) =>
    confirm({
      title: `Void this ${e.op} of ${number(e.operand)}?`,
      text: "The score becomes what it would be had the event never come. This cannot be undone.",
      verb: "Void",
      action: () => call("POST", path`boards/${e.board}/void`, { member: view.member, ref: e.ref }).then(changed),
    });
  const list = (hours) =>
    paged(async (cursor) => {
      const page = await get(
        path`members/${view.member}/events` +
          query({
            entity: view.entity,
            board: view.board,
            cursor,
            limit: 50,
            from: hours && Date.now() - hours * 36e5,
          }),
      );
      const voided = new Set(page.events.map((e) => e.voids));
      const rows = page.events.map((e) => [
        [time(e.at), e.period && h("div.faint", "period " + e.period)],
        ...(view.board ? [] : [name(e.board ?? "all")]),
        [
          h("b", name(e.op === "action" ? e.action : e.op)),
          " ",
          e.operand && number(e.operand),
          e.detail && h("div.faint", name(e.detail)),
        ],
        [badge(e.outcome, tones[e.outcome]), voided.has(e.ref) && badge("voided", "bad")],
        number(e.before),
        number(e.after),
        name(e.id ?? "–"),
        name(e.key ?? e.region ?? "–"),
        e.operand &&
          ["applied", "unchanged"].includes(e.outcome) &&
          !voided.has(e.ref) &&
          h("button.link.danger", { onclick: () => voidEvent(e) }, "Void"),
      ]);
      const headings = [
        "When",
        ...(view.board ? [] : ["Board"]),
        "Event",
        "Outcome",
        "Before#",
        "After#",
        "Id",
        "Key",
        "#",
      ];
      return {
        next: page.next,
        content: [
          page.incomplete && h("p.notice", page.incomplete),
          rows.length ? table(headings, rows) : empty("No events in this time"),
        ],
      };
    });
  const choose = (hours) => holder.replaceChildren((holder.list = list(Number(hours))));
  choose(0);
  const element = card(
    "Events, oldest first",
    holder,
    select(
      "Time",
      [
        ["0", "All that are held"],
        ["168", "Last week"],
        ["24", "Last day"],
        ["1", "Last hour"],
        ["0.0834", "Last 5 minutes"],
      ],
      "0",
      choose,
    ),
  );
  return Object.assign(element, { reload: () => holder.list.reload() });
}

function receiptCard({ receipt: id }) {
  const stores = ["boards", "database", "checkpoints", "journal"];
  return card(
    "Erased",
    every(
      3,
      load(async () => {
        const receipt = await get(path`erasures/${id}`);
        return [
          table(
            ["Region", "Boards", "Database", "Checkpoints", "Journal"],
            Object.entries(receipt.regions).map(([region, traces]) => [
              name(region),
              ...stores.map((store) => (traces[store] ? badge("clear", "good") : badge("pending", "warn"))),
            ]),
          ),
          h(
            "p.pager.faint",
            "Receipt ",
            h("code", id),
            receipt.complete ? ". No trace is left." : ". The journal clears as its events reach their age.",
          ),
        ];
      }),
    ),
  );
}

function moderation({ member, entity }, changed, erased) {
  const boards = `every board of the entity ${entity ?? "member"}`;
  const hide = () => {
    const reason = h("input", { name: "reason", maxlength: 250 }),
      hours = select("For", [
        ["", "Until shown again"],
        ["1", "An hour"],
        ["24", "A day"],
        ["168", "A week"],
      ]);
    confirm({
      title: ["Hide ", name(member), "?"],
      text: `They leave ${boards}, in every region, and ranks close up. Their scores keep counting unseen.`,
      verb: "Hide",
      inputs: [field("Reason", reason), field("For", hours)],
      action: () =>
        call("PUT", path`hidden/${member}` + query({ entity }), {
          reason: reason.value,
          until: hours.value ? Date.now() + hours.value * 36e5 : undefined,
        }).then(changed),
    });
  };
  const erase = () =>
    confirm({
      title: ["Erase ", name(member), "?"],
      verb: "Erase for good",
      mustType: member,
      text:
        `Their scores, meta and events go from ${boards}, in every region, ` +
        `and the id takes no more writes there. This cannot be undone.`,
      action: () => call("DELETE", path`members/${member}` + query({ entity })).then(erased),
    });
  return [
    h("button", { onclick: hide }, "Hide"),
    h("button", { onclick: () => unhide({ member, entity }, changed) }, "Show"),
    h("button.danger", { onclick: erase }, "Erase"),
  ];
}

function standing(view, board) {
  const at = path`boards/${view.board}/members/${view.member}`,
    read = query({ scope: view.scope, period: view.period });
  const history =
    board.reset &&
    card(
      "Rank history",
      load(async () => {
        const places = [];
        for (let cursor = "", pages = 0; cursor !== undefined && pages < 10; pages++) {
          const page = await get(at + "/history" + query({ scope: view.scope, cursor }));
          places.push(...page.periods);
          cursor = page.next;
        }
        return places.length ? ranks(places.slice(-60)) : empty("No final period has ranked them");
      }),
    );
  return load(async () => {
    const [me, around] = await Promise.all([
      unlessMissing(get(at + read)),
      unlessMissing(get(at + "/around" + read + "&limit=7")),
    ]);
    const near = card(
      "Around them",
      around
        ? [staleNotice(around), entries(around.entries, view, { marked: view.member })]
        : empty("Not ranked here", "They have no score on this board, or are hidden. Ids are compared exactly."),
    );
    return h(
      "div.stack",
      me &&
        h(
          "div.figures",
          figure("Rank", number(me.rank)),
          figure("Score", number(me.score)),
          figure("Percentile", (Math.floor(100 * me.percentile) / 100).toFixed(2)),
          figure("Members", number(me.total)),
        ),
      history ? h("div.columns", near, history) : near,
    );
  });
}

export async function memberPage(address) {
  const board = address.board && (await get(path`boards/${address.board}`));
  // The board decides whom the page moderates, whatever the address says.
  const view = board ? { ...address, entity: board.entity } : address,
    place = board && standing(view, board);
  const changed = () => Promise.all([place?.reload(), events.reload()]);
  const events = eventsCard(view, changed),
    body = h("div", h("div.stack", place, events));
  const tools = h(
    "span.row",
    moderation(view, changed, (receipt) => {
      tools.remove();
      show(body, receiptCard(receipt));
    }),
  );
  return [
    h(
      "header",
      h(
        "h1.grow",
        board && [h("a", { href: href("board", { ...view, member: "" }) }, name(board.name)), h("span.faint", " / ")],
        name(view.member),
      ),
      view.entity && badge(view.entity, "accent"),
      board && (await pickers("member", view, board)),
      search("Find a member", (member) => href("member", { ...view, member })),
      tools,
    ),
    body,
  ];
}
