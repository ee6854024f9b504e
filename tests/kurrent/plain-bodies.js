fromStream("notes").when({
  $init: () => ({ notes: [] }),
  Noted(s, e) {
    s.notes.push({ kind: typeof e.body, body: e.body, raw: e.bodyRaw });
  },
});
