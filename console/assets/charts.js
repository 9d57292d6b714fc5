// Charts, as SVG.
import { number, score } from "./format.js";
import { html } from "./view.js";

const width = 460;
const height = 200;
const left = 48;
const right = width - 8;
const top = 8;
const bottom = height - 24;

const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

// levels are pairs of a height and its label. first and last label the two ends.
const Chart = ({ label, levels, first, last, children }) =>
  html`<svg class="chart" viewBox="0 0 ${width} ${height}" role="img" aria-label=${label}>
    ${levels.map(
      ([y, text]) => html`
        <line x1=${left} x2=${right} y1=${y} y2=${y} />
        <text x=${left - 8} y=${y + 4} text-anchor="end">${text}</text>
      `,
    )}
    <text x=${left} y=${height - 6}>${first}</text>
    <text x=${right} y=${height - 6} text-anchor="end">${last}</text>
    ${children}
  </svg>`;

// Bars takes {min, max, count} for each range of scores.
export function Bars({ ranges, column }) {
  const most = 2 * Math.ceil(Math.max(1, ...ranges.map((range) => range.count)) / 2);
  const step = (right - left) / ranges.length;
  const y = (count) => bottom - ((bottom - top) * count) / most;
  function bar({ min, max, count }, i) {
    const tall = Math.max(bottom - y(count), 2);
    return (
      count > 0 &&
      html`<rect x=${left + i * step + 1} width=${step - 2} y=${bottom - tall} height=${tall} rx="2">
        <title>${number(count)} from ${score(min, column)} to ${score(max, column)}</title>
      </rect>`
    );
  }
  return html`<${Chart} label="Members by score"
    levels=${[0, most / 2, most].map((count) => [y(count), compact(count)])}
    first=${score(ranges[0].min, column)} last=${score(ranges.at(-1).max, column)}>${ranges.map(bar)}<//>`;
}

// Ranks takes {label, rank} for each point in time, and puts the best rank at the top.
export function Ranks({ places }) {
  const worst = Math.max(3, ...places.map((place) => Number(place.rank)));
  const y = (rank) => top + ((bottom - top) * (rank - 1)) / (worst - 1);
  const x = (i) => left + 10 + (right - left - 20) * (places.length > 1 ? i / (places.length - 1) : 0.5);
  const levels = [1, Math.round((1 + worst) / 2), worst].map((rank) => [y(rank), "#" + compact(rank)]);
  return html`<${Chart} label="Rank over time" levels=${levels} first=${places[0].label} last=${places.at(-1).label}>
    <polyline points=${places.map((place, i) => `${x(i)},${y(place.rank)}`).join(" ")} />
    ${places.map(
      ({ label, rank }, i) =>
        html`<circle cx=${x(i)} cy=${y(rank)} r="3.5"><title>${label}: rank ${number(rank)}</title></circle>`,
    )}
  <//>`;
}
