fromStream("account-1").when({
  $init: () => ({ lines: [] }),
  Deposited: (s, e) => ({ lines: [...s.lines, [e.sequenceNumber, e.body.cents]] }),
  Withdrawn: (s, e) => ({ lines: [...s.lines, [e.sequenceNumber, -e.body.cents]] }),
});
