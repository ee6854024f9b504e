// refused: $includeLinks is not supported
options({ $includeLinks: true });
fromAll().when({ $any() {} });
