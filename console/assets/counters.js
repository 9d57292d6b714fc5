// Counters of users.
import { useTitle } from "./address.js";
import { change, get, orNull, path } from "./api.js";
import { useCaller } from "./caller.js";
import { Dialog, Opener, useValues } from "./dialog.js";
import { name, nameText, number } from "./format.js";
import { Liveness, Pages, usePages } from "./loading.js";
import { forms } from "./rules-fields.js";
import { actions, badge, Card, Empty, Field, Heading, Table } from "./ui.js";
import { html } from "./view.js";

const kinds = [
  ["unique", "Different users"],
  ["online", "Users who are online"],
];

function CreateDialog() {
  const [values, bind] = useValues({ kind: "unique" });
  const isOnline = values.kind === "online";
  const spanLabel = isOnline ? "A visit lasts" : "Only within the last";
  async function act() {
    const counter = values.name.trim();
    const span = values.span?.trim() || undefined;
    if (span && !forms.duration.pattern.test(span)) throw new Error(`${spanLabel} must be ${forms.duration.example}.`);
    const rules = isOnline ? { ttl: span } : { window: span, exact: Boolean(values.exact) };
    await change("PUT", path`counters/${counter}`, { kind: values.kind, ...rules }, { "If-None-Match": "*" }).catch(
      (error) => {
        throw error.status === 412 ? new Error("There is a counter of that name already.") : error;
      },
    );
    return `${nameText(counter)} has been created.`;
  }
  return html`<${Dialog} title="New counter" verb="Create counter" isHarmless act=${act}>
    <${Field} label="Name" required ...${bind("name")} />
    <${Field} label="It counts" options=${kinds} ...${bind("kind")} />
    <${Field} label=${spanLabel} placeholder=${isOnline ? "60s" : "all time"}
      hint="Like 90s, 1h or 7d." ...${bind("span")} />
    ${
      !isOnline &&
      html`<${Field} type="checkbox" label="Count exactly"
        hint="That takes memory for each user. An estimate is within about 1%."      ...${bind("exact")} />`
    }
    <p class="faint">None of this can be changed later.</p>
  <//>`;
}

function DeleteDialog({ counter }) {
  async function act() {
    await change("DELETE", path`counters/${counter}`);
    return `${nameText(counter)} has been deleted.`;
  }
  return html`<${Dialog} title=${html`Delete ${name(counter)}?`} verb="Delete counter" mustType=${counter} act=${act}>
    <p>Its count goes with it. A counter cannot be brought back.</p>
  <//>`;
}

async function withCounts(answer) {
  const counted = async (counter) =>
    (await orNull("counter_not_found", get(path`counters/${counter.name}`))) ?? counter;
  const counters = await Promise.all(answer.counters.map(counted));
  return { ...answer, counters, stale: answer.stale || counters.some((counter) => counter.stale) };
}

export function CountersPage() {
  useTitle("Counters");
  const { isAdmin } = useCaller();
  const pages = usePages({ url: () => "v1/counters", listed: "counters", everySeconds: 2, complete: withCounts });
  const remove = (counter) =>
    html`<${Opener} kind="link danger" dialog=${() => html`<${DeleteDialog} counter=${counter.name} />`}>Delete<//>`;
  const columns = [
    { title: "Counter", cell: (counter) => html`<b>${name(counter.name)}</b>` },
    { title: "Kind", cell: (counter) => badge(counter.kind, "accent") },
    { title: "Over", cell: (counter) => counter.window ?? counter.ttl ?? "all time" },
    { title: "Users", isNumber: true, cell: (counter) => (counter.exact ? "" : "≈ ") + number(counter.count) },
    isAdmin && actions(remove),
  ];
  const empty = html`<${Empty} title="No counters yet">A counter tells how many users came, or are online.<//>`;
  return html`
    <${Heading} title="Counters">
      <${Liveness} load=${pages} />
      ${isAdmin && html`<${Opener} kind="primary" dialog=${() => html`<${CreateDialog} />`}>New counter<//>`}
    <//>
    <${Card}>
      <${Pages} pages=${pages} empty=${empty}>
        ${(counters) => html`<${Table} columns=${columns} rows=${counters} keyOf=${(counter) => counter.name} />`}
      <//>
    <//>
  `;
}
