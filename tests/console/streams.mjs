import assert from "node:assert/strict";

import { BALANCES, HOSTILE, scenario } from "./harness.mjs";

scenario("a stream is followed, held and paged", async ({ user, page, api }) => {
  const newestFirst = (last, length) => Array.from({ length }, (_, at) => [`${last - at}`]);
  await api.append(...Array(52).fill(["cart-1", "Add", {}]), ["order-1", "Placed", {}]);
  await user.open("streams");
  await user.hasRows([
    ["cart-1", "cart", "52", "51"],
    ["order-1", "order", "1", "0"],
  ]);
  await page.getByLabel("Name starts with").fill("ca");
  await user.hasRows([["cart-1"]]);
  await user.link("cart-1").click();
  await user.hasRows(newestFirst(51, 50));
  await api.append(["cart-1", "Remove", {}]);
  await user.hasRows(newestFirst(52, 50));

  await user.button("Hold").click();
  await api.append(["cart-1", "Remove", {}]);
  for (let beat = 0; beat < 2; beat++) await page.waitForResponse(/\/info$/);
  await user.hasRows(newestFirst(52, 50));
  await user.button("Older").click();
  await user.hasRows(newestFirst(2, 3));
  await user.button("Follow").click();
  await user.hasRows(newestFirst(53, 50));

  await user.go("events");
  await page.getByLabel("Type").fill("Remove");
  await user.hasRows([
    ["55", "cart-1#53"],
    ["54", "cart-1#52"],
  ]);
  await page.getByLabel("Type").fill("");
  await page.getByLabel("Category").fill("order");
  await user.hasRows([["53", "order-1#0", "Placed"]]);
});

scenario("links are shown as links, and lead to their events", async ({ user, page, api }) => {
  await api.append(
    ["account-1", "Credit", { cents: 1 }],
    ["account-1", "Credit", { cents: 2000 }],
    ["picks", "$>", "1@account-1"],
    ["picks", "$link", { stream: "account-1", sequence: 0 }],
    ["picks", "$>", "5@nowhere"],
  );
  await api.deploy("balances", BALANCES);
  await user.open("events?stream=picks");
  const targets = page.locator(".link-to .place");
  await user.reads(targets, ["account-1#0", "account-1#1"]);
  await page.getByLabel("Links as stored").check();
  await user.hasRows([
    ["2", "$>"],
    ["1", "$link"],
    ["0", "$>"],
  ]);
  await user.reads(targets, ["nowhere#5", "account-1#0", "account-1#1"]);

  await user.go("events?stream=large");
  await user.reads(targets, ["account-1#1"]);
  await api.append(["account-2", "Credit", { cents: 3000 }]);
  await user.reads(targets, ["account-2#0", "account-1#1"]);
  await user.link("account-1").click();
  await user.reads(page.locator(".opened .line"), ["{", '  "cents": 2000', "}"]);
});

scenario("an event is stored and shown exactly as it was typed", async ({ user, page, api }) => {
  const members = [
    '"2":18446744073709551615',
    '"1":0.10000000000000000001',
    '"e":1.50E+3',
    `"html":${JSON.stringify(HOSTILE)}`,
  ];
  const data = `{${members}}`;
  await user.open("streams");
  await user.sees("No streams yet");
  for (const stream of [HOSTILE, ".."]) {
    await user.go("streams");
    await user.button("Append an event").click();
    await page.getByLabel("Stream").fill(stream);
    await page.getByLabel("Type").fill(HOSTILE);
    await page.getByLabel("Data").fill('1},{"type":"Smuggled","data":2');
    await user.button("Append").click();
    await user.sees("The data is not JSON", user.dialog);
    await page.getByLabel("Data").fill(data);
    await user.button("Append").click();
    await user.link(stream).first().click();
    await user.reads(page.locator("h1"), [stream]);
    await user.hasRows([["0", HOSTILE]]);
    await user.button("0").press("Enter");
    const lines = members.map((member, at) => `  ${member.replace(":", ": ")}${at < 3 ? "," : ""}`);
    await user.reads(page.locator(".opened .line"), ["{", ...lines, "}"]);
  }
  assert.equal((await api.text("GET", "events")).split(`"data":${data}`).length - 1, 2);
});

scenario("a long value is shown a part at a time", async ({ user, page, api }) => {
  await api.append(["a", "T", Array.from({ length: 500 }, (_, at) => at)]);
  await user.open("events?stream=a&from=0");
  await user.button("102 more lines…").click();
  await page.waitForResponse(/\/info$/);
  await page.waitForResponse(/\/info$/);
  assert.equal(await page.locator(".line").count(), 502);
});
