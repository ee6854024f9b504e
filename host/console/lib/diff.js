// Compares the lines of two JSON texts.

/** @typedef {{mark: "same" | "removed" | "added", text: string}} Line */

/** Past this many pairs of lines, all between the first and the last difference counts as changed. */
const MOST_PAIRS = 1_000_000;

/** A comma only says that another line follows. @param {string} line */
const content = (line) => (line.endsWith(",") ? line.slice(0, -1) : line);

/** @param {Line["mark"]} mark @param {string[]} texts @returns {Line[]} */
export const marked = (mark, texts) => texts.map((text) => ({ mark, text }));

/** @param {string[]} before @param {string[]} after @returns {Line[]} */
export function diff(before, after) {
  const [a, b] = [before.map(content), after.map(content)];
  const shorter = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [rows, columns] = [a.length - head - tail, b.length - head - tail];
  const result = marked("same", after.slice(0, head));
  let [i, j] = [0, 0];
  if (rows * columns <= MOST_PAIRS) {
    // How many lines the two have in common from each pair of places on.
    const common = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
    for (let y = rows - 1; y >= 0; y--) {
      for (let x = columns - 1; x >= 0; x--) {
        common[y][x] =
          a[head + y] === b[head + x]
            ? common[y + 1][x + 1] + 1
            : Math.max(common[y + 1][x], common[y][x + 1]);
      }
    }
    while (i < rows && j < columns) {
      if (a[head + i] === b[head + j]) {
        result.push({ mark: "same", text: after[head + j] });
        [i, j] = [i + 1, j + 1];
      } else if (common[i + 1][j] >= common[i][j + 1]) {
        result.push({ mark: "removed", text: before[head + i++] });
      } else {
        result.push({ mark: "added", text: after[head + j++] });
      }
    }
  }
  return result.concat(
    marked("removed", before.slice(head + i, head + rows)),
    marked("added", after.slice(head + j, head + columns)),
    marked("same", after.slice(head + columns)),
  );
}
