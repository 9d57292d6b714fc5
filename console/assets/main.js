// The frame around every page: signing in, the menu, the search, and the node's state.
import { go, href, mayLeave, useAddress, useTitle } from "./address.js";
import { get, key } from "./api.js";
import { BoardPage } from "./board.js";
import { BoardsPage, DeletedBoardsPage, TemplatesPage } from "./boards.js";
import { CallerContext, describeCaller, useCaller } from "./caller.js";
import { ChangesPage } from "./changes.js";
import { ClusterPage } from "./cluster.js";
import { CountersPage } from "./counters.js";
import { DialogHost } from "./dialog.js";
import { ErasuresPage, ReceiptPage } from "./erasures.js";
import { name, sentence } from "./format.js";
import { HiddenPage } from "./hiding.js";
import { Loaded, useLoad } from "./loading.js";
import { MemberPage } from "./member.js";
import { NewBoardPage, TemplatePage } from "./rules.js";
import { Ask, Button, Card, Empty, Field, Notice } from "./ui.js";
import { UserPage } from "./users.js";
import { html, render, useEffect, useLayoutEffect, useRef, useState } from "./view.js";

// A page has its component, the section of the menu that it belongs to, and what a caller needs for it.
const pages = {
  "": [BoardsPage, "Boards"],
  board: [BoardPage, "Boards"],
  member: [MemberPage],
  deleted: [DeletedBoardsPage, "Boards"],
  new: [NewBoardPage, "Boards", "isAdmin"],
  templates: [TemplatesPage, "Boards", "hasAllBoards"],
  template: [TemplatePage, "Boards", "hasAllBoards"],
  counters: [CountersPage, "Counters"],
  hidden: [HiddenPage, "Hidden members", "canModerate"],
  user: [UserPage, "Users", "isAdmin"],
  erasures: [ErasuresPage, "Erasures", "canModerate"],
  receipt: [ReceiptPage, "Erasures", "canModerate"],
  changes: [ChangesPage, "Changes", "isAdmin"],
  cluster: [ClusterPage, "Cluster", "hasAllBoards"],
};
const menu = ["", "counters", "hidden", "user", "erasures", "changes", "cluster"];

const allows = (caller, [, , need = "canRead"]) => caller.canRead && caller[need];

function Refused({ title, children }) {
  useTitle(title);
  return html`<${Empty} title=${title}>${children}<//>`;
}

function Page({ page, view }) {
  const caller = useCaller();
  if (!Object.hasOwn(pages, page)) return html`<${Refused} title="There is no such page" />`;
  if (!allows(caller, pages[page])) {
    return html`<${Refused} title="This key may not see that">
      It has the role ${caller.role}${!caller.hasAllBoards && ", on some boards"}.
    <//>`;
  }
  return html`<${pages[page][0]} view=${view} />`;
}

function NodeState() {
  const { error } = useLoad(() => get("readyz"), [], 3);
  const text = error?.status
    ? `Writes are failing: ${sentence(error.message)}`
    : "The node does not answer. What you see may be out of date.";
  return html`<div role="alert">${error && html`<${Notice} tone="bad">${text}<//>`}</div>`;
}

function Region() {
  const { data } = useLoad(() => get("v1/cluster"), []);
  return data && html`<span>Region ${name(data.region)}</span>`;
}

function Sidebar({ page, signOut }) {
  const caller = useCaller();
  const isCurrent = (id) => pages[id][1] === pages[page]?.[1];
  const who = caller.name ? html`Signed in as <b>${name(caller.name)}</b>, ${caller.role}` : "This node has no keys";
  return html`<aside>
    <a class="brand" href="#/"><img src="console/logo.svg" alt="" width="26" height="26" />Rung</a>
    <nav aria-label="Main">
      ${menu
        .filter((id) => allows(caller, pages[id]))
        .map((id) => html`<a key=${id} href=${href(id)} aria-current=${isCurrent(id) && "page"}>${pages[id][1]}</a>`)}
    </nav>
    <footer>
      <span>${who}</span>
      ${!caller.hasAllBoards && html`<span>Boards: ${name(caller.boards.join(", "))}</span>`}
      ${caller.canRead && caller.hasAllBoards && html`<${Region} />`}
      ${key.get() && html`<${Button} kind="link" onClick=${signOut}>Sign out<//>`}
    </footer>
  </aside>`;
}

function Frame({ signOut }) {
  const { page, view } = useAddress();
  const caller = useCaller();
  const main = useRef();
  // A page keeps its elements, and so the focus, while only its filters change.
  const subject = JSON.stringify([page, view.board, view.member, page === "template" && view.prefix]);
  useLayoutEffect(() => {
    if (document.activeElement === document.body) main.current.focus({ preventScroll: true });
  }, [subject]);
  const { board, scope, period, entity } = view;
  const findMember = (member) => member && go("member", { board, scope, period, entity, member });
  return html`
    <${Button} kind="skip" onClick=${() => main.current.focus()}>Skip to the page<//>
    <${Sidebar} page=${page} signOut=${signOut} />
    <div class="content">
      ${
        caller.canRead &&
        html`<search><${Ask} label="Find a member by id" name="search"
        onEnter=${findMember} /></search>`
      }
      <${NodeState} />
      <main ref=${main} tabindex="-1"><${Page} key=${subject} page=${page} view=${view} /></main>
    </div>
    <${DialogHost} page=${subject} />
  `;
}

function SignIn({ onSignedIn }) {
  const [typed, setTyped] = useState("");
  const [fault, setFault] = useState(key.get() && "The key is no longer accepted.");
  const dialog = useRef();
  const show = () => dialog.current?.showModal();
  useLayoutEffect(show, []);
  async function submit(event) {
    event.preventDefault();
    key.set(typed.trim());
    try {
      await get("v1/me");
      onSignedIn();
    } catch (error) {
      key.set(null);
      setFault(sentence(error.message));
    }
  }
  return html`<dialog ref=${dialog} class="sign-in" aria-label="Sign in" onClose=${show}>
    <${Card} title="This node needs an API key">
      <form class="padded stack" onSubmit=${submit}>
        <${Field} label="Key" type="password" name="key" required pattern="\\s*[!-~]+\\s*" value=${typed}
          onValue=${setTyped} hint="It stays in this tab. Moderating and editing need the role admin." />
        <p class="fault" role="alert">${fault}</p>
        <button type="submit" class="primary">Sign in</button>
      </form>
    <//>
  </dialog>`;
}

// Console keeps the page behind the sign-in when a key is revoked, so that edits are not lost with it.
function Console() {
  const [needsKey, setNeedsKey] = useState(false);
  const [caller, setCaller] = useState();
  const load = useLoad(() => get("v1/me").then(describeCaller), [], 30);
  useEffect(() => {
    if (load.data) setCaller(load.data);
  }, [load.data]);
  useLayoutEffect(() => addEventListener("unauthorized", () => setNeedsKey(true)), []);
  function signOut() {
    if (!mayLeave()) return;
    key.set(null);
    setCaller(undefined);
    setNeedsKey(true);
  }
  function onSignedIn() {
    setNeedsKey(false);
    dispatchEvent(new Event("changed"));
  }
  return [
    caller
      ? html`<${CallerContext.Provider} value=${caller}><${Frame} signOut=${signOut} /><//>`
      : !needsKey && html`<main class="alone"><${Loaded} load=${load}>${() => null}<//></main>`,
    needsKey && html`<${SignIn} onSignedIn=${onSignedIn} />`,
  ];
}

render(html`<${Console} />`, document.body);
