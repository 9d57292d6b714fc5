// How a board's members are spread over its scores.
import { get, path, query } from "./api.js";
import { Bars } from "./charts.js";
import { columnsOf } from "./format.js";
import { Loaded, useLoad } from "./loading.js";
import { Card, Empty } from "./ui.js";
import { html } from "./view.js";

const mostRanges = 24n;

// toUnits returns a score as a count of the board's smallest steps, and fromUnits undoes that.
function toUnits(text, decimals) {
  const [whole, fraction = ""] = text.split(".");
  return BigInt(whole + fraction.padEnd(decimals, "0"));
}

function fromUnits(units, decimals) {
  const digits = String(units < 0n ? -units : units).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  const fraction = digits.slice(point).replace(/0+$/, "");
  return (units < 0n ? "-" : "") + digits.slice(0, point) + (fraction && "." + fraction);
}

// rangesBetween cuts at whole points where there is room, so that whole scores fall evenly into the ranges.
function rangesBetween(ends, decimals) {
  const [least, most] = ends.map((end) => toUnits(end, decimals)).sort((a, b) => (a < b ? -1 : 1));
  const point = 10n ** BigInt(decimals);
  const grain = most - least >= point && least % point === 0n && most % point === 0n ? point : 1n;
  const step = ((most - least) / grain / mostRanges + 1n) * grain;
  const ranges = [];
  for (let from = least; from <= most; from += step) {
    const to = from + step > most ? most : from + step - 1n;
    ranges.push({ min: fromUnits(from, decimals), max: fromUnits(to, decimals) });
  }
  return ranges;
}

async function countRanges(board, ranking) {
  const read = (route, fields) => get(path`boards/${board.name}/` + route + query({ ...ranking, ...fields }));
  const { total, entries } = await read("top", { limit: 1 });
  if (entries.length === 0) return [];
  const [last = entries[0]] = (await read("top", { limit: 1, offset: total - 1 })).entries;
  const ranges = rangesBetween([entries[0].score, last.score], Number(columnsOf(board)[0].decimals));
  return Promise.all(ranges.map(async (range) => ({ ...range, count: Number((await read("count", range)).count) })));
}

export function Distribution({ board, view }) {
  const ranking = { scope: view.scope, period: view.period, segment: view.segment };
  const [column] = columnsOf(board);
  const load = useLoad(() => countRanges(board, ranking), [board.name, column, ranking], 10);
  const show = (ranges) =>
    ranges.length ? html`<${Bars} ranges=${ranges} column=${column} />` : html`<${Empty} title="No scores to chart" />`;
  return html`<${Card} title="Score distribution"><${Loaded} load=${load}>${show}<//><//>`;
}
