import assert from "node:assert/strict";

import { BALANCES, HOSTILE, scenario } from "./harness.mjs";

const TOTAL = `export default {
  from: { results: ["balances"] },
  key: "single",
  init: () => ({ cents: 0 }),
  fold(total, { data }) { total.cents += data.cents; },
};`;

scenario(
  "a new user is led to a first event and a live projection",
  async ({ user, page, api }) => {
    await user.open();
    await user.button("Append an event").click();
    await user.button("Append").click();
    await user.sees("The log has 1 event.");
    await user.link("Write a projection").click();
    await user.button("Preview changes").click();
    await user.sees("1 key would change");
    await user.button("Deploy balances").click();
    await user.hasRows([["account-1", "2500", "1"]]);
    await api.append(["account-1", "Debit", { amount_cents: 400 }]);
    await user.hasRows([["account-1", "2100", "2"]]);
    assert.equal(await page.title(), "balances · foldhost");
  },
);

scenario("the overview shows status, charts and the flow", async ({ user, page, api }) => {
  await api.append(["account-1", "Credit", { cents: 5000 }], ["account-2", "Debit", { cents: -5 }]);
  await api.deploy("balances", BALANCES);
  await api.deploy("total", TOTAL);
  await api.deploy(
    "watch",
    `export default { from: { streams: ["large", ${JSON.stringify(HOSTILE)}] }, fold() {} };`,
  );
  await user.open();
  const projections = user.region("Projections");
  const row = (name, status, keys, lag) => [name, status, "1", keys, "3", lag];
  await user.hasRows(
    [
      row("balances", "running", "2", "0"),
      row("total", "running", "1", "0"),
      row("watch", "running", "1", "0"),
    ],
    projections,
  );

  // Each edge, by the boxes at its ends.
  const edges = () =>
    user.region("Flow").evaluate((flow) => {
      const boxes = [...flow.querySelectorAll(".box")];
      const paths = [...flow.querySelectorAll(".flow > div > svg path")];
      const end = (path, share) =>
        path.getPointAtLength(share * path.getTotalLength()).matrixTransform(path.getScreenCTM());
      const isNear = (a, b) => Math.hypot(a.x - b.x, a.y - b.y) < 3;
      const boxAt = (point, side) =>
        boxes.find((box) => {
          const area = box.getBoundingClientRect();
          return isNear(point, { x: area[side], y: area.top + area.height / 2 });
        })?.title;
      const reach = (point) =>
        boxAt(point, "left") ??
        reach(
          end(
            paths.find((it) => isNear(end(it, 0), point)),
            1,
          ),
        );
      return paths
        .filter((it) => boxAt(end(it, 0), "right"))
        .map((it) => `${boxAt(end(it, 0), "right")} > ${reach(end(it, 1))}`)
        .sort();
    });
  await user.finds(edges, [
    `${HOSTILE}: stream > watch: 1 key`,
    "account: category > balances: 2 keys",
    "balances: 2 keys > alerts: emits Overdrawn",
    "balances: 2 keys > large: links",
    "balances: 2 keys > total: 1 key",
    "large: links > watch: 1 key",
  ]);

  const link = user.link("total", projections);
  await link.focus();
  await api.send("POST", "projections/total/pause");
  await api.append(...Array(30).fill(["account-1", "Credit", { cents: 1 }]));
  await page.getByRole("img", { name: "Greatest lag: at most 30 in two minutes" }).waitFor();
  await page.getByRole("img", { name: /Events a second: at most (?!0 )/ }).waitFor();
  await user.sees("2 running, 1 paused");
  // The row has changed under the keyboard's focus.
  await page.keyboard.press("Enter");
  await user.button("Resume").click();
  await user.hasRows([["all", "5025"]]);

  await user.link("all").click();
  await user.reads(user.region("Results that make it now").getByRole("link"), [
    "account-1",
    "account-2",
  ]);
  await page.getByRole("slider").press("Home");
  await user.sees('"cents": 5000', user.region("State"));
});

scenario(
  "every view fits a narrow screen, in the dark",
  async ({ user, page, api }) => {
    const stream = `account-${"long".repeat(100)}`;
    await api.deploy("balances", BALANCES);
    await api.append(
      [stream, stream, { owner: stream, cents: 1, say: stream }],
      [stream, "T", { fail: stream }],
    );
    await user.open();
    const views = {
      "": "has faulted",
      "projections/balances": "as of position 1",
      "projections/balances/details": "Upkeep",
      [`projections/balances/key?key=${stream}`]: '"cents": 1',
      streams: "Last revision",
      [`events?stream=${stream}&from=0`]: "Position",
      "deploy?name=balances": "Overdrawn",
      usage: "Quotas",
      tenants: "Peak memory",
    };
    for (const [place, text] of Object.entries(views)) {
      await user.go(place);
      await user.sees(text, page.getByRole("main"));
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, place);
    }

    const isDark = () =>
      page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128);
    assert.ok(await isDark());
    await user.button("Menu").click();
    await user.button("Switch theme").click();
    await page.reload();
    await user.button("Menu").waitFor();
    assert.ok(!(await isDark()));
  },
  { viewport: { width: 360, height: 700 }, colorScheme: "dark" },
);
