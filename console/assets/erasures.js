// Erasing a member, and the receipts of that.
import { goAfterChange, href, useTitle } from "./address.js";
import { change, get, path, query } from "./api.js";
import { Dialog, Opener } from "./dialog.js";
import { name, time } from "./format.js";
import { useMemberCheck } from "./hiding.js";
import { Liveness, Loaded, Pages, useLoad, usePages } from "./loading.js";
import { badge, Card, Empty, Facts, Heading, Table } from "./ui.js";
import { html } from "./view.js";

const stores = { boards: "Boards", database: "Database", checkpoints: "Checkpoints", journal: "Journal" };

export function EraseDialog({ member, entity }) {
  const check = useMemberCheck(member, entity);
  async function act() {
    const { receipt } = await change("DELETE", path`members/${member}` + query({ entity }));
    goAfterChange("receipt", { receipt });
    return "The member is erased. Note the receipt, as nothing names them any more.";
  }
  return html`<${Dialog} title=${html`Erase ${name(member)}?`} verb="Erase for good" mustType=${member}
    isOff=${check.isOff} act=${act}>
    <p>
      Their scores, profile and events go from every board of the entity ${entity ?? "member"}, in every region, and the
      id takes no more writes. What is erased cannot be brought back.
    </p>
    ${check.content}
  <//>`;
}

function LiftDialog({ receipt }) {
  async function act() {
    await change("DELETE", path`erasures/${receipt}`);
    return "The id can start afresh.";
  }
  return html`<${Dialog} title="Let this id start afresh?" verb="Lift the erasure" act=${act}>
    <p>It takes writes again, and starts from nothing. What was erased does not come back.</p>
  <//>`;
}

function Receipt({ receipt }) {
  function state(traces, store) {
    if (traces.fault) return badge("unknown", "bad");
    return traces[store] ? badge("clear", "good") : badge("pending", "warn");
  }
  const columns = [
    {
      title: "Region",
      cell: ([region, { fault }]) => [name(region), fault && html`<div class="fault">${fault}</div>`],
    },
    ...Object.entries(stores).map(([store, title]) => ({ title, cell: ([, traces]) => state(traces, store) })),
  ];
  const facts = [
    ["Receipt", html`<code>${receipt.receipt}</code>`],
    ["Erased", [time(receipt.erasedAt), receipt.key && html` by ${name(receipt.key)}`]],
    ["Entity", receipt.entity ?? "member"],
    ["Lifted", receipt.liftedAt && [time(receipt.liftedAt), receipt.liftedBy && html` by ${name(receipt.liftedBy)}`]],
  ];
  return html`
    <${Facts} facts=${facts} />
    <${Table} columns=${columns} rows=${Object.entries(receipt.regions)} keyOf=${([region]) => region} />
    <p class="pager faint">
      ${
        receipt.complete
          ? "Complete: no trace is left."
          : "Not complete yet. Each store clears by itself, and the journal does so as its events reach their age."
      }
    </p>
  `;
}

export function ReceiptPage({ view }) {
  useTitle("Erasure receipt");
  const load = useLoad(() => get(path`erasures/${view.receipt}`), [view.receipt], 3);
  const canLift = load.data && !load.data.liftedAt;
  return html`
    <${Heading} title="Erasure receipt">
      <${Liveness} load=${load} />
      ${canLift && html`<${Opener} dialog=${() => html`<${LiftDialog} receipt=${view.receipt} />`}>Lift<//>`}
    <//>
    <${Card}><${Loaded} load=${load}>${(receipt) => html`<${Receipt} receipt=${receipt} />`}<//><//>
  `;
}

export function ErasuresPage() {
  useTitle("Erasures");
  const pages = usePages({ url: () => "v1/erasures", listed: "erasures", everySeconds: 10 });
  const columns = [
    {
      title: "Receipt",
      cell: ({ receipt }) => html`<a href=${href("receipt", { receipt })}><code>${receipt}</code></a>`,
    },
    { title: "Entity", cell: (erasure) => erasure.entity ?? "member" },
    { title: "Erased", cell: (erasure) => time(erasure.erasedAt) },
    { title: "By", cell: (erasure) => name(erasure.key) },
    { title: "Lifted", cell: (erasure) => time(erasure.liftedAt) },
  ];
  return html`
    <${Heading} title="Erasures"><${Liveness} load=${pages} /><//>
    <${Card}>
      <${Pages} pages=${pages} empty=${html`<${Empty} title="Nobody has been erased" />`}>
        ${(erasures) => html`<${Table} columns=${columns} rows=${erasures} keyOf=${(erasure) => erasure.receipt} />`}
      <//>
    <//>
  `;
}
