// Line charts of the last two minutes.

import { h, svg } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { HISTORY_MS } from "../lib/pulse.js";

/** @typedef {{time: number, value: number}} Point */

/** A round number that no value is above, and whose half is whole. @param {number[]} values */
export function ceiling(values) {
  const most = Math.max(10, ...values);
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/** Places in per cent from the top left. @param {Point[]} points @param {number} top */
function placed(points, top) {
  const now = points.at(-1)?.time ?? 0;
  return points.map(({ time, value }) => ({
    x: 100 - ((now - time) / HISTORY_MS) * 100,
    y: 100 - (value / top) * 100,
    note: `${compact(value)} · ${new Date(time).toLocaleTimeString()}`,
  }));
}

/** @param {Point[]} points @param {number} top */
export function sparkline(points, top) {
  const places = placed(points, top);
  const line = places.map(({ x, y }) => `${x.toFixed(2)},${y.toFixed(2)}`).join(" ");
  return svg(
    "svg",
    { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("polygon", { points: `${places[0]?.x ?? 100},100 ${line} 100,100` }),
    svg("polyline", { points: line }),
  );
}

/** @param {string} title @param {Point[]} points */
export function chart(title, points) {
  const values = points.map(({ value }) => value);
  const [top, peak] = [ceiling(values), compact(Math.max(0, ...values))];
  // Each point has a strip that shows its value under the pointer.
  const strips = placed(points, top).map(({ x, note }, at, all) => {
    const width = x - (all[at - 1]?.x ?? x - 1);
    return h("i", { style: `left:${x - width}%;width:${width}%`, "data-note": note });
  });
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": `${title}: at most ${peak} in two minutes` },
    h(
      "div",
      "scale",
      [top, top / 2, 0].map((value) => h("span", "", compact(value))),
    ),
    h("div", "area", sparkline(points, top), strips),
    h(
      "div",
      "times",
      ["2 min ago", "1 min ago", "now"].map((text) => h("span", "", text)),
    ),
  );
}
