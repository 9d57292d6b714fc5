// The lists of boards, deleted boards and templates.
import { go, goAfterChange, href, useTitle } from "./address.js";
import { change, get, orNull, path } from "./api.js";
import { useCaller } from "./caller.js";
import { Dialog, Opener, useValues } from "./dialog.js";
import { name, nameText, none, number, scores, time } from "./format.js";
import { Liveness, Pages, usePages } from "./loading.js";
import { actions, Ask, badge, boardLink, Card, Empty, Field, Heading, memberLink, Table, Tabs } from "./ui.js";
import { html } from "./view.js";

const resetTraits = { manual: "seasons", once: "tournament" };

export const traits = (board) => [
  board.entity && badge(board.entity, "accent"),
  board.order === "asc" && badge("lowest first"),
  board.global && badge("global " + board.global, "accent"),
  board.reset && badge(resetTraits[board.reset.every] ?? "resets every " + board.reset.every, "accent"),
  board.league && badge("league", "accent"),
  board.window && badge("trending", "warn"),
  board.public && badge("public", "good"),
  board.protected && badge("protected"),
];

// FirstScore shows a command that the board would take.
export function FirstScore({ board }) {
  const { name: key } = useCaller();
  const event = board.columns ? { set: board.columns.map(() => 5) } : { add: 5 };
  const url = new URL(path`boards/${board.name}/scores`, location.href).href.replaceAll("'", "%27");
  const header = key ? ` -H "Authorization: Bearer $RUNG_KEY"` : "";
  return html`<code class="command">curl '${url}'${header} -d '${JSON.stringify({ member: "ana", ...event })}'</code>`;
}

function Section({ title, page, view, pages, tools, children }) {
  const caller = useCaller();
  useTitle(title);
  const tabs = [
    ["Boards", href("")],
    caller.hasAllBoards && ["Templates", href("templates")],
    ["Deleted", href("deleted")],
  ];
  return html`
    <${Heading} title="Boards">
      <${Liveness} load=${pages} />
      ${
        view &&
        html`<${Ask} label="Names that begin with" name="prefix" initial=${view.prefix}
        onEnter=${(prefix) => go(page, { prefix })} />`
      }
      ${tools}
    <//>
    <${Tabs} tabs=${tabs} current=${title} />
    <${Card}>${children}<//>
  `;
}

const noMatch = (prefix) => html`<${Empty} title=${html`No name begins with “${name(prefix)}”`} />`;

async function withLeaders(answer) {
  // A board may be deleted between the two requests, and a browser cannot ask for every name.
  const topOf = async (board) =>
    /^\.\.?$/.test(board.name) ? null : orNull("board_not_found", get(path`boards/${board.name}/top?limit=1`));
  const boards = await Promise.all(answer.boards.map(async (board) => ({ ...board, top: await topOf(board) })));
  return { ...answer, boards, stale: answer.stale || boards.some((board) => board.top?.stale) };
}

export function BoardsPage({ view }) {
  const { isAdmin } = useCaller();
  const fields = { prefix: view.prefix };
  const pages = usePages({ url: () => "v1/boards", fields, listed: "boards", everySeconds: 5, complete: withLeaders });
  const leader = (board) => board.top?.entries[0];
  const columns = [
    { title: "Board", cell: (board) => html`<b>${boardLink(board.name)}</b>` },
    { title: "Kind", cell: traits },
    { title: "Members", isNumber: true, cell: (board) => number(board.top?.total) },
    {
      title: "Leader",
      cell: (board) => (leader(board)?.member ? memberLink(leader(board).member, { board: board.name }) : none),
    },
    { title: "Score", isNumber: true, cell: (board) => scores(leader(board)?.score, leader(board)?.scores, board) },
  ];
  const empty = view.prefix
    ? noMatch(view.prefix)
    : html`<${Empty} title="No boards yet">A first score creates one: <${FirstScore} board=${{ name: "arena" }} /><//>`;
  const tools = isAdmin && html`<a class="button primary" href=${href("new")}>New board</a>`;
  return html`<${Section} title="Boards" page="" view=${view} pages=${pages} tools=${tools}>
    <${Pages} pages=${pages} empty=${empty}>
      ${(boards) => html`<${Table} columns=${columns} rows=${boards} keyOf=${(board) => board.name} />`}
    <//>
  <//>`;
}

function UndeleteDialog({ board }) {
  const [values, bind] = useValues({ as: board.name });
  async function act() {
    const as = values.as === board.name ? board.name : values.as.trim();
    await change("POST", path`boards/${board.name}/undelete`, { as });
    goAfterChange("board", { board: as });
    return `${nameText(as)} is back.`;
  }
  return html`<${Dialog} title=${html`Bring ${name(board.name)} back?`} verb="Undelete" isHarmless act=${act}>
    <p>The board of this name that was deleted last returns with its scores, periods and events.</p>
    <${Field} label="Name" required hint="Give another if a new board has taken it." ...${bind("as")} />
  <//>`;
}

export function DeletedBoardsPage({ view }) {
  const { isAdmin } = useCaller();
  const fields = { deleted: true, prefix: view.prefix };
  const pages = usePages({ url: () => "v1/boards", fields, listed: "boards", everySeconds: 5 });
  const hasLaterNamesake = (board) =>
    pages.data.boards.some(
      (other) => other.name === board.name && new Date(other.deletedAt) > new Date(board.deletedAt),
    );
  const undelete = (board) =>
    hasLaterNamesake(board)
      ? html`<span class="faint">Undelete the later one first</span>`
      : html`<${Opener} dialog=${() => html`<${UndeleteDialog} board=${board} />`}>Undelete<//>`;
  const columns = [
    { title: "Board", cell: (board) => html`<b>${name(board.name)}</b>` },
    { title: "Kind", cell: traits },
    { title: "Deleted", cell: (board) => time(board.deletedAt) },
    { title: "Kept until", cell: (board) => time(board.keptUntil) },
    isAdmin && actions(undelete),
  ];
  const empty = view.prefix ? noMatch(view.prefix) : html`<${Empty} title="No deleted board is kept" />`;
  return html`<${Section} title="Deleted" page="deleted" view=${view} pages=${pages}>
    <${Pages} pages=${pages} empty=${empty}>
      ${(boards) => html`<${Table} columns=${columns} rows=${boards}
        keyOf=${(board) => board.deletedAt + board.name} />`}
    <//>
  <//>`;
}

export function TemplatesPage() {
  const { canModerate } = useCaller();
  const pages = usePages({ url: () => "v1/templates", listed: "templates", everySeconds: 5 });
  const columns = [
    {
      title: "Prefix",
      cell: ({ name: prefix }) => html`<a href=${href("template", { prefix })}><b>${name(prefix)}</b></a>`,
    },
    { title: "Kind", cell: traits },
  ];
  const empty = html`<${Empty} title="No templates yet">
    A template gives its rules to each board that a first score creates, if the name begins with its prefix.
  <//>`;
  const tools = canModerate && html`<a class="button primary" href=${href("template")}>New template</a>`;
  return html`<${Section} title="Templates" pages=${pages} tools=${tools}>
    <${Pages} pages=${pages} empty=${empty}>
      ${(templates) => html`<${Table} columns=${columns} rows=${templates} keyOf=${(template) => template.name} />`}
    <//>
  <//>`;
}
