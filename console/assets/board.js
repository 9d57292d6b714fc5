// A board's page, with its tabs.
import { href, useTitle } from "./address.js";
import { Anomalies } from "./anomalies.js";
import { get, path } from "./api.js";
import { traits } from "./boards.js";
import { useCaller } from "./caller.js";
import { Changes } from "./changes.js";
import { Opener } from "./dialog.js";
import { name, nameText } from "./format.js";
import { League } from "./league.js";
import { Failure, Loaded, useLoad } from "./loading.js";
import { Periods } from "./periods.js";
import { Pickers } from "./pickers.js";
import { BoardRules } from "./rules.js";
import { ScoreDialog } from "./send.js";
import { Standings } from "./standings.js";
import { Teams } from "./teams.js";
import { Heading, Tabs } from "./ui.js";
import { html, useRef } from "./view.js";

// picks is what the tab's content depends on.
const tabs = {
  "": { label: "Standings", content: Standings, picks: ["scope", "period"] },
  teams: { label: "Teams", content: Teams, picks: ["scope", "period"], isFor: (board) => board.segments },
  league: { label: "League", content: League, picks: ["period"], isFor: (board) => board.league },
  periods: { label: "Periods", content: Periods, picks: ["scope"], isFor: (board) => board.reset },
  anomalies: { label: "Anomalies", content: Anomalies, isFor: (_, caller) => caller.isAdmin },
  changes: { label: "Changes", content: Changes, isFor: (_, caller) => caller.isAdmin },
  rules: { label: "Rules", content: BoardRules },
};

export function BoardPage({ view }) {
  const caller = useCaller();
  const load = useLoad(() => get(path`boards/${view.board}`), [view.board], 5);
  const lastKnown = useRef();
  lastKnown.current = load.data ?? lastKnown.current;
  // The form stays when somebody deletes the board, as it may hold edits.
  const board = view.tab === "rules" ? lastKnown.current : load.data;
  const offered = Object.entries(tabs).filter(([, tab]) => board && (!tab.isFor || tab.isFor(board, caller)));
  const [, tab] = offered.find(([id]) => id === view.tab) ?? ["", tabs[""]];
  useTitle(nameText(view.board ?? ""), tab.label);
  if (!board) return html`<${Loaded} load=${load} />`;

  const address = (id) => href("board", { board: view.board, scope: view.scope, period: view.period, tab: id });
  return html`
    <${Heading} title=${name(board.name)}>
      <span class="grow">${traits(board)}</span>
      <${Pickers} page="board" view=${view} board=${board} picks=${tab.picks ?? []} />
      ${caller.canWrite && html`<${Opener} dialog=${() => html`<${ScoreDialog} board=${board} />`}>Send a score<//>`}
    <//>
    <${Tabs} tabs=${offered.map(([id, { label }]) => [label, address(id)])} current=${tab.label} />
    ${load.error?.code === "board_not_found" && html`<${Failure} load=${load} />`}
    <${tab.content} view=${view} board=${board} />
  `;
}
