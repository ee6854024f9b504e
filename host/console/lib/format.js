// Numbers and times for people. None of this is used on users' own JSON.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { maximumFractionDigits: 1, notation: "compact" });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number} number */
export const count = (number) => whole.format(number);

/** @param {number} number */
export const compact = (number) => brief.format(number);

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} number */
export function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  return `${tenths.format(number / 1024 ** power)} ${units[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${count(ms)} ms`;
  if (ms < 180_000) return `${tenths.format(ms / 1000)} s`;
  return ms < 7_200_000
    ? `${tenths.format(ms / 60_000)} min`
    : `${tenths.format(ms / 3_600_000)} h`;
}

/** To the second, and still in UTC. @param {string} time In RFC 3339. */
export const moment = (time) => time.replace("T", " ").replace(/(\.\d+)?Z$/, "");

/** @param {string} text @param {number} length */
export const clipped = (text, length) =>
  text.length > length ? `${text.slice(0, length)}…` : text;
