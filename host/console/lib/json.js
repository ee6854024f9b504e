// Users' JSON is handled as text. JSON.parse would round its numbers and reorder its keys.

/** @import {JsonText} from "./types.js" */

/** The fields of the API's answers whose values are users' JSON. */
const USERS_FIELDS = /^"(data|metadata|state|before|after|stored|refolded)"$/;

/** Walks over valid JSON. */
class Scanner {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.start = this.end = 0;
  }

  /** The next token, or "" at the end. */
  next() {
    const { text } = this;
    let at = this.end;
    while (text[at] <= " ") at++;
    this.start = at;
    if (text[at] === '"') {
      for (at++; at < text.length && text[at] !== '"';) at += text[at] === "\\" ? 2 : 1;
    } else if (!"{}[]:,".includes(text[at])) {
      while (text[at + 1] > " " && !"}],".includes(text[at + 1])) at++;
    }
    this.end = at + 1;
    return text.slice(this.start, this.end);
  }

  /** The whole of the next value. */
  value() {
    let depth = nesting(this.next());
    const first = this.start;
    while (depth > 0 && this.end < this.text.length) depth += nesting(this.next());
    return this.text.slice(first, this.end);
  }
}

/** @param {string} token */
const nesting = (token) =>
  token === "{" || token === "[" ? 1 : token === "}" || token === "]" ? -1 : 0;

/**
 * Parses an answer of the API, leaving users' JSON in it as text, unless that is null.
 * @param {string} text @returns {any}
 */
export function parseAnswer(text) {
  const scanner = new Scanner(text);
  const parts = [];
  for (let token = scanner.next(), before = ""; token; before = token, token = scanner.next()) {
    parts.push(token);
    if (token === ":" && USERS_FIELDS.test(before)) {
      const value = scanner.value();
      parts.push(value === "null" ? value : JSON.stringify(value));
    }
  }
  return JSON.parse(parts.join(""));
}

/**
 * An object's members in their order, or null for any other value.
 * @param {JsonText} text @returns {Map<string, JsonText> | null}
 */
export function members(text) {
  const scanner = new Scanner(text);
  if (scanner.next() !== "{") return null;
  const found = new Map();
  for (let name = scanner.next(); name.startsWith('"'); name = scanner.next()) {
    scanner.next();
    found.set(JSON.parse(name), scanner.value());
    scanner.next();
  }
  return found;
}

/** The text laid out with a value on each line. @param {JsonText} text */
export function lines(text) {
  const scanner = new Scanner(text);
  const done = [];
  let [line, depth, before] = ["", 0, ""];
  for (let token = scanner.next(); token; before = token, token = scanner.next()) {
    const [closes, follows] = [nesting(token) < 0, nesting(before) > 0];
    depth += Number(follows) - Number(closes);
    if (before === "," || closes !== follows) {
      done.push(line);
      line = "  ".repeat(depth);
    }
    line += token === ":" ? ": " : token;
  }
  return [...done, line];
}

/** The start of the text on one line. @param {JsonText} text @param {number} length */
export function oneLine(text, length = 240) {
  const scanner = new Scanner(text);
  let line = "";
  for (let token = scanner.next(); token && line.length <= length; token = scanner.next()) {
    line += token === ":" || token === "," ? `${token} ` : token;
  }
  return line.length > length ? `${line.slice(0, length)}…` : line;
}

/** @param {JsonText} text */
export const isNumber = (text) => /^[-\d]/.test(text);
