// A named handler after $any turns it off.
fromCategory("account").when({
  $init: () => ({ opened: 0, others: 0 }),
  $any(s) {
    s.others++;
  },
  Opened(s) {
    s.opened++;
  },
});
