// An event that comes through a link keeps its own stream and revision.
fromStream("favourites")
  .partitionBy((e) => e.streamId)
  .when({
    $any(s, e) {
      s[e.sequenceNumber] = e.eventType;
      linkTo("starred", e);
    },
  });
