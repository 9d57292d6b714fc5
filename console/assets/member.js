// A member's page: who they are, where they stand, and what happened to them.
import { go, href, useTitle } from "./address.js";
import { change, download, get, orNull, path, query, slowSeconds } from "./api.js";
import { useCaller } from "./caller.js";
import { Ranks } from "./charts.js";
import { announce, Dialog, Opener } from "./dialog.js";
import { Entries } from "./entries.js";
import { EraseDialog } from "./erasures.js";
import { MembersEvents } from "./events.js";
import { name, nameText, none, number, plainText, scores, sentence, timeText } from "./format.js";
import { describeHide, HideDialog, UnhideDialog } from "./hiding.js";
import { MembersCohort } from "./league.js";
import { Liveness, Loaded, Pages, useLoad, usePages } from "./loading.js";
import { RulingDialog } from "./periods.js";
import { Pickers } from "./pickers.js";
import { ScoreDialog } from "./send.js";
import { Ask, badge, boardLink, Button, Card, Empty, Facts, Figure, Heading, Notice, Table } from "./ui.js";
import { html } from "./view.js";

const mostCharted = 60;

const factsOf = (object) => Object.entries(object).map(([field, value]) => [name(field), name(plainText(value))]);

// withDefinitions adds each place's board, which says how its scores read.
async function withDefinitions(answer) {
  const define = async (place) => ({ ...place, definition: await get(path`boards/${place.board}`).catch(() => null) });
  return { ...answer, boards: await Promise.all(answer.boards.map(define)) };
}

function Overview({ view }) {
  const { member, entity } = view;
  const list = { fields: { entity }, listed: "boards", everySeconds: 5, complete: withDefinitions };
  const pages = usePages({ url: () => path`members/${member}`, ...list }, [member]);
  const columns = [
    { title: "Board", cell: ({ board }) => html`<a href=${href("member", { board, member })}>${name(board)}</a>` },
    { title: "Rank", isNumber: true, cell: (place) => `${number(place.rank)} of ${number(place.total)}` },
    {
      title: "Score",
      isNumber: true,
      cell: (place) => html`<b>${scores(place.score, place.scores, place.definition)}</b>`,
    },
    { title: "Band", cell: (place) => (place.band ? badge(place.band, "accent") : none) },
    { title: "Period", cell: (place) => place.period ?? none },
  ];
  const empty = html`<${Empty} title="No board ranks them now">
    They have no score in an open period, or they are hidden. Ids are compared exactly.
  <//>`;
  const showProfile = ({ profile }) =>
    profile ? html`<${Facts} facts=${factsOf(profile)} />` : html`<${Empty} title="No profile" />`;
  return html`<div class="columns">
    <${Card} title="Boards in this region" tools=${html`<${Liveness} load=${pages} />`}>
      <${Pages} pages=${pages} empty=${empty}>
        ${(places) =>
          html`<${Table} columns=${columns} rows=${places} keyOf=${(place) => place.board}
            classOf=${(place) => place.board === view.board && "marked"} />`}
      <//>
    <//>
    <${Card} title="Profile"><${Loaded} load=${pages}>${showProfile}<//><//>
  </div>`;
}

// readHistory returns the member's places in final periods or, without any, in snapshots.
async function readHistory(board, { member, scope }) {
  const read = (cursor) =>
    get(path`boards/${board.name}/members/${member}/history` + query({ scope, cursor }), slowSeconds);
  let page = await read();
  const { periods, snapshots = [] } = page;
  while (page.next) {
    page = await read(page.next);
    periods.push(...page.periods);
  }
  return periods.length
    ? periods.map(({ id, rank }) => ({ label: id, rank }))
    : snapshots.map(({ at, rank }) => ({ label: timeText(at), rank }));
}

function History({ board, view }) {
  const load = useLoad(() => readHistory(board, view), [board.name, view.member, view.scope], 20);
  const show = (places) =>
    places.length
      ? html`<${Ranks} places=${places.slice(-mostCharted)} />`
      : html`<${Empty} title="No earlier rank" />`;
  return html`<${Card} title="Rank history${load.data?.length > mostCharted ? `, the last ${mostCharted}` : ""}">
    <${Loaded} load=${load}>${show}<//>
  <//>`;
}

function RemoveDialog({ board, member }) {
  async function act() {
    await change("DELETE", path`boards/${board.name}/members/${member}`);
    return `${nameText(member)} has been removed from ${nameText(board.name)}.`;
  }
  return html`<${Dialog} title=${html`Remove ${name(member)} from ${name(board.name)}?`} verb="Remove" act=${act}>
    <p>Their score in this region goes${board.reset && ", in the open period"}. Their next score starts afresh.</p>
  <//>`;
}

// readPlace returns the ranking's state even for a member who is not in it.
async function readPlace(board, { member, scope, period }) {
  const read = (route, limit) => get(path`boards/${board.name}/` + route + query({ scope, period, limit }));
  const own = path`members/${member}`.slice("v1/".length);
  const [place, around] = await Promise.all(
    [read(own), read(own + "/around", 7)].map((r) => orNull("member_not_found", r)),
  );
  return place && around ? { ...around, place } : await read("top", 1);
}

