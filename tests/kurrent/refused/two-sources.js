// refused: a second source
fromStream("account-1").when({ Opened() {} });
fromStream("account-2").when({ Closed() {} });
