fromCategory("user")
  .partitionBy((e) => e.body.user)
  .when({
    $init: () => ({ failures: 0, locked: false }),
    LoginFailed(s, e) {
      log("failed login", e.body);
      if (++s.failures < 3) return;
      s.locked = true;
      emit("lockout-" + e.partition, "LockedOut", { at: e.created });
    },
    LoggedIn(s) {
      s.failures = 0;
    },
  });
