fromStream("sensor-roof").when({
  Measured(s, e) {
    s.wereOne = s.left !== undefined && s.left === s.right;
    s.millis = new Date(e.created).getTime();
    s.missing = e.body.humidity;
    s.ratio = e.body.celsius / 0;
    s.list = [undefined, NaN];
    s.big = 2n ** 70n;
    s.right = {};
    s.left = s.right;
  },
});
