// What can be done to a projection. Whatever cannot be undone asks first.

import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { projectionPath } from "../lib/tenant.js";
import { diffBlock } from "./code.js";
import { button, linkButton } from "./controls.js";
import { ask } from "./dialog.js";
import { notice, toast } from "./feedback.js";
import { named } from "./layout.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Tenant} from "../lib/tenant.js" */
/** @import {JsonText, Status} from "../lib/types.js" */

/**
 * @typedef {object} Verified
 * @property {number} keys
 * @property {number} different
 * @property {{key: string, stored: JsonText | null, refolded: JsonText | null}[]} differences
 * @property {string[]} different_links
 */

/** @param {string} name @param {Verified} verified */
function tellOfVerifying(name, { keys, different, differences, different_links: links }) {
  if (different === 0 && links.length === 0) {
    return toast(`${name} is sound: ${counted(keys, "key")} came out the same.`);
  }
  const content = [
    notice(
      "bad",
      `${counted(different, "key")} came out otherwise. The fold is impure, or a file is damaged.`,
    ),
    links.length > 0 && h("p", "", `Link streams that differ: ${links.join(", ")}`),
    differences.map(({ key, stored, refolded }) => [
      h("h3", "", named(key)),
      diffBlock(stored, refolded),
    ]),
  ];
  ask({ title: `${name} differs from a new fold`, content, action: "Close" });
}

/** A line that explains an action, beside its button. @param {string} text @param {Child} control */
const offer = (text, control) => h("li", "spread", h("span", "muted", text), control);

/** @param {Tenant} tenant @param {Status} status */
export function actions(tenant, { name, version, status, fault }) {
  /** @param {string} action */
  const post = (action) => tenant.change("POST", projectionPath(name, action));
  const wiring = tenant.pulse.wiring(name);
  const previous = wiring?.previous_version ?? null;
  const isPaused = status === "paused";

  async function skip() {
    // The dialog may have been open for a while, and a skip cannot be undone.
    /** @type {Status} */
    const now = await tenant.get(projectionPath(name), {});
    if (now.version !== version || now.fault?.position !== fault?.position) {
      throw new Error("It is no longer stopped at that event, so nothing was skipped.");
    }
    const next = (await post("skip")).fault;
    if (next) toast(`${name} has met another fault, at position ${count(next.position)}.`, "bad");
    else toast(`${name} has passed over the event.`);
  }
  async function rollBack() {
    const { version, changed } = await post("rollback");
    toast(`Version ${version} of ${name} is live. ${counted(changed, "key")} changed.`);
  }
  async function remove() {
    await tenant.change("DELETE", projectionPath(name));
    toast(`${name} has been removed.`);
    location.hash = tenant.href();
  }

  /** @param {string} action @param {string} title @param {string} text @param {() => unknown} work @param {boolean} isDangerous */
  const asking = (action, title, text, work, isDangerous) => () =>
    ask({ title, content: h("p", "muted", text), action, work, isDangerous });

  const editHref = tenant.href("deploy", { name });
  return {
    edit: () =>
      linkButton(wiring?.is_script ? "Edit script" : "New version", editHref, { icon: "edit" }),
    pauseOrResume: () =>
      isPaused
        ? button("Resume", () => post("resume"), { icon: "play", kind: "primary" })
        : button("Pause", () => post("pause"), { icon: "pause" }),
    fix: () =>
      offer(
        "A fixed version takes over and skips nothing.",
        linkButton("Deploy a fix", editHref, { kind: "primary" }),
      ),
    skip: () =>
      offer(
        fault?.position ? "Pass over this event for good." : "A result cannot be skipped.",
        button(
          "Skip event",
          asking(
            "Skip event",
            `Skip the event at position ${count(fault?.position ?? 0)}?`,
            `Version ${version} of ${name} will never fold it, in rebuilds too. The event stays in the log.`,
            skip,
            true,
          ),
          { isDisabled: !fault?.position },
        ),
      ),
    resume: () =>
      offer(
        isPaused
          ? "It is also paused, and folds nothing until it resumes."
          : "It is not paused, and carries on once the fault is gone.",
        button("Resume", () => post("resume"), { isDisabled: !isPaused }),
      ),
    rollBack: () =>
      offer(
        previous === null
          ? "There is no earlier version to go back to."
          : `Have version ${previous} take over again.`,
        button(
          "Roll back",
          asking(
            "Roll back",
            `Roll ${name} back to version ${previous}?`,
            `It is built beside version ${version}, and takes over in one step. A second rollback undoes it.`,
            rollBack,
            false,
          ),
          { isDisabled: previous === null },
        ),
      ),
    verify: () =>
      offer(
        "Fold the log again on the side, and compare.",
        button("Verify", async () => tellOfVerifying(name, await post("verify"))),
      ),
    rebuild: () =>
      offer(
        "Fold the log again. The present results serve meanwhile.",
        button("Rebuild", () => post("rebuild").then(() => toast(`${name} has been rebuilt.`))),
      ),
    remove: () =>
      offer(
        "Remove it with its results and links.",
        button(
          "Remove",
          asking(
            "Remove",
            `Remove ${name}?`,
            "Its modules, results and links go. The events stay, and so do those that it emitted.",
            remove,
            true,
          ),
          { kind: "danger" },
        ),
      ),
  };
}
