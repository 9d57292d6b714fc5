// A table of ranked members, and the row that turns its pages.
import { columnsOf, columnTitle, displayName, name, none, number, plural, score } from "./format.js";
import { Ask, badge, Button, memberLink, Table } from "./ui.js";
import { html } from "./view.js";

export const pageSize = 20;

const zoneBadges = { promote: badge("goes up", "good"), demote: badge("goes down", "bad") };

export const rankColumn = {
  title: "Rank",
  cell: ({ rank }) => html`<span class="rank" data-rank=${rank}>${number(rank)}</span>`,
};

function movement({ rank, previousRank }) {
  if (!previousRank) return html`<span class="faint">new</span>`;
  const gained = previousRank - rank;
  if (gained === 0) return none;
  return badge(`${gained > 0 ? "▲" : "▼"} ${number(Math.abs(gained))}`, gained > 0 ? "good" : "bad");
}

// Entries highlights the member who is marked. last may be a further column.
export function Entries({ entries, board, view, marked, last }) {
  const link = { board: board.name, scope: view.scope, period: view.period };
  const some = (field) => entries.some((entry) => entry[field]);
  const who = (entry) =>
    entry.erased
      ? html`<i class="faint">erased</i>`
      : [
          memberLink(entry.member, link),
          displayName(entry) && html` <span class="faint">${name(displayName(entry))}</span>`,
        ];
  const columns = [
    rankColumn,
    // A snapshot has ranks on the whole board, which cannot be compared with those in a part of it.
    some("previousRank") && !view.segment && !some("zone") && { title: "Moved", cell: movement },
    { title: "Member", cell: who },
    ...columnsOf(board).map((column, i) => ({
      title: columnTitle(column),
      isNumber: true,
      cell: (entry) => html`<b>${score(entry.scores?.[i] ?? entry.score, column)}</b>`,
    })),
    ...(board.segments ?? []).map((segment) => ({ title: segment, cell: (entry) => name(entry.segments?.[segment]) })),
    some("band") && { title: "Band", cell: ({ band }) => band && badge(band, "accent") },
    some("zone") && { title: "Next", cell: ({ zone }) => zoneBadges[zone] ?? "stays" },
    last,
  ];
  return html`<${Table} columns=${columns} rows=${entries} keyOf=${(entry) => entry.member || Number(entry.rank)}
    classOf=${(entry) => entry.member === marked && "marked"} />`;
}

// RankPager moves through a ranking by offset. page is undefined while it loads. In a band, the offset counts from the
// band's first entry, so it is no rank.
export function RankPager({ page, offset, noun, isInBand, moveTo }) {
  const total = page && Number(page.total);
  const goToRank = (rank) => rank && moveTo(Math.min(Number(rank), total || Infinity) - 1);
  const previous = Math.max(Math.min(offset, total ?? offset) - pageSize, 0);
  return html`<div class="row pager">
    <span class="grow faint">${page && plural(page.total, noun) + (isInBand ? " on the whole board" : "")}</span>
    ${
      !isInBand &&
      html`<${Ask} label="Go to rank" name="rank" type="number" min="1" max="2000000000"
      onEnter=${goToRank} />`
    }
    <${Button} isOff=${offset === 0} onClick=${() => moveTo(previous)}>Previous<//>
    <${Button} isOff=${!page?.next} onClick=${() => moveTo(offset + pageSize)}>Next<//>
  </div>`;
}
