// Keeps what is shown up to date by asking again. An event stream would hold one of the browser's
// six connections to the server for each tab, and could bring more than a page can show.

const PERIOD_MS = 1000;
/** After slow work it rests this many times as long, to leave the server to its real clients. */
const REST = 5;

/**
 * Does the work now, and again and again while the tab is visible, until the signal aborts.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<void>} work Its signal aborts when it is overtaken.
 * @param {number} periodMs
 * @returns {() => Promise<void>} Does the work at once.
 */
export function poll(signal, work, periodMs = PERIOD_MS) {
  let turn = new AbortController();
  let timer = 0;
  async function run() {
    stop();
    if (signal.aborted) return;
    const [mine, started] = [(turn = new AbortController()), performance.now()];
    await work(mine.signal);
    if (mine.signal.aborted) return;
    const rest = Math.max(periodMs, REST * (performance.now() - started));
    timer = setTimeout(runIfVisible, Math.min(rest, 30 * PERIOD_MS));
  }
  function stop() {
    turn.abort();
    clearTimeout(timer);
  }
  const runIfVisible = () => document.hidden || run();
  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", runIfVisible, { signal });
  queueMicrotask(run);
  return run;
}
