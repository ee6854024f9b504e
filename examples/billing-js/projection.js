// A phone bill for each customer and month, from the `sms`, `mms` and `call` streams.

/**
 * @typedef {{ from: string | number, name: string, at: string, seconds?: number, cents: number }} Usage
 * @typedef {Record<"sms" | "mms" | "call_seconds" | "total_cents", number>} Sums
 */

/** @type {import("../../guest-sdk/js/foldhost").Projection<{ name: string, month: string } & Sums, Record<string, Usage>>} */
export default {
  from: { categories: ["sms", "mms", "call"], types: ["Sms", "Mms", "Call"] },
  key: ({ data }) => `customers/${data.from}/${data.at.slice(0, 7)}`,
  init: () => ({ name: "", month: "", sms: 0, mms: 0, call_seconds: 0, total_cents: 0 }),
  fold(bill, { type, data }) {
    bill.month ||= data.at.slice(0, 7);
    bill.name = data.name;
    if (type === "Sms") bill.sms += 1;
    else if (type === "Mms") bill.mms += 1;
    else if (typeof data.seconds === "number") bill.call_seconds += data.seconds;
    else throw new Error("a call needs `seconds`");
    bill.total_cents += data.cents;
    // JavaScript would join text, and round what is too large.
    if (!Number.isSafeInteger(bill.total_cents)) throw new Error("`cents` is no integer, or overflows");
  },
};
