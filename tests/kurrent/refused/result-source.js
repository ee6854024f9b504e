// refused: from.results
fromStream("$projections-balances-result").when({ Result() {} });
