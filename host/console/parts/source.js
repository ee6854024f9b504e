// The code to deploy: a script in the editor, or a module from a file.

import { h, patch } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { button } from "./controls.js";
import { editor } from "./editor.js";
import { messageOf, toast } from "./feedback.js";
import { card, empty, named } from "./layout.js";

/** @typedef {{file: string, text: string}} Script */

const LANGUAGES = { "text/javascript": "JavaScript", "text/typescript": "TypeScript" };

/**
 * @param {(fileName: string | null) => void} changed Gets a name if a file was chosen.
 * @param {AbortSignal} signal
 */
export function sourcePicker(changed, signal) {
  /** What is deployed in place of the script. "wanted" is a module that is yet to come. @type {Blob | "wanted" | null} */
  let module = null;
  const script = editor("Script", () => changed(null));
  const options = Object.entries(LANGUAGES).map(([value, label]) => h("option", { value }, label));
  const language = h(
    "select",
    { "aria-label": "Language", onchange: () => changed(null) },
    options,
  );
  const moduleView = h("div", "module");
  /** @type {HTMLInputElement} */
  const chooser = h("input", {
    type: "file",
    accept: ".wasm,.js,.mjs,.ts",
    hidden: true,
    onchange: () => take(chooser.files),
  });

  /** @param {Blob | "wanted" | null} chosen @param {string} fileName */
  function use(chosen, fileName = "") {
    module = chosen;
    script.element.hidden = language.hidden = module !== null;
    const toScript = () => [use(null), changed(null)];
    const write = button("Write a script instead", toScript, { kind: "quiet" });
    patch(
      moduleView,
      module === "wanted" &&
        empty(
          "deploy",
          "Drop the new module here",
          "“foldhost build” makes a .wasm file of a project.",
          write,
        ),
      module instanceof Blob &&
        empty("check", named(fileName), `A module of ${bytes(module.size)}`, write),
    );
  }

  /** @param {Script} given */
  function setScript({ file, text }) {
    script.text = text;
    language.value = file.endsWith(".ts") ? "text/typescript" : "text/javascript";
    use(null);
  }

  /** @param {FileList | null | undefined} files */
  async function take(files) {
    const file = files?.[0];
    if (!file) return;
    try {
      if (/\.(m?js|ts)$/.test(file.name)) setScript({ file: file.name, text: await file.text() });
      // A copy, so that what takes over is what was tried, though the file is built again.
      else use(new Blob([await file.arrayBuffer()], { type: "application/wasm" }), file.name);
      changed(file.name);
    } catch (error) {
      toast(`${file.name} cannot be read: ${messageOf(error)}`, "bad");
    }
    chooser.value = "";
  }

  const choose = button("Choose a file", () => chooser.click(), { icon: "deploy" });
  const hint = h("p", "hint padded", "Drop a .wasm, .js or .ts file anywhere on this page.");
  const element = card("Code", [language, choose, chooser], script.element, moduleView, hint);

  /** @param {DragEvent} event */
  function drag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    element.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  }
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"]))
    addEventListener(type, drag, { signal });

  return {
    element,
    setScript,
    wantModule: () => use("wanted"),
    /** @returns {Script | null} */
    get script() {
      return module === null
        ? {
            file: language.value === "text/typescript" ? "script.ts" : "script.js",
            text: script.text,
          }
        : null;
    },
    /** The body of the request. */
    get body() {
      if (module === "wanted") throw new Error("Choose a module first, or write a script.");
      return module ?? new Blob([script.text], { type: language.value });
    },
  };
}
