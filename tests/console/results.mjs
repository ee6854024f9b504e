import assert from "node:assert/strict";

import { BALANCES, HOSTILE, scenario } from "./harness.mjs";

const numbers = (first, last) => Array.from({ length: last - first + 1 }, (_, at) => first + at);

scenario("results are paged, searched, filtered and sorted", async ({ user, page, api }) => {
  const account = (number) => `account-${number}`;
  const accounts = (all) => all.map((number) => [account(number)]);
  const owner = (number) => (number % 20 === 0 ? "Round Ltd" : "Other");
  await api.append(
    ...numbers(100, 159).map((it) => [
      account(it),
      "Credit",
      { owner: owner(it), cents: 200 - it },
    ]),
  );
  await api.deploy("balances", BALANCES);
  await user.open("projections/balances");
  await user.hasRows(accounts(numbers(100, 149)));
  await user.button("Next").click();
  await user.hasRows(accounts(numbers(150, 159)));

  await page.keyboard.press("/");
  await page.keyboard.type("round");
  await user.hasRows(accounts([100, 120, 140]));
  await page.getByLabel("Filter").fill("cents<100");
  await page.keyboard.press("Enter");
  await user.hasRows(accounts([120, 140]));
  await user.button("cents").click();
  await user.hasRows(accounts([140, 120]));
  await page.reload();
  await user.hasRows(accounts([140, 120]));

  await page.getByLabel("Filter").fill("nonsense");
  await page.keyboard.press("Enter");
  await user.sees("is no filter");
  await user.button("Remove nonsense").click();
  await page.getByLabel("Key starts with").fill("account-12");
  await user.hasRows([["account-120", "Round Ltd", "80"]]);
  await page.getByLabel("Key starts with").fill("x");
  await user.sees("No result matches");
});

scenario("a key is live, and a slider goes through its history", async ({ user, page, api }) => {
  const credit = ["account-1", "Credit", { cents: 1 }];
  await api.append(
    ...numbers(1, 60).flatMap(() => [credit, ["account-2", "Credit", { cents: 7 }]]),
  );
  await api.deploy("balances", BALANCES);
  await user.open("projections/balances");
  await user.link("account-1").click();
  const [state, slider] = [user.region("State"), page.getByRole("slider")];
  const inputs = user.region("Events that made it").getByRole("listitem");
  const changes = (from, to) =>
    user.reads(state.locator("del, ins"), [`  "cents": ${from}`, `  "cents": ${to}`]);
  await user.sees('"cents": 60', state);
  await api.append(["account-1", "Bonus", { cents: 40 }]);
  await user.sees('"cents": 100', state);
  await user.sees("Bonus", inputs.first());

  await slider.press("ArrowLeft");
  await changes(60, 100);
  await slider.press("ArrowLeft");
  await changes(59, 60);
  await user.sees("As of position 119");
  await page.reload();
  await changes(59, 60);

  await slider.press("Home");
  await changes(11, 12);
  await user.finds(() => inputs.count(), 61);
  await slider.press("Home");
  await user.reads(state.locator("ins"), ["{", '  "owner": "",', '  "cents": 1', "}"]);
  await inputs.nth(58).getByRole("button").click();
  await changes(2, 3);

  await api.append(credit);
  await user.button("Back to live").click();
  await user.sees('"cents": 101', state);
  await api.send("DELETE", "streams/account-1");
  await user.sees("No state", state);
  await user.sees("No inputs");
});

scenario("a delete changes the history that is being shown", async ({ user, page, api }) => {
  await api.append(...[1, 20, 300].map((cents) => ["account-1", "Credit", { cents }]));
  await api.deploy("balances", BALANCES);
  await user.open("projections/balances/key?key=account-1&at=2");
  const inputs = user.region("Events that made it").getByRole("listitem");
  await user.reads(page.locator("ins"), ['  "cents": 21']);
  await api.send("DELETE", "streams/account-1?revision=0");
  await user.reads(page.locator("ins"), ["{", '  "owner": "",', '  "cents": 20', "}"]);
  await user.finds(() => inputs.count(), 2);
});

scenario("keys and states stay text, and keep every digit", async ({ user, page, api }) => {
  const keys = ["..", HOSTILE];
  await api.append(...keys.map((key) => ["s", "T", key]));
  const script = `export default {
    key: (event) => event.data,
    fold: (_, { data }) => (console.log(data), { [${JSON.stringify(HOSTILE)}]: data, big: 2n ** 63n - 1n }),
  };`;
  await api.deploy("odd", script);
  await user.open("projections/odd");
  for (const key of keys) {
    await user.hasRows(keys.map((it) => [it, it, "9223372036854775807"]));
    await user.reads(page.locator("th"), ["Key", HOSTILE, "big"]);
    await user.link(key).click();
    await user.reads(page.locator("h1"), [key]);
    const lines = [
      "{",
      `  ${JSON.stringify(HOSTILE)}: ${JSON.stringify(key)},`,
      '  "big": 9223372036854775807',
      "}",
    ];
    await user.reads(user.region("State").locator(".line"), lines);
    await page.getByRole("listitem").getByRole("button").click();
    await user.reads(user.region("State").locator("ins"), lines);
    await page.goBack();
  }
  await user.link("Details").click();
  await user.sees(HOSTILE, user.region("Log"));
});

scenario("a projection is verified, rebuilt and removed", async ({ user, page, api }) => {
  await api.append(["a", "T", 1]);
  await api.deploy("ones", "export default { fold: () => 1 };");
  await user.open("projections/ones/details");
  await user.sees("Every event", user.region("Definition"));
  await user.button("Verify").click();
  await user.sees("ones is sound: 1 key came out the same.");
  await user.button("Rebuild").click();
  await user.sees("ones has been rebuilt.");
  await user.button("Remove").click();
  await page.keyboard.press("Escape");
  assert.equal((await api.get("projections")).projections.length, 1);
  await user.button("Remove").click();
  await user.button("Remove", user.dialog).click();
  await user.sees("Get started");
  await page.goBack();
  await user.sees("There is no projection “ones”");
});

scenario("a change deep in a long state is brought into sight", async ({ user, api }) => {
  await api.append(["a", "T", numbers(1, 1000)], ["a", "T", numbers(1, 1000).with(899, 0)]);
  await api.deploy("last", "export default { fold: (_, { data }) => data };");
  await user.open("projections/last/key?key=a&at=2");
  const state = user.region("State");
  await user.reads(state.locator("del, ins"), ["  900,", "  0,"]);
  await user.reads(state.locator(".folded"), ["894 unchanged lines…", "95 unchanged lines…"]);
  await user.button("95 unchanged lines…").click();
  await user.sees("950,", state);
});
