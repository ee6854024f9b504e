options({ reorderEvents: true, processingLag: 500 });
fromStreams(["account-2", "order-101", "user-bjorn"]).when({
  $init: () => [],
  $any(timeline, event) {
    timeline.push(event.streamId + " " + event.eventType);
  },
});
