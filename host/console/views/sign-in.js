import { h, patch } from "../lib/dom.js";
import { Session } from "../lib/session.js";
import { field, textInput } from "../parts/controls.js";
import { notice, problemNotice, whileBusy } from "../parts/feedback.js";
import { brand, command } from "../parts/layout.js";

/** @param {string} reason Why the user is here. @param {(session: Session) => void} signedIn */
export function signIn(reason, signedIn) {
  document.title = "Sign in · foldhost";
  const outcome = h("div", "", reason && notice("warn", reason));
  const token = textInput({ type: "password", required: true });
  const submit = h("button", "button primary", "Sign in");
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    const open = async () => signedIn(await Session.fromToken(token.value.trim()));
    whileBusy(submit, open, (error) => patch(outcome, problemNotice(error)));
  }
  return h(
    "main",
    "sign-in",
    brand(),
    h(
      "form",
      { class: "card padded stack", onsubmit },
      h("h1", "", "Sign in"),
      outcome,
      h("p", "muted", "On the server’s machine, this prints a link that signs you in:"),
      command("foldhost console"),
      h("p", "or", "or"),
      field("Token", token, "It is kept in this tab only."),
      submit,
    ),
  );
}
