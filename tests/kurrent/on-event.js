fromCategory("user");
on_event("$init", function () {
  return { good: 0, bad: 0 };
});
on_event("LoggedIn", function (s) {
  s.good++;
});
on_any(function (s) {
  s.bad++;
});
