// refused: $deleted is not supported
fromAll()
  .foreachStream()
  .when({
    $deleted(s) {
      s.gone = true;
    },
  });
