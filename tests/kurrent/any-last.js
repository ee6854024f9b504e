fromCategory("account").when({
  $init: () => ({ opened: 0, others: 0 }),
  Opened(s) {
    s.opened++;
  },
  $any(s) {
    s.others++;
  },
});
