// refused: has no handler for that
fromStream("$et-Opened").when({ Closed() {} });
