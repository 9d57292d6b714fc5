// The region's nodes and shards, and the other regions.
import { useTitle } from "./address.js";
import { get } from "./api.js";
import { useCaller } from "./caller.js";
import { name, none, number, plural, sentence, time } from "./format.js";
import { Failure, Liveness, Loaded, useLoad } from "./loading.js";
import { badge, Card, Empty, Figure, Heading, Notice, Table } from "./ui.js";
import { html } from "./view.js";

const tones = { up: "good", current: "good", unfit: "warn", stale: "warn", unreachable: "bad" };

const stateColumn = { title: "State", cell: ({ state }) => badge(state, tones[state]) };

function Peers({ peers = [], conflicts = [] }) {
  const columns = [
    { title: "Region", cell: (peer) => html`<b>${name(peer.region)}</b><div class="fault">${peer.fault}</div>` },
    stateColumn,
    { title: "As of", cell: (peer) => time(peer.asOf) },
    {
      title: "Lag",
      isNumber: true,
      cell: (peer) => (peer.state === "retired" ? none : Number(peer.lagSeconds).toFixed(1) + " s"),
    },
  ];
  return html`<${Card} title="Other regions">
    ${conflicts.map(({ board, detail }) => html`<${Notice}>Board ${name(board)} is not merged: ${detail}<//>`)}
    ${
      peers.length
        ? html`<${Table} columns=${columns} rows=${peers} keyOf=${(peer) => peer.region} />`
        : html`<${Empty} title="This region has no peers">Start its nodes with --peer to share global boards.<//>`
    }
  <//>`;
}

function Region({ region }) {
  const { nodes, shards, writeFault } = region;
  const countShards = (counts) => shards.filter(counts).length;
  const nodeColumns = [
    { title: "Node", cell: (node) => html`<b>${name(node.name)}</b><div class="faint">${node.address}</div>` },
    stateColumn,
    { title: "Zone", cell: (node) => name(node.zone) },
    { title: "Disk", cell: (node) => (node.journal ? "journal" : "none") },
    { title: "Owns", isNumber: true, cell: (node) => countShards((shard) => shard.owner === node.name) },
    { title: "Stands by", isNumber: true, cell: (node) => countShards((shard) => shard.standbys.includes(node.name)) },
  ];
  const owner = (shard) => [
    shard.owner ? name(shard.owner) : badge("none", "bad"),
    shard.movingTo && [" ", badge("→ " + shard.movingTo, "warn")],
  ];
  const shardColumns = [
    { title: "Shard", cell: (shard) => shard.id },
    { title: "Owner", cell: owner },
    { title: "Standbys", cell: (shard) => name(shard.standbys.join(", ")) },
    { title: "Lag", isNumber: true, cell: (shard) => number(shard.lag) },
  ];
  const lost = nodes.filter((node) => node.journal && node.state === "unreachable");
  return html`
    ${writeFault && html`<${Notice} tone="bad"><b>Writes fail.</b> ${sentence(writeFault)}<//>`}
    ${lost.map(
      (node) => html`<${Notice}>Journal node ${name(node.name)} is unreachable. Writes need a majority of those.<//>`,
    )}
    <div class="figures">
      <${Figure} label="Region">${name(region.region)}<//>
      <${Figure} label="Writes">${writeFault ? html`<span class="fault">failing</span>` : "taken"}<//>
      <${Figure} label="Nodes up">${nodes.filter((node) => node.state === "up").length} of ${nodes.length}<//>
      <${Figure} label="Shards owned">${countShards((shard) => shard.owner)} of ${shards.length}<//>
      <${Figure} label="Moving">${countShards((shard) => shard.movingTo)}<//>
      <${Figure} label="History">${region.history}<//>
    </div>
    <div class="columns">
      <div class="stack">
        <${Card} title="Nodes"><${Table} columns=${nodeColumns} rows=${nodes} keyOf=${(node) => node.name} /><//>
        <${Peers} ...${region} />
      </div>
      <${Card} title="Shards"><${Table} columns=${shardColumns} rows=${shards} keyOf=${(shard) => shard.id} /><//>
    </div>
  `;
}

function Reconciliation() {
  const load = useLoad(() => get("v1/reconciliation"), [], 30);
  const show = ({ last }) =>
    last
      ? html`<div class="padded stack">
          <p>
            ${last.faults === "0" ? badge("no fault", "good") : badge(plural(last.faults, "fault"), "bad")}
            ${time(last.time)}: ${number(last.copies)} copies and ${number(last.periods)} final standings
          </p>
          ${last.findings.map((finding) => html`<p class="fault">${finding}</p>`)}
        </div>`
      : html`<${Empty} title="There has been none yet">It runs on a schedule, and in rung verify.<//>`;
  return html`<${Card} title="Last reconciliation"><${Loaded} load=${load}>${show}<//><//>`;
}

export function ClusterPage() {
  useTitle("Cluster");
  const load = useLoad(() => get("v1/cluster"), [], 2);
  const { canModerate } = useCaller();
  // Old figures would say that all is well, just when it is not.
  return html`
    <${Heading} title="Cluster"><${Liveness} load=${load} /><//>
    ${
      load.error
        ? html`<${Failure} load=${load} />`
        : html`<${Loaded} load=${load}>${(region) => html`<${Region} region=${region} />`}<//>`
    }
    ${canModerate && html`<${Reconciliation} />`}
  `;
}
