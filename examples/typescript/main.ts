// Defines a board, sends scores and reads them back, with a client that is generated from /openapi.json.
import createClient from "openapi-fetch";

import type { components, paths } from "./rung.js";

const rung = createClient<paths>({
  baseUrl: process.env.RUNG_URL ?? "http://127.0.0.1:7700",
  headers: process.env.RUNG_KEY ? { Authorization: `Bearer ${process.env.RUNG_KEY}` } : {},
});
const path = { board: "typescript" };

const defined = await rung.PUT("/v1/boards/{board}", { params: { path }, body: { guard: { max: 100 } } });
if (defined.error) throw new Error(defined.error.detail);

const written = await rung.POST("/v1/boards/{board}/scores", {
  params: { path, query: { rank: true } },
  body: { member: "ana", add: 5, id: "match-1", meta: { name: "Ana" } },
});
if (written.error) throw new Error(written.error.detail);
console.log(`ana has ${written.data.score} at rank ${written.data.rank}`);

const batch = await rung.POST("/v1/boards/{board}/scores/batch", {
  params: { path },
  body: [
    { member: "bo", best: 7.5 },
    { member: "cy", set: 1000 },
  ],
});
if (!batch.data) throw new Error(`the batch got ${batch.response.status}`);
for (const result of batch.data.results) {
  if (result.code === "out_of_bounds") console.log(`${result.member} was ${result.outcome}`);
}

const top = await rung.GET("/v1/boards/{board}/top", { params: { path, query: { limit: 10 } } });
if (top.error) throw new Error(top.error.detail);
for (const entry of top.data.entries) {
  console.log(entry.rank, entry.member, entry.score.toFixed(1));
}

const missing = await rung.GET("/v1/boards/{board}/members/{member}", { params: { path: { ...path, member: "di" } } });
const unranked: components["schemas"]["ErrorCode"] = "member_not_found";
if (missing.error?.code === unranked) console.log("di is not ranked");
