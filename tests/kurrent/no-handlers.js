// The state is the last body.
fromCategory("sensor").foreachStream().when({});
