// refused: with other streams is not supported
fromStreams("$et-Opened", "$ce-order").when({ $any() {} });
