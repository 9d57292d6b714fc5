// A board's periods: ending one, its review, and amending its final standings.
import { href } from "./address.js";
import { change, path } from "./api.js";
import { useCaller } from "./caller.js";
import { Dialog, Opener, useValues } from "./dialog.js";
import { name, nameText, none, number, plural, time, typedName } from "./format.js";
import { Liveness, Pages, usePages } from "./loading.js";
import { actions, badge, Card, Empty, Field, Table } from "./ui.js";
import { html } from "./view.js";

const tones = { open: "good", closing: "warn", review: "warn" };

function CloseDialog({ board, period }) {
  const { grace, review } = board.reset;
  const next = period.nextPeriod;
  const nextEnd = next?.end ? time(next.end) : "somebody ends it";
  async function act() {
    await change("POST", path`boards/${board.name}/periods/${period.id}/close`);
    return `Period ${period.id} has ended.`;
  }
  return html`<${Dialog} title="End period ${period.id} now?" verb="End period" act=${act}>
    <p>
      ${
        next
          ? html`Period <b>${next.id}</b> opens at once, with no scores. It runs until ${nextEnd}.`
          : "No period follows, so the board takes no further scores."
      }
    </p>
    <p>
      The standings become final after the grace of ${grace}${review && ` and the review of ${review}`}.
      ${board.global && " The period ends in every region."} This cannot be undone.
    </p>
  <//>`;
}

function FinalizeDialog({ board, period }) {
  async function act() {
    await change("POST", path`boards/${board.name}/periods/${period.id}/finalize`);
    return `The review of period ${period.id} has ended.`;
  }
  return html`<${Dialog} title="End the review of period ${period.id}?" verb="Make final" act=${act}>
    <p>Its standings become final, and rewards can be claimed. Voids and hides no longer change them.</p>
  <//>`;
}

// RulingDialog disqualifies a member if isAgainst is set, and otherwise reinstates one. It asks for the member if it is
// given none. period is an id.
export function RulingDialog({ board, period, member, isAgainst }) {
  const [values, bind] = useValues();
  const verb = isAgainst ? "Disqualify" : "Reinstate";
  async function act() {
    const ruling = { member: member ?? typedName(values.member), reason: values.reason };
    const ruled = await change("POST", path`boards/${board.name}/periods/${period}/${verb.toLowerCase()}`, ruling);
    const claims = `${ruled.next ? "More than " : ""}${plural(ruled.claims.length, "reward")} had been claimed before.`;
    const outcome = `${nameText(ruling.member)} is ${isAgainst ? "disqualified" : "reinstated"}.`;
    return ruled.claims.length ? `${outcome} ${claims}` : outcome;
  }
  const title = html`${verb} ${member ? name(member) : "a member"} in period ${period}?`;
  return html`<${Dialog} title=${title} verb=${verb} isHarmless=${!isAgainst} act=${act}>
    <p>
      ${
        isAgainst
          ? "They leave the final standings, and the ranks close up. They can be reinstated."
          : "They return to the final standings, if they were disqualified, or hidden at the close."
      }
      ${" The period gets a new revision and checksum. Rewards that were claimed stay claimed."}
    </p>
    ${!member && html`<${Field} label="Member" required ...${bind("member")} />`}
    <${Field} label="Reason" maxlength="250" ...${bind("reason")} />
  <//>`;
}

function periodActions(board, period) {
  const opener = (label, kind, dialog, attributes) =>
    html`<${Opener} key=${label} kind=${kind} dialog=${() => html`<${dialog} board=${board} ...${attributes} />`}>
      ${label}
    <//>`;
  return {
    open: opener("End now", "danger", CloseDialog, { period }),
    review: opener("End review", "danger", FinalizeDialog, { period }),
    final: [
      opener("Disqualify", "link danger", RulingDialog, { period: period.id, isAgainst: true }),
      opener("Reinstate", "link", RulingDialog, { period: period.id }),
    ],
  }[period.state];
}

export function Periods({ view, board }) {
  const { isAdmin } = useCaller();
  const fields = { scope: view.scope, order: "newest" };
  const pages = usePages({ url: () => path`boards/${board.name}/periods`, fields, listed: "periods", everySeconds: 2 });
  const standings = (period) => href("board", { board: board.name, scope: view.scope, period });
  const columns = [
    { title: "Period", cell: ({ id }) => html`<a class="whole" href=${standings(id)}>${id}</a>` },
    {
      title: "State",
      cell: (period) => [
        badge(period.state, tones[period.state]),
        period.revision > 1 && badge("revision " + period.revision, "accent"),
        period.waitingFor && badge("waiting for " + period.waitingFor.join(", "), "warn"),
        period.without && badge("without " + period.without.join(", "), "warn"),
      ],
    },
    { title: "Start", cell: (period) => time(period.start) },
    { title: "End", cell: (period) => time(period.end) },
    { title: "Members", isNumber: true, cell: (period) => number(period.total) },
    {
      title: "Checksum",
      cell: ({ checksum }) => (checksum ? html`<code title=${checksum}>${checksum.slice(0, 8)}…</code>` : none),
    },
    isAdmin && actions((period) => periodActions(board, period)),
  ];
  return html`<${Card} title="Periods, newest first" tools=${html`<${Liveness} load=${pages} />`}>
    <${Pages} pages=${pages} empty=${html`<${Empty} title="No period has begun" />`}>
      ${(periods) => html`<${Table} columns=${columns} rows=${periods} keyOf=${(period) => period.id} />`}
    <//>
  <//>`;
}
