// refused: reading order-100 twice
fromStreams("$ce-order", "order-100").when({ $any() {} });
