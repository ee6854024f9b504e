// refused: category sensor-hall is not supported
fromCategory("sensor-hall").when({ $any() {} });
