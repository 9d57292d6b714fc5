import { fill, number } from "./ui.js";

const width = 460,
  height = 200,
  left = 48,
  top = 8,
  bottom = height - 24,
  right = width - 8;

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const compact = (value) =>
  Number(value).toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

function chart(label, levels, first, last, marks) {
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    levels.map(([y, text]) => [
      svg("line", { x1: left, x2: right, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, text),
    ]),
    svg("text", { x: left, y: height - 6 }, first),
    svg("text", { x: right, y: height - 6, "text-anchor": "end" }, last),
    marks,
  );
}

// bars takes {from, to, count} for each range of scores.
export function bars(ranges) {
  const most = 2 * Math.ceil(Math.max(1, ...ranges.map((r) => r.count)) / 2),
    step = (right - left) / ranges.length;
  const y = (count) => bottom - ((bottom - top) * count) / most;
  return chart(
    "Members by score",
    [0, most / 2, most].map((n) => [y(n), compact(n)]),
    compact(ranges[0].from),
    compact(ranges.at(-1).to),
    ranges.map(
      (r, i) =>
        r.count > 0 &&
        svg(
          "rect",
          {
            x: left + i * step + 1,
            width: step - 2,
            y: Math.min(y(r.count), bottom - 2),
            height: Math.max(bottom - y(r.count), 2),
            rx: 2,
          },
          svg("title", {}, `${number(r.count)} from ${number(r.from)} to ${number(r.to)}`),
        ),
    ),
  );
}

// ranks takes {id, rank, score, total} for each period, and puts the best rank at the top.
export function ranks(places) {
  const worst = Math.max(3, ...places.map((p) => Number(p.rank)));
  const y = (rank) => top + ((bottom - top) * (rank - 1)) / (worst - 1);
  const x = (i) => left + 10 + (right - left - 20) * (places.length > 1 ? i / (places.length - 1) : 0.5);
  return chart(
    "Rank by period",
    [1, Math.round((1 + worst) / 2), worst].map((n) => [y(n), "#" + compact(n)]),
    places[0].id,
    places.at(-1).id,
    [
      svg("polyline", { points: places.map((p, i) => `${x(i)},${y(p.rank)}`).join(" ") }),
      places.map((p, i) =>
        svg(
          "circle",
          { cx: x(i), cy: y(p.rank), r: 3.5 },
          svg("title", {}, `${p.id}: rank ${number(p.rank)} of ${number(p.total)} with ${number(p.score)}`),
        ),
      ),
    ],
  );
}
