// refused: copyTo is not supported
fromAll().when({
  NeverSeen(s, e) {
    copyTo("copies", e);
  },
});
