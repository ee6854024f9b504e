fromAll().when({
  $any: function (state, event) {
    state[event.eventType] = (state[event.eventType] || 0) + 1;
  },
});
