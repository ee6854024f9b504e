// refused: stream $streams is not supported
fromStream("$streams").when({ $any() {} });
