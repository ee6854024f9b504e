// refused: biState is not supported
options({ biState: true });
fromAll()
  .foreachStream()
  .when({ $any: ([own, shared]) => [own, shared] });
