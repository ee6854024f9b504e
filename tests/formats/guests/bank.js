/* global console */

export default {
  from: { categories: ["account"] },
  shows: "shown",
  index: ["cents"],
  init: () => ({ count: 0, shown: { cents: 0 } }),
  fold(state, event, out) {
    const before = state.shown.cents;
    state.count += 1;
    state.shown.cents += event.data.cents;
    if (event.data.cents >= 1000) {
      console.log(`large: ${event.revision}@${event.stream}`);
      out.link("large");
    }
    if (before >= 0 && state.shown.cents < 0) {
      out.emit("alerts", "Overdrawn", { account: out.key }, { count: state.count });
    }
  },
};
