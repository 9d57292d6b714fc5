// Members whose recent gains stand out.
import { get, path, query, slowSeconds } from "./api.js";
import { number, plural, time } from "./format.js";
import { AsOf, Loaded, useLoad } from "./loading.js";
import { badge, Card, Empty, memberLink, Select, Table } from "./ui.js";
import { html, useState } from "./view.js";

// These are limits of the API.
const mostListed = 1000;
const mostCountedUsers = "256";

const reasons = { surge: "Far above their usual gain", few_users: "From very few users" };
const tones = { high: "bad", medium: "warn" };
const spans = [
  ["5m", "Last 5 minutes"],
  ["1h", "Last hour"],
  ["1d", "Last day"],
];

export function Anomalies({ board }) {
  const [span, setSpan] = useState("5m");
  const read = () =>
    get(path`boards/${board.name}/anomalies` + query({ recent: span, limit: mostListed }), slowSeconds);
  const load = useLoad(read, [board.name, span]);
  const columns = [
    { title: "Member", cell: (found) => memberLink(found.member, { board: board.name }) },
    { title: "Suspicion", cell: (found) => badge(found.suspicion, tones[found.suspicion]) },
    { title: "Why", cell: (found) => found.reasons.map((reason) => html`<div>${reasons[reason]}</div>`) },
    { title: "Gain", isNumber: true, cell: (found) => number(found.gain) },
    { title: "Usual", isNumber: true, cell: (found) => "≈ " + number(found.usualGain) },
    { title: "Events", isNumber: true, cell: (found) => number(found.events) },
    { title: "Users", isNumber: true, cell: ({ users }) => (users === mostCountedUsers ? users + "+" : users) },
    { title: "From top 3", isNumber: true, cell: (found) => Math.round(100 * found.topUsersShare) + "%" },
  ];
  const show = ({ anomalies, from, recent }) => html`
    ${
      anomalies.length
        ? html`<${Table} columns=${columns} rows=${anomalies} keyOf=${(found) => found.member} />`
        : html`<${Empty} title="Nothing stands out" />`
    }
    <p class="pager faint">
      ${
        anomalies.length === mostListed
          ? `These are the ${number(mostListed)} most suspicious, and there may be more. `
          : `That is all: ${plural(anomalies.length, "member")}. `
      }
      Gains since ${time(recent)} are compared with the time from ${time(from)}. Nothing here changes a score.
    </p>
  `;
  const tools = html`
    <${Select} aria-label="Recent time" options=${spans} value=${span} onChoose=${setSpan} /><${AsOf} load=${load} />
  `;
  return html`<${Card} title="Members to review" tools=${tools}><${Loaded} load=${load}>${show}<//><//>`;
}
