// refused: whenAny is not supported
fromAll().whenAny(function () {});
