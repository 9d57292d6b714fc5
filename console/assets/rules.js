// The pages that define boards and templates, and what else is done to a board as a whole.
import { goAfterChange, useTitle } from "./address.js";
import { change, get, getTagged, path } from "./api.js";
import { useCaller } from "./caller.js";
import { announce, Dialog, Opener, useValues } from "./dialog.js";
import { name, nameText } from "./format.js";
import { Loaded, useLoad } from "./loading.js";
import { RulesForm } from "./rules-form.js";
import { RulesSummary } from "./rules-text.js";
import { Card, Field, Heading } from "./ui.js";
import { html, useRef } from "./view.js";

const boardURL = (board) => path`boards/${board}`;
const templateURL = (prefix) => path`templates/${prefix}`;

// Opened calls its child with what it loaded first. A form must keep the rules that it was opened with, to notice that
// others have changed them.
function Opened({ read, children }) {
  const first = useRef();
  const load = useLoad(() => first.current ?? read(), []);
  first.current ??= load.data;
  return html`<${Loaded} load=${load}>${children}<//>`;
}

function DeleteDialog({ board }) {
  async function act() {
    await change("DELETE", boardURL(board.name));
    goAfterChange("deleted");
    return `${nameText(board.name)} has been deleted.`;
  }
  return html`<${Dialog} title=${html`Delete ${name(board.name)}?`} verb="Delete board" mustType=${board.name}
    act=${act}>
    <p>
      Its scores and periods go with it${board.global && ", in every region"}, and writes to it fail. It can be brought
      back for as long as the list of deleted boards has it.
    </p>
  <//>`;
}

function RenameDialog({ board }) {
  const [values, bind] = useValues({ to: board.name });
  async function act() {
    const renamed = await change("POST", boardURL(board.name) + "/rename", { to: values.to.trim() });
    goAfterChange("board", { board: renamed.name });
    return `The board is now called ${nameText(renamed.name)}.`;
  }
  return html`<${Dialog} title=${html`Rename ${name(board.name)}?`} verb="Rename" act=${act}>
    <p>It keeps its scores and periods. Reads and writes that use the old name fail from then on.</p>
    <${Field} label="New name" required ...${bind("to")} />
  <//>`;
}

const jobPollMilliseconds = 500;

function RecomputeDialog({ board }) {
  async function act() {
    let job = await change("POST", boardURL(board.name) + "/recompute");
    while (job.state === "running") {
      await new Promise((resolve) => setTimeout(resolve, jobPollMilliseconds));
      job = await get(path`jobs/${job.job}`);
    }
    if (job.state === "failed") throw new Error(job.detail);
    return "The scores have been recomputed.";
  }
  return html`<${Dialog} title=${html`Recompute ${name(board.name)}?`} verb="Recompute" act=${act}>
    <p>The saved weights and boosts are applied to this region's earlier actions in the open period or window.</p>
  <//>`;
}

export function BoardRules({ board }) {
  const { isAdmin } = useCaller();
  const members = useLoad(() => get(boardURL(board.name) + "/top?limit=1"), [board.name], 5).data?.total;
  if (!isAdmin) return html`<${Card} title="Rules"><${RulesSummary} board=${board} /><//>`;
  const opener = (label, dialog, attributes) =>
    html`<${Opener} key=${label} dialog=${() => html`<${dialog} board=${board} />`} ...${attributes}>${label}<//>`;
  const tools = (isEdited) => [
    !board.protected && opener("Delete board", DeleteDialog, { kind: "danger" }),
    !board.global && opener("Rename", RenameDialog, { isOff: isEdited }),
    board.actions && opener("Recompute", RecomputeDialog, { isOff: isEdited }),
  ];
  return html`<${Card}>
    <${Opened} read=${() => getTagged(boardURL(board.name))}>
      ${(opened) => html`<${RulesForm} noun="board" opened=${opened} hasScores=${members > 0} urlOf=${boardURL}
        tools=${tools} />`}
    <//>
  <//>`;
}

export function NewBoardPage() {
  useTitle("New board");
  const onSaved = (board) => goAfterChange("board", { board: board.name });
  return html`
    <${Heading} title="New board" />
    <${Card}><${RulesForm} noun="board" urlOf=${boardURL} onSaved=${onSaved} /><//>
  `;
}

function DeleteTemplateDialog({ prefix }) {
  async function act() {
    await change("DELETE", templateURL(prefix));
    goAfterChange("templates");
    return `The template ${nameText(prefix)} has been deleted.`;
  }
  return html`<${Dialog} title=${html`Delete the template ${name(prefix)}?`} verb="Delete template" act=${act}>
    <p>The boards that were made from it stay as they are. The template cannot be brought back.</p>
  <//>`;
}

export function TemplatePage({ view: { prefix } }) {
  const { canModerate } = useCaller();
  const title = prefix ? "Template " + nameText(prefix) : "New template";
  useTitle(title);
  function onCreated(template) {
    announce(`The template ${nameText(template.name)} has been created.`);
    goAfterChange("templates");
  }
  const tools = () =>
    html`<${Opener} kind="danger" dialog=${() => html`<${DeleteTemplateDialog} prefix=${prefix} />`}>
      Delete template
    <//>`;
  const edit = (opened) =>
    canModerate
      ? html`<${RulesForm} noun="template" opened=${opened} urlOf=${templateURL} tools=${tools} />`
      : html`<${RulesSummary} board=${opened.definition} />`;
  return html`
    <${Heading} title=${title} />
    <p class="faint">A board gets these rules when its first score creates it. Boards that exist are not changed.</p>
    <${Card}>
      ${
        prefix
          ? html`<${Opened} read=${() => getTagged(templateURL(prefix))}>${edit}<//>`
          : canModerate && html`<${RulesForm} noun="template" urlOf=${templateURL} onSaved=${onCreated} />`
      }
    <//>
  `;
}
