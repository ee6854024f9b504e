fromStream("sensor-roof").when({
  Measured(s, e) {
    s.wasDate = s.date instanceof Date;
    s.wereOne = s.left !== undefined && s.left === s.right;
    s.date = new Date(e.created);
    s.millis = s.date.getTime();
    s.set = new Set([1]);
    s.missing = e.body.humidity;
    s.ratio = e.body.celsius / 0;
    s.list = [undefined, NaN];
    s.big = 2n ** 70n;
    s.right = {};
    s.left = s.right;
  },
});
