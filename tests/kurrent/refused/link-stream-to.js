// refused: linkStreamTo is not supported
fromAll().when({
  NeverSeen(s, e) {
    linkStreamTo("streams", e.streamId);
  },
});
