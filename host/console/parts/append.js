// The form that appends an event.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { field, textInput } from "./controls.js";
import { ask } from "./dialog.js";
import { messageOf, toast } from "./feedback.js";

/** @import {Tenant} from "../lib/tenant.js" */
/** @typedef {{stream?: string | null, type?: string, data?: string}} Draft */

/** What the first projection's script reads. */
export const FIRST_EVENT = {
  stream: "account-1",
  type: "Credit",
  data: '{ "amount_cents": 2500 }',
};

/** @param {Tenant} tenant @param {Draft} draft @param {() => unknown} [appended] */
export function askToAppend(tenant, draft = {}, appended) {
  const stream = textInput({
    required: true,
    value: draft.stream,
    placeholder: FIRST_EVENT.stream,
  });
  const type = textInput({ required: true, value: draft.type, placeholder: FIRST_EVENT.type });
  const data = h("textarea", { rows: 6, required: true, spellcheck: "false" }, draft.data ?? "{}");
  async function work() {
    try {
      JSON.parse(data.value);
    } catch (error) {
      throw new Error(`The data is not JSON: ${messageOf(error)}`, { cause: error });
    }
    // The data goes as it was typed, so that its numbers keep every digit.
    const event = `{"type":${JSON.stringify(type.value)},"data":${data.value}}`;
    const text = `{"streams":[{"stream":${JSON.stringify(stream.value)},"events":[${event}]}]}`;
    const body = new Blob([text], { type: "application/json" });
    const { receipts } = await tenant.change("POST", "append", { body });
    toast(`Appended at position ${count(receipts[0].position)}.`);
    appended?.();
  }
  const content = [
    field("Stream", stream, "Its name up to the first “-” is its category."),
    field("Type", type),
    field("Data", data, "Any JSON value."),
  ];
  ask({ title: "Append an event", content, action: "Append", work });
}
