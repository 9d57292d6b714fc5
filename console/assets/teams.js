// The values of a segment, ranked by the sum of their members' scores.
import { go, href } from "./address.js";
import { get, path, query, slowSeconds } from "./api.js";
import { pageSize, rankColumn, RankPager } from "./entries.js";
import { columnsOf, name, number, score } from "./format.js";
import { Liveness, Loaded, useLoad } from "./loading.js";
import { Card, Empty, Select, Table } from "./ui.js";
import { html } from "./view.js";

export function Teams({ view, board }) {
  const segment = view.by ?? board.segments[0];
  const offset = Number(view.offset ?? 0);
  const ranking = { scope: view.scope, period: view.period };
  const fields = { ...ranking, offset, limit: pageSize };
  // The first read adds the whole board up.
  const read = () => get(path`boards/${board.name}/segments/${segment}` + query(fields), slowSeconds);
  const load = useLoad(read, [board.name, segment, fields], 2);
  const membersOf = (value) => href("board", { ...ranking, board: board.name, segment: `${segment}:${value}` });
  const columns = [
    rankColumn,
    { title: segment, cell: ({ value }) => html`<a href=${membersOf(value)}>${name(value)}</a>` },
    { title: "Members", isNumber: true, cell: (team) => number(team.members) },
    { title: "Total", isNumber: true, cell: (team) => html`<b>${score(team.score, columnsOf(board)[0])}</b>` },
  ];
  const show = ({ entries, total }) =>
    entries.length
      ? html`<${Table} columns=${columns} rows=${entries} keyOf=${(team) => team.value} />`
      : html`<${Empty} title=${total === "0" ? `No member has a ${segment}` : "The ranking ends before this page"} />`;
  const tools = html`
    <${Liveness} load=${load} />
    <${Select} aria-label="Segment" name="by" options=${board.segments} value=${segment}
      onChoose=${(by) => go("board", { ...view, by, offset: "" })} />
  `;
  return html`<${Card} title="Teams" tools=${tools}>
    <${Loaded} load=${load}>${show}<//>
    <${RankPager} page=${load.data} offset=${offset} noun="team"
      moveTo=${(to) => go("board", { ...view, offset: to })} />
  <//>`;
}
