// Hidden members.
import { go, useTitle } from "./address.js";
import { change, get, path, query, slowSeconds } from "./api.js";
import { Dialog, Opener, useValues } from "./dialog.js";
import { name, nameText, time } from "./format.js";
import { Liveness, Loaded, Pages, useLoad, usePages } from "./loading.js";
import { actions, Ask, Card, Empty, Field, Heading, memberLink, Notice, Table } from "./ui.js";
import { html } from "./view.js";

const millisecondsPerHour = 3_600_000;
const lengths = [
  ["", "Until shown again"],
  ["1", "An hour"],
  ["24", "A day"],
  ["168", "A week"],
  ["720", "30 days"],
];

export const describeHide = ({ since, until, reason }) =>
  html`since ${time(since)}, ${until ? html`until ${time(until)}` : "for good"}${reason && html`: ${name(reason)}`}`;

const readStatus = (member, entity) => get(path`members/${member}/status` + query({ entity }), slowSeconds);

// useMemberCheck looks a member up before they are hidden or erased. It returns their status, what to show in the
// dialog, and whether it is too early to go on. An id that is not known here may be known in another region.
export function useMemberCheck(member, entity) {
  const load = useLoad(() => readStatus(member, entity), [member, entity]);
  const [{ isMeant }, bind] = useValues();
  const status = load.data;
  const doubt = () =>
    !status.known &&
    html`
      <${Notice}>This region has no score, profile or event of this id. It is probably mistyped.<//>
      <${Field} type="checkbox" label="The id is right, so go on all the same" ...${bind("isMeant")} />
    `;
  return { load, content: html`<${Loaded} load=${load}>${doubt}<//>`, isOff: !status || (!status.known && !isMeant) };
}

export function HideDialog({ member, entity }) {
  const [values, bind] = useValues();
  const check = useMemberCheck(member, entity);
  const present = check.load.data?.hide;
  async function act() {
    const { hide } = await readStatus(member, entity);
    if (hide?.since !== present?.since) {
      check.load.reload();
      throw new Error("Somebody else has just hidden or shown them. Nothing was changed. Look again before you go on.");
    }
    const until = values.hours ? Date.now() + values.hours * millisecondsPerHour : undefined;
    await change("PUT", path`hidden/${member}` + query({ entity }), { reason: values.reason?.trim(), until });
    return `${nameText(member)} is hidden.`;
  }
  return html`<${Dialog} title=${html`Hide ${name(member)}?`} verb=${present ? "Replace the hide" : "Hide"}
    isOff=${check.isOff} act=${act}>
    <p>
      They leave every board of the entity ${entity ?? "member"}, in every region, and the ranks close up. Their scores
      keep counting unseen.
    </p>
    ${check.content}
    ${
      present &&
      html`<${Notice}>
      They are hidden already, ${describeHide(present)}. This replaces that hide, with its reason and its end.
    <//>`
    }
    <${Field} label="Reason" maxlength="250" ...${bind("reason")} />
    <${Field} label="For" options=${lengths} ...${bind("hours")} />
  <//>`;
}

export function UnhideDialog({ member, entity }) {
  async function act() {
    await change("DELETE", path`hidden/${member}` + query({ entity }));
    return `${nameText(member)} is shown again.`;
  }
  return html`<${Dialog} title=${html`Show ${name(member)} again?`} verb="Show" isHarmless act=${act}>
    <p>They return to every board, with the scores that they have by now.</p>
  <//>`;
}

export function HiddenPage({ view: { entity } }) {
  useTitle("Hidden members");
  const pages = usePages({ url: () => "v1/hidden", fields: { entity }, listed: "hidden", everySeconds: 5 });
  const columns = [
    { title: "Member", cell: (hide) => memberLink(hide.member, { entity }) },
    { title: "Reason", cell: (hide) => name(hide.reason) },
    { title: "Since", cell: (hide) => time(hide.since) },
    { title: "Until", cell: (hide) => (hide.until ? time(hide.until) : "for good") },
    actions(
      ({ member }) =>
        html`<${Opener} dialog=${() => html`<${UnhideDialog} member=${member} entity=${entity} />`}>Show<//>`,
    ),
  ];
  return html`
    <${Heading} title=${entity ? html`Hidden: ${name(entity)}` : "Hidden members"}>
      <${Liveness} load=${pages} />
      <${Ask} label="Entity, if not member" name="entity" initial=${entity}
        onEnter=${(typed) => go("hidden", { entity: typed })} />
    <//>
    <${Card}>
      <${Pages} pages=${pages} empty=${html`<${Empty} title="Nobody is hidden">A member's page has the button.<//>`}>
        ${(hides) => html`<${Table} columns=${columns} rows=${hides} keyOf=${(hide) => hide.member} />`}
      <//>
    <//>
  `;
}
