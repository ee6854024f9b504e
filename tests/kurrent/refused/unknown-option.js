// refused: option emitEnabled is not supported
options({ emitEnabled: true });
fromAll().when({ $any() {} });
