// A picture of how events flow through projections to links, emits and other projections.

import { h, svg } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { layOut } from "../lib/graph.js";
import { projectionPath } from "../lib/tenant.js";
import { icon } from "./icons.js";
import { named } from "./layout.js";

/** @import {Tenant} from "../lib/tenant.js" */
/** @import {IconName} from "./icons.js" */
/** @typedef {{title: string, note: string, icon: IconName, kind: string, href: string}} Box */

const ROW_PX = 60;
const LEAST_COLUMN_PX = 200;
/** A box's share of its column. The rest is for edges. */
const BOX = 0.72;

/** @param {Tenant} tenant */
function graph(tenant) {
  const { pulse } = tenant;
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  /** @type {Map<string, Set<string>>} */
  const parentsOf = new Map();

  /** @param {string} id @param {Box} box @param {string[]} parents */
  function add(id, box, parents = []) {
    boxes.set(id, box);
    parentsOf.set(id, new Set(parents));
    return id;
  }

  /** @param {string} title @param {string} note @param {Record<string, string>} params */
  function source(title, note, params) {
    const href = tenant.href("events", params);
    return add(`${note} ${title}`, { title, note, href, icon: "streams", kind: "source" });
  }

  for (const { name, from, outputs, fed_by } of pulse.flow) {
    const { streams = [], categories = [], results = [] } = from;
    /** The outputs of other projections that go to a category. @param {string} category */
    const written = (category) =>
      fed_by
        .filter((feeder) => pulse.wiring(feeder)?.outputs.some((it) => it.category === category))
        .map((feeder) => `output ${feeder} ${category}`);
    /** @param {"stream" | "category"} kind @param {string} title */
    const read = (kind, title) => {
      const feeding = written(title.split("-")[0]);
      return feeding.length > 0 ? feeding : [source(title, kind, { [kind]: title })];
    };
    const parents = [
      ...categories.flatMap((category) => read("category", category)),
      ...streams.flatMap((stream) => read("stream", stream)),
      ...results.map((other) => `projection ${other}`),
    ];
    if (parents.length === 0) parents.push(source("Every event", "the whole log", {}));

    const { status = "running", keys = 0 } = pulse.status(name) ?? {};
    const note = status === "running" ? counted(keys, "key") : status;
    const [href, kind] = [tenant.href(projectionPath(name)), `projection ${status}`];
    const id = add(
      `projection ${name}`,
      { title: name, note, href, kind, icon: "projection" },
      parents,
    );

    for (const [category, all] of Map.groupBy(outputs, (output) => output.category)) {
      const emitted = all.map(({ type }) => type).filter((type) => type !== "$>");
      const ways = [
        emitted.length < all.length && "links",
        emitted.length > 0 && `emits ${emitted.join(", ")}`,
      ];
      const box = { title: category, note: ways.filter(Boolean).join(", "), kind: "output" };
      const href = tenant.href("events", { category });
      add(
        `output ${name} ${category}`,
        { ...box, href, icon: emitted.length > 0 ? "emit" : "link" },
        [id],
      );
    }
  }
  return { boxes, columns: layOut(parentsOf) };
}

/** @param {Tenant} tenant */
export function flowPicture(tenant) {
  const { boxes, columns } = graph(tenant);
  const places = columns.flat();
  const width = columns.length - 1 + BOX;
  const rows = Math.max(0, ...places.map(({ y }) => y)) + 0.5;

  const edges = places.flatMap(({ id, column: x, y, parents }) =>
    parents.map((parent) => {
      const [start, middle] = [parent.column + BOX, (parent.column + BOX + x) / 2];
      const curve = `M${start} ${parent.y}C${middle} ${parent.y} ${middle} ${y} ${x} ${y}`;
      return svg("path", { d: id === null ? `${curve}h${BOX}` : curve });
    }),
  );
  const links = places.map(({ id, column, y }) => {
    const box = id === null ? undefined : boxes.get(id);
    if (!box) return null;
    const style = `left:${(100 * column) / width}%;width:${(100 * BOX) / width}%;top:${y * ROW_PX}px`;
    return h(
      "a",
      {
        class: `box ${box.kind}`,
        href: box.href,
        style,
        "data-key": id,
        title: `${box.title}: ${box.note}`,
      },
      icon(box.icon),
      h("span", "", named(box.title), h("span", "hint", box.note)),
    );
  });
  const size = `height:${rows * ROW_PX}px;min-width:${width * LEAST_COLUMN_PX}px;max-width:${width * 1.6 * LEAST_COLUMN_PX}px`;
  const frame = {
    viewBox: `0 0 ${width} ${rows}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  };
  return h("div", "scroll flow", h("div", { style: size }, svg("svg", frame, edges), links));
}
