// Who changed which board, and what they changed.
import { go, useTitle } from "./address.js";
import { slowSeconds } from "./api.js";
import { name, none, time } from "./format.js";
import { AsOf, Pages, usePages } from "./loading.js";
import { Differences, RulesSummary } from "./rules-text.js";
import { Ask, badge, boardLink, Card, Empty, Heading, Table } from "./ui.js";
import { html } from "./view.js";

function whatChanged({ op, period, definition, previous }) {
  if (period) return `period ${period}`;
  if (!definition) return none;
  if (previous) return html`<${Differences} before=${previous} after=${definition} />`;
  if (!["define", "create", "template"].includes(op)) return none;
  return html`<details><summary>The first rules on record</summary><${RulesSummary} board=${definition} /></details>`;
}

function subject({ op, board, boardDeleted }) {
  if (op === "template") return [name(board), " ", badge("template")];
  if (board?.startsWith("/")) return [name(board.slice(1)), " ", badge("counter")]; // No board's name has a slash.
  const isGone = boardDeleted || op === "delete" || op === "purge";
  return isGone || !board ? name(board) : boardLink(board);
}

export function Changes({ view }) {
  const fields = { board: view.board, order: "newest" };
  const pages = usePages({ url: () => "v1/changes", fields, listed: "events", seconds: slowSeconds });
  const columns = [
    { title: "When", cell: (event) => time(event.at) },
    { title: "Board", cell: subject },
    { title: "Change", cell: (event) => badge(event.op === "template" && !event.definition ? "delete" : event.op) },
    { title: "What changed", cell: whatChanged },
    { title: "By", cell: (event) => (event.region ? "region " + event.region : name(event.key)) },
  ];
  return html`<${Card} title="Changes, newest first" tools=${html`<${AsOf} load=${pages} />`}>
    <${Pages} pages=${pages} empty=${html`<${Empty} title="No change is on record" />`}>
      ${(events) => html`<${Table} columns=${columns} rows=${events} keyOf=${(event) => event.ref} />`}
    <//>
  <//>`;
}

export function ChangesPage({ view }) {
  useTitle("Changes");
  return html`
    <${Heading} title="Changes to boards">
      <${Ask} label="Only this board" name="board" initial=${view.of} onEnter=${(of) => go("changes", { of })} />
    <//>
    <${Changes} view=${{ board: view.of }} />
  `;
}
