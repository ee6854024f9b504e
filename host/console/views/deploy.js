// Deploying: a dry run shows what would change, and then the same code takes over.

import { unlessMissing } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { projectionPath } from "../lib/tenant.js";
import { button, checkField, field, textInput } from "../parts/controls.js";
import { toast, whileBusy } from "../parts/feedback.js";
import { card, empty, namedLink, pageHead } from "../parts/layout.js";
import { changesCard, failureCard } from "../parts/preview.js";
import { sourcePicker } from "../parts/source.js";

/** @import {Options} from "../lib/api.js" */
/** @import {Tenant, Visit} from "../lib/tenant.js" */
/** @import {Deployed} from "../lib/types.js" */

const FIRST_SCRIPT = `export default {
  // Each stream named "account-…" is a key.
  from: { categories: ["account"] },

  // A key's state before its first event.
  init: () => ({ balance_cents: 0, events: 0 }),

  // Called for each of the key's events, in order.
  fold(account, { type, data }) {
    const sign = type === "Credit" ? 1 : -1;
    account.balance_cents += sign * data.amount_cents;
    account.events += 1;
  },
};
`;

/** Keeps unsent work for as long as the tab is open. @param {Tenant} tenant @param {string | null} name */
function draftOf(tenant, name) {
  const key = `foldhost.draft ${tenant.name} ${name ?? ""}`;
  return {
    load: () => JSON.parse(sessionStorage.getItem(key) ?? "null"),
    drop: () => sessionStorage.removeItem(key),
    /** @param {object | null} script */
    save(script) {
      this.drop();
      try {
        if (script) sessionStorage.setItem(key, JSON.stringify(script));
      } catch {
        // A script too large for the storage came from a file, which still has it.
      }
    },
  };
}

/** @param {Visit} visit */
export function deploy({ tenant, params, signal }) {
  const existing = params.get("name");
  const draft = draftOf(tenant, existing);
  const outcome = h("div", { "aria-live": "polite" });
  const discard = button("Discard edits", () => [draft.drop(), start()], { kind: "quiet" });
  /** Aborted by any change, since a preview is of one name, code and options. */
  let trying = new AbortController();
  signal.addEventListener("abort", () => trying.abort());

  function forgetPreview() {
    trying.abort();
    trying = new AbortController();
    const text =
      "A preview folds the log on the side, and shows which results would change. Nothing goes live until you say so.";
    outcome.replaceChildren(card("Preview", null, empty("search", "See before you deploy", text)));
  }

  const name = textInput({
    required: true,
    value: existing ?? params.get("suggest"),
    placeholder: "balances",
    readonly: existing !== null,
    oninput: forgetPreview,
  });
  const [skips, emitsNothing] = [0, 1].map(() => h("input", { onchange: forgetPreview }));
  const source = sourcePicker((fileName) => {
    if (fileName && name.value === name.defaultValue && existing === null) {
      name.value = name.defaultValue = fileName.split(".")[0];
    }
    draft.save(source.script);
    discard.hidden = false;
    forgetPreview();
  }, signal);

  async function start() {
    forgetPreview();
    const { signal: untouched } = trying;
    const saved = draft.load();
    discard.hidden = saved === null;
    if (saved || existing === null)
      return source.setScript(saved ?? { file: "", text: FIRST_SCRIPT });
    source.element.inert = true;
    try {
      const script = await unlessMissing(
        tenant.get(projectionPath(existing, "script"), {}, signal),
      );
      if (script) source.setScript(script);
      else source.wantModule();
    } catch (error) {
      if (!untouched.aborted)
        outcome.replaceChildren(await failureCard(tenant, existing, error, signal));
    }
    source.element.inert = false;
  }

  /** @param {string} target @param {Options} options */
  async function takeOver(target, options) {
    try {
      // With no signal: a deploy goes on though the user leaves the page.
      /** @type {Deployed} */
      const { version, changed } = await tenant.change("PUT", projectionPath(target), options);
      draft.drop();
      toast(`Version ${version} of ${target} is live. ${counted(changed, "key")} changed.`);
    } catch (error) {
      if (signal.aborted) throw error;
      return outcome.replaceChildren(await failureCard(tenant, target, error, signal));
    }
    if (signal.aborted) return;
    if (tenant.can("read")) location.hash = tenant.href(projectionPath(target));
    else forgetPreview();
  }

  async function preview() {
    const [target, { signal }] = [name.value.trim(), trying];
    let shown;
    try {
      const params = {
        on_error: skips.checked && "skip",
        emit_from: emitsNothing.checked && "now",
      };
      const options = { params, body: source.body };
      const dry = { ...options, params: { ...params, dry_run: true }, signal };
      /** @type {Deployed} */
      const tried = await tenant.change("PUT", projectionPath(target), dry);
      const label = tried.version === 1 ? `Deploy ${target}` : `Take over ${target}`;
      shown = changesCard(
        tried,
        button(label, () => takeOver(target, options), { kind: "primary" }),
      );
    } catch (error) {
      shown = await failureCard(tenant, target, error, signal);
    }
    if (signal.aborted) return;
    outcome.replaceChildren(shown);
    shown.scrollIntoView({ block: "nearest" });
  }

  const submit = h("button", { class: "button primary", title: "Ctrl+Enter" }, "Preview changes");
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, preview);
  }
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "sections", onsubmit, onkeydown },
    source.element,
    h(
      "div",
      "card padded stack",
      field(
        "Name",
        name,
        existing === null && "If a projection has this name, this becomes its next version.",
      ),
      checkField("Skip events that fault", skips, "Otherwise the projection stops at the first."),
      checkField(
        "Emit nothing for past events",
        emitsNothing,
        "Otherwise a first version emits for the whole log.",
      ),
      h("div", "actions", submit, discard),
    ),
  );
  start();
  const trail =
    existing !== null && tenant.can("read")
      ? [namedLink(existing, tenant.href(projectionPath(existing)))]
      : [];
  return [
    pageHead(existing === null ? "Deploy a projection" : "Deploy a new version", { trail }),
    h("div", "halves top deploy", form, outcome),
  ];
}