function Standing({ board, view }) {
  const { isAdmin, canWrite } = useCaller();
  const { member } = view;
  const load = useLoad(() => readPlace(board, view), [board.name, member, view.scope, view.period], 2);
  const { place, final, period } = load.data ?? {};
  const opener = (label, dialog, attributes) => {
    const open = () => html`<${dialog} board=${board} member=${member} ...${attributes} />`;
    return html`<${Opener} key=${dialog.name} dialog=${open}>${label}<//>`;
  };
  const ruling = opener(place ? "Disqualify" : "Reinstate", RulingDialog, { period, isAgainst: Boolean(place) });
  const show = ({ entries }) =>
    place
      ? html`<${Entries} entries=${entries} board=${board} view=${view} marked=${member} />`
      : html`<${Empty} title="Not ranked here">They have no score here, or they are hidden or disqualified.<//>`;
  return html`
    <header>
      <h2>On ${boardLink(board.name, { scope: view.scope, period: view.period })}</h2>
      <${Pickers} page="member" view=${view} board=${board} picks=${["scope", "period"]} />
      ${canWrite && opener("Send a score", ScoreDialog)}
      ${isAdmin && final && ruling}
      ${isAdmin && place && !final && !view.period && !view.scope && opener("Remove from board", RemoveDialog)}
    </header>
    ${
      place &&
      html`<div class="figures">
      <${Figure} label="Rank">${number(place.rank)}<//>
      <${Figure} label="Score">${scores(place.score, place.scores, board)}<//>
      <${Figure} label="Percentile">${(Math.floor(100 * place.percentile) / 100).toFixed(2)}<//>
      <${Figure} label="Members">${number(place.total)}<//>
    </div>`
    }
    <div class="columns">
      <${Card} title="Around them" tools=${html`<${Liveness} load=${load} />`}><${Loaded} load=${load}>${show}<//><//>
      <div class="stack">
        ${(board.reset || board.snapshots) && html`<${History} board=${board} view=${view} />`}
        ${place?.meta && html`<${Card} title="Meta"><${Facts} facts=${factsOf(place.meta)} /><//>`}
      </div>
    </div>
    ${board.league && html`<${MembersCohort} view=${view} board=${board} />`}
  `;
}

function saveData({ member, entity }) {
  download(path`members/${member}/export` + query({ entity }), `member-${member}.json`).catch((error) =>
    announce("Nothing was downloaded. " + sentence(error.message), "bad"),
  );
}

function StatusNotice({ status }) {
  if (status.erased) return html`<${Notice} tone="bad">This id has been erased, and takes no writes.<//>`;
  if (status.hide) return html`<${Notice}><b>Hidden</b> ${describeHide(status.hide)}<//>`;
  return !status.known && html`<${Notice}>This region has no score, profile or event of this id. Is it mistyped?<//>`;
}

function Member({ view, board }) {
  const caller = useCaller();
  const { member, entity } = view;
  const readStatus = () => caller.canModerate && get(path`members/${member}/status` + query({ entity }), slowSeconds);
  const load = useLoad(readStatus, [member, entity, caller.canModerate], 10);
  const status = load.data;
  const notice = () => status && html`<${StatusNotice} status=${status} />`;
  const opener = (label, kind, dialog) => {
    const open = () => html`<${dialog} member=${member} entity=${entity} />`;
    return html`<${Opener} key=${dialog.name} kind=${kind} dialog=${open}>${label}<//>`;
  };
  return html`
    <${Heading} title=${name(member)}>
      ${
        board
          ? entity && badge(entity, "accent")
          : html`<${Ask} label="Entity, if not member" name="entity" initial=${entity}
            onEnter=${(typed) => go("member", { member, entity: typed })} />`
      }
      ${
        status &&
        !status.erased && [
          html`<${Button} onClick=${() => saveData(view)}>Download their data<//>`,
          opener(status.hide ? "Change hide" : "Hide", "", HideDialog),
          status.hide && opener("Show", "", UnhideDialog),
          opener("Erase", "danger", EraseDialog),
        ]
      }
    <//>
    ${caller.canModerate && html`<${Loaded} load=${load}>${notice}<//>`}
    <${Overview} view=${view} />
    ${board && html`<${Standing} board=${board} view=${view} />`}
    ${caller.isAdmin && html`<${MembersEvents} view=${view} />`}
  `;
}

export function MemberPage({ view }) {
  useTitle(nameText(view.member ?? ""), view.board && nameText(view.board));
  const read = () => (view.board ? orNull("board_not_found", get(path`boards/${view.board}`)) : null);
  const load = useLoad(read, [view.board]);
  if (!view.member) return html`<${Empty} title="Find a member by their id, above" />`;
  // The board decides whom the page moderates, whatever the address says.
  return html`<${Loaded} load=${load}>
    ${(board) => html`<${Member} view=${board ? { ...view, entity: board.entity } : view} board=${board} />`}
  <//>`;
}
