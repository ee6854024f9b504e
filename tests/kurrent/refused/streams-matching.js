// refused: fromStreamsMatching is not supported
fromStreamsMatching((name) => name.startsWith("order")).when({ $any() {} });
