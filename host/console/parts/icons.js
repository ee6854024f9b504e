import { svg } from "../lib/dom.js";

/** Strokes on a grid of 16 by 16. */
const STROKES = {
  alert: "M8 2.2 14.3 13.3H1.7zM8 6.5v3M8 11.4v.1",
  check: "m3 8.5 3.2 3.2L13 4.8",
  close: "m4 4 8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  deploy: "M8 10.5v-8M4.8 5.5 8 2.3l3.2 3.2M2.5 10.5v3h11v-3",
  down: "m4 6 4 4 4-4",
  edit: "m5.5 4.5-3.5 3.5 3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  emit: "M9 1.8 3.5 9H8l-1 5.2L12.5 7H8z",
  events: "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.1M2.5 8h.1M2.5 12h.1",
  key: "M8 8a3 3 0 1 1-.1-.1L13.5 2.5M11.3 4.7l1.9 1.9",
  left: "m10 4-4 4 4 4",
  link: "m6.3 9.7 3.4-3.4M7.2 4.6l1.2-1.2a3 3 0 0 1 4.2 4.2l-1.2 1.2M8.8 11.4l-1.2 1.2a3 3 0 0 1-4.2-4.2l1.2-1.2",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  out: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  overview: "M2.5 2.5h4.2v6h-4.2zM9.3 2.5h4.2v3h-4.2zM9.3 8h4.2v5.5h-4.2zM2.5 11h4.2v2.5h-4.2z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3v10l8-5z",
  plus: "M8 3v10M3 8h10",
  projection: "M2.5 3h11L9.5 8.2v4L6.5 13.7V8.2z",
  right: "m6 4 4 4-4 4",
  search: "M10.3 10.3a4.5 4.5 0 1 1 .1-.1l3.4 3.4",
  streams:
    "M2 4c2-1.6 4 1.6 6 0s4 1.6 6 0M2 8c2-1.6 4 1.6 6 0s4 1.6 6 0M2 12c2-1.6 4 1.6 6 0s4 1.6 6 0",
  tenants: "M3 13.5v-11h6.5v11M9.5 6.5H13v7M1.8 13.5h12.4M5.5 5.5H7M5.5 8.5H7",
  theme: "M8 2.3a5.7 5.7 0 1 0 0 11.4 5.7 5.7 0 0 0 0-11.4v11.4M8 5.5h4.8M8 8h5.5M8 10.5h4.8",
  up: "m4 10 4-4 4 4",
  usage: "M3.5 13.5v-5M8 13.5v-11M12.5 13.5v-8",
};

/** @typedef {keyof typeof STROKES} IconName */

/** @param {IconName} name */
export function icon(name) {
  const props = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", props, svg("path", { d: STROKES[name] }));
}
