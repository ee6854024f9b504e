/* eslint-disable no-undef -- The script relies on sloppy mode. */
// A constructor, an undeclared loop variable, and linkStreamTo() in a comment.
var Totals = (function () {
  function Totals() {
    this.cents = 0;
  }
  Totals.add = function (totals, items) {
    for (i = 0; i < items.length; i++) totals.cents += items[i].cents * items[i].quantity;
  };
  return Totals;
})();
var note = (state, line) => (state.notes = (state.notes || []).concat(line));
var handlers = {
  $init: function () {
    return new Totals();
  },
};
handlers["Order" + "Placed"] = function (s, e) {
  Totals.add(s, e.body.items);
  note(s, e.streamId);
};
fromAll().when(handlers);
