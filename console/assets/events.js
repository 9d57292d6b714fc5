// Lists of events, and voiding one.
import { change, get, path, slowSeconds } from "./api.js";
import { Dialog, Opener } from "./dialog.js";
import { name, nameText, none, plainText, scores, time } from "./format.js";
import { AsOf, Pages, usePages } from "./loading.js";
import { actions, Ask, badge, boardLink, Card, Empty, memberLink, Table } from "./ui.js";
import { html, useState } from "./view.js";

const tones = { applied: "good", refused: "bad", duplicate: "warn" };

// withBoards adds each event's definition, which says how its scores read. A deleted board's name may be another's now.
export async function withBoards(answer) {
  const names = new Set(
    answer.events.filter((event) => event.board && !event.boardDeleted).map((event) => event.board),
  );
  const define = async (board) => [board, await (async () => get(path`boards/${board}`))().catch(() => undefined)];
  const boards = new Map(await Promise.all([...names].map(define)));
  const events = answer.events.map((event) => ({
    ...event,
    rules: event.boardDeleted ? undefined : boards.get(event.board),
  }));
  return { ...answer, events };
}

const operand = (event) => scores(event.operand, event.operands, event.rules);

function VoidDialog({ event }) {
  async function act() {
    const result = await change("POST", path`boards/${event.board}/void`, { member: event.member, ref: event.ref });
    const left = result.score === undefined ? "no score" : scores(result.score, result.scores, event.rules);
    return `Voided. ${nameText(event.member)} now has ${left} on ${nameText(event.board)}.`;
  }
  return html`<${Dialog} title="Void this ${event.op} of ${operand(event)}?" verb="Void" act=${act}>
    <p>
      The score of ${name(event.member)} on ${name(event.board)} becomes what it would be had the event never come.
      This cannot be undone.
    </p>
  <//>`;
}

const counted = (event) => event.operand && ["applied", "unchanged"].includes(event.outcome);

const canBeVoided = (event) => counted(event) && !event.voided && !event.boardDeleted && !event.undo;

const what = (event) => [
  html`<b>${name(event.op === "action" ? event.action : event.op)}</b>`,
  event.undo && " taken back",
  event.operand && " " + operand(event),
  event.op === "hide" && (event.until ? html` until ${time(event.until)}` : " for good"),
  [event.detail, event.tier, event.segments, event.op === "profile" && event.meta]
    .filter(Boolean)
    .map((note) => html`<div class="faint">${name(plainText(note))}</div>`),
];

const outcome = (event) => [
  event.voided ? badge("voided", "bad") : badge(event.outcome, event.boardDeleted ? "plain" : tones[event.outcome]),
  event.blocked && badge("user blocked", "warn"),
];

function where(event) {
  if (!event.board) return "all";
  if (event.boardDeleted) return [html`<s>${name(event.board)}</s> `, badge("board deleted", "warn")];
  return [boardLink(event.board), event.period && html`<div class="faint whole">period ${event.period}</div>`];
}

export function EventTable({ events, withMembers }) {
  const who = (event) => memberLink(event.member, { entity: event.entity });
  const columns = [
    { title: "When", cell: (event) => time(event.at) },
    withMembers && { title: "Member", cell: who },
    { title: "Board", cell: where },
    { title: "Event", cell: what },
    { title: "Outcome", cell: outcome },
    { title: "Before", isNumber: true, cell: (event) => scores(event.before, event.beforeScores, event.rules) },
    { title: "After", isNumber: true, cell: (event) => scores(event.after, event.afterScores, event.rules) },
    { title: "Id", cell: (event) => name(event.id) },
    { title: "By", cell: (event) => (event.region ? "region " + event.region : event.key ? name(event.key) : none) },
    actions(
      (event) =>
        canBeVoided(event) &&
        html`<${Opener} kind="link danger" dialog=${() => html`<${VoidDialog} event=${event} />`}>Void<//>`,
    ),
  ];
  return html`<${Table} columns=${columns} rows=${events} keyOf=${(event) => event.ref} />`;
}

export function MembersEvents({ view }) {
  const { member, entity } = view;
  const [filters, setFilters] = useState({ board: view.board });
  const fields = { ...filters, entity, order: "newest" };
  const list = { fields, listed: "events", seconds: slowSeconds, complete: withBoards };
  const pages = usePages({ url: () => path`members/${member}/events`, ...list }, [member]);
  const filter = (field, label) =>
    html`<${Ask} label=${label} name="event-${field}" initial=${filters[field]}
      onEnter=${(typed) => setFilters({ ...filters, [field]: typed })} />`;
  const applied = Object.entries(filters).filter(([, value]) => value);
  const title = `Events${applied.map(([field, value]) => `, ${field} ${nameText(value)}`).join("")}, newest first`;
  const empty = html`<${Empty} title=${applied.length ? "No event that is held matches" : "No event is held"} />`;
  return html`<${Card} title=${title} tools=${html`<${AsOf} load=${pages} />`}>
    <div class="row filters">
      ${filter("board", "Only this board")}${filter("period", "Only this period")}${filter("id", "Only this event id")}
    </div>
    <${Pages} pages=${pages} empty=${empty}>${(events) => html`<${EventTable} events=${events} />`}<//>
  <//>`;
}
