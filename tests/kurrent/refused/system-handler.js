// refused: a handler for $metadata is not supported
fromAll().when({ $metadata() {} });
