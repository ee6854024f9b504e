// Parts of a page that keep themselves up to date.

import { hasStatus } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { button } from "./controls.js";
import { problemNotice } from "./feedback.js";
import { loading } from "./layout.js";

/** @import {Child} from "../lib/dom.js" */

export const PAGE_SIZE = 50;

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(loaded: T) => Child} draw
 * @param {number} [periodMs]
 */
export function live(signal, load, draw, periodMs) {
  const element = h("div", "", loading());
  /** @type {(() => Child) | null} */
  let content = null;
  const redraw = () => content && patch(element, content());
  const refresh = poll(
    signal,
    async (turn) => {
      try {
        const loaded = await load(turn);
        if (!turn.aborted) content = () => draw(loaded);
      } catch (error) {
        // The shell says when the server is away, and what was last seen is worth keeping.
        if (turn.aborted || (content && hasStatus(error, 0))) return;
        content = () => h("div", "padded", problemNotice(error));
      }
      redraw();
    },
    periodMs,
  );
  return { element, refresh, redraw };
}

/** @template T @typedef {{items: T[], next: string | number | null}} Page */

/**
 * One live page of a list, with buttons for the others.
 * @template T
 * @param {AbortSignal} signal
 * @param {object} list
 * @param {(cursor: Page<T>["next"], signal: AbortSignal) => Promise<Page<T>>} list.load
 * @param {(items: T[]) => Child} list.draw
 * @param {() => Child} list.none What to show if the list is empty.
 * @param {() => boolean} [list.isHeld] Whether to keep the present page as it is.
 * @param {[string, string]} [list.ways] What the buttons say.
 * @param {number} [list.periodMs]
 */
export function paged(signal, { load, draw, none, isHeld, ways = ["Previous", "Next"], periodMs }) {
  /** @type {Page<T>["next"][]} */
  let cursors = [];
  /** @type {Page<T> | null} */
  let page = null;

  /** @param {AbortSignal} turn @returns {Promise<Page<T>>} */
  async function loadPage(turn) {
    if (page && isHeld?.()) return page;
    try {
      let found = await load(cursors.at(-1) ?? null, turn);
      // A page can be empty though more follow.
      while (found.items.length === 0 && found.next !== null) found = await load(found.next, turn);
      turn.throwIfAborted();
      return (page = found);
    } catch (error) {
      // A takeover has made the cursor void.
      if (!hasStatus(error, 409) || cursors.length === 0) throw error;
      cursors = [];
      return loadPage(turn);
    }
  }

  /** @param {Page<T>["next"][]} chosen @returns {Promise<void>} */
  function turnTo(chosen) {
    [cursors, page] = [chosen, null];
    return refresh();
  }

  /** @param {Page<T>} page @returns {Child} */
  const drawPage = ({ items, next }) => [
    items.length > 0 ? draw(items) : none(),
    (cursors.length > 0 || next !== null) &&
      h(
        "footer",
        "pager",
        h("span", "muted", `Page ${cursors.length + 1}`),
        button(ways[0], () => turnTo(cursors.slice(0, -1)), { isDisabled: cursors.length === 0 }),
        button(ways[1], () => turnTo([...cursors, next]), { isDisabled: next === null }),
      ),
  ];
  const { element, refresh, redraw } = live(signal, loadPage, drawPage, periodMs);
  return { element, refresh, redraw, restart: () => turnTo([]) };
}
