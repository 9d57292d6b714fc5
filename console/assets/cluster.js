import { get } from "./api.js";
import { badge, card, empty, every, figure, h, load, name, number, table, time } from "./ui.js";

const tones = { up: "good", current: "good", unfit: "warn", stale: "warn", unreachable: "bad" };

function peersCard({ peers = [], conflicts = [] }) {
  return card(
    "Other regions",
    peers.length === 0
      ? empty("This region has no peers", "Give --peer to share global boards.")
      : h(
          "div",
          conflicts.map((c) => h("p.notice", "Board ", name(c.board), " is not merged: ", c.detail)),
          table(
            ["Region", "State", "As of", "Lag#"],
            peers.map((p) => [
              [h("b", name(p.region)), p.fault && h("div.fault", p.fault)],
              badge(p.state, tones[p.state]),
              time(p.asOf),
              p.state === "retired" ? "–" : Number(p.lagSeconds).toFixed(1) + " s",
            ]),
          ),
        ),
  );
}

const reportCard = () =>
  card(
    "Last reconciliation",
    every(
      30,
      load(async () => {
        const { last } = await get("v1/reconciliation");
        return last
          ? h(
              "div.padded.stack",
              h(
                "div",
                last.faults === "0" ? badge("no fault", "good") : badge(last.faults + " faults", "bad"),
                time(last.time),
                `, ${number(last.copies)} copies and ${number(last.periods)} final standings`,
              ),
              last.findings.map((text) => h("p.fault", text)),
            )
          : empty("There has been none yet", "It runs on a schedule, and in rung verify.");
      }),
    ),
  );

export const clusterPage = () => [
  h("header", h("h1", "Cluster")),
  every(
    2,
    load(async () => {
      const region = await get("v1/cluster"),
        { nodes, shards } = region;
      const count = (is) => shards.filter(is).length;
      const lost = nodes.filter((n) => n.journal && n.state === "unreachable");
      return h(
        "div.stack",
        lost.map((n) =>
          h(
            "p.notice",
            "Journal node ",
            name(n.name),
            " is unreachable. Writes stop without a majority of the journal nodes.",
          ),
        ),
        h(
          "div.figures",
          figure("Region", name(region.region)),
          figure("Nodes up", `${nodes.filter((n) => n.state === "up").length} of ${nodes.length}`),
          figure("Shards owned", `${count((s) => s.owner)} of ${shards.length}`),
          figure("Moving", String(count((s) => s.movingTo))),
          figure("History", region.history),
        ),
        h(
          "div.columns",
          h(
            "div.stack",
            card(
              "Nodes",
              h(
                "div",
                table(
                  ["Node", "State", "Zone", "Disk", "Owns#", "Stands by#"],
                  nodes.map((n) => [
                    [h("b", name(n.name)), h("div.faint", n.address)],
                    badge(n.state, tones[n.state]),
                    name(n.zone || "–"),
                    n.journal ? "journal" : "none",
                    count((s) => s.owner === n.name),
                    count((s) => s.standbys.includes(n.name)),
                  ]),
                ),
              ),
            ),
            peersCard(region),
          ),
          card(
            "Shards",
            h(
              "div",
              table(
                ["Shard", "Owner", "Standbys", "Lag#"],
                shards.map((s) => [
                  s.id,
                  [
                    s.owner ? name(s.owner) : badge("none", "bad"),
                    s.movingTo && [" ", badge("→ " + s.movingTo, "warn")],
                  ],
                  name(s.standbys.join(", ") || "–"),
                  s.lag,
                ]),
              ),
            ),
          ),
        ),
      );
    }),
  ),
  reportCard(),
];
