import assert from "node:assert/strict";

import { BALANCES, HOSTILE, scenario } from "./harness.mjs";

scenario(
  "a fault shows its event, state and message, and can be skipped",
  async ({ user, api }) => {
    const stream = `account-${HOSTILE}`;
    await api.deploy("balances", BALANCES);
    await api.append(
      [stream, "Credit", { cents: 70 }],
      [stream, "Broken", { fail: HOSTILE }],
      [stream, "Credit", { cents: 5 }],
      [stream, "Broken", { fail: "once more" }],
    );
    await user.open();
    await user.sees(HOSTILE);
    await user.link("Inspect").click();
    const fault = user.region("Fault");
    await user.sees("Stopped at position 2", fault);
    await user.sees(HOSTILE, fault.locator(".message"));
    await user.sees(`"fail": ${JSON.stringify(HOSTILE)}`, user.region("The event"));
    await user.sees('"cents": 70', user.region("The state before it"));
    assert.ok(await user.button("Roll back").isDisabled());

    await user.button("Skip event").click();
    await user.button("Skip event", user.dialog).click();
    await user.sees("Stopped at position 4", fault);
    await user.sees('"cents": 75', user.region("The state before it"));

    // Someone else moves it on to another fault while the question is open.
    await user.button("Skip event").click();
    await api.append([stream, "Broken", { fail: "unseen" }]);
    await api.send("POST", "projections/balances/skip");
    await user.button("Skip event", user.dialog).click();
    await user.sees("nothing was skipped", user.dialog);
    assert.deepEqual((await api.get("projections/balances")).skipped, [2, 4]);
  },
);

scenario("a faulted version is resumed and rolled back", async ({ user, api }) => {
  await api.deploy("balances", BALANCES.replace("throw new Error(data.fail)", "return"));
  await api.deploy("balances", BALANCES);
  await api.append(
    ["account-1", "Broken", { fail: "no good" }],
    ["account-1", "Credit", { cents: 5 }],
  );
  await user.open("projections/balances");
  const fault = user.region("Fault");
  await user.sees("It had no state yet.", fault);
  await user.button("Pause").click();
  await user.sees("It is also paused", fault);
  await user.button("Resume", fault).click();
  await user.sees("It is not paused", fault);
  await user.button("Roll back").click();
  await user.button("Roll back", user.dialog).click();
  await user.sees("Version 1 · 1 key · up to date");
  await user.hasRows([["account-1", `""`, "5"]]);
  assert.equal(await fault.count(), 0);
});

scenario("a fault at another projection's result shows that result", async ({ user, api }) => {
  await api.deploy("balances", BALANCES);
  await api.deploy(
    "picky",
    'export default { from: { results: ["balances"] }, fold() { throw new Error("never"); } };',
  );
  await api.append(["account-1", "Credit", { cents: 5 }]);
  await user.open("projections/picky");
  await user.sees('"cents": 5', user.region("The result"));
  assert.ok(await user.button("Skip event").isDisabled());
});
