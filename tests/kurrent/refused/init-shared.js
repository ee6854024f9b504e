// refused: $initShared is not supported
fromAll()
  .foreachStream()
  .when({ $initShared: () => ({ total: 0 }), $any() {} });
