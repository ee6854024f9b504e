import assert from "node:assert/strict";

import { BALANCES, scenario, signInLink } from "./harness.mjs";

const navigation = (page) => page.getByRole("navigation", { name: "Main" }).getByRole("link");

scenario("a link signs in once, until the user signs out", async ({ user, page, api }) => {
  const link = signInLink(api.tenant);
  await page.goto(link);
  await user.sees("Get started");
  assert.equal(page.url(), `${api.url}/#/${api.tenant}/`);
  await page.reload();
  await user.sees("Get started");

  const token = await page.evaluate(() => globalThis.localStorage.getItem("foldhost.token"));
  const status = async () =>
    (await fetch(`${api.url}/v1/whoami`, { headers: { authorization: `Bearer ${token}` } })).status;
  assert.equal(await status(), 200);
  await user.button("Sign out").click();
  await page.getByLabel("Token").waitFor();
  assert.equal(await status(), 401);

  await page.goto(link);
  await user.sees("This link has been used");
  await page.goto(signInLink(api.tenant));
  await user.sees("Get started");
});

scenario("a reader gets no control that it may not use", async ({ user, page, api }) => {
  await api.deploy("balances", BALANCES);
  await api.append(["account-1", "Credit", { fail: "no good" }]);
  const { token, id } = await api.newToken("read");

  await page.goto(`${api.url}/#/default/`);
  await page.getByLabel("Token").fill("wrong");
  await user.button("Sign in").click();
  await user.sees("this token is unknown");
  await page.getByLabel("Token").fill(token);
  await user.button("Sign in").click();
  await user.reads(navigation(page), ["Overview", "Streams", "Events", "Usage", "balances"]);
  assert.equal(page.url(), `${api.url}/#/${api.tenant}/`);
  assert.equal(await page.evaluate(() => globalThis.localStorage.length), 0);

  await user.link("Inspect").click();
  await user.sees("That needs a token with the scope “deploy”.");
  assert.equal(await page.getByRole("button", { name: /Skip event|Pause|Roll back/ }).count(), 0);
  await user.go("usage");
  await user.sees("storage_bytes");
  assert.equal(await user.button("Change").count(), 0);
  await user.go("tenants");
  await user.sees("This page needs the scope “admin”");

  await api.send("DELETE", `/v1/tokens/${id}`);
  await user.sees("Your session has ended");
});

scenario("a token that cannot read can still append and deploy", async ({ user, page, api }) => {
  await user.signIn((await api.newToken("write", "deploy")).token);
  await user.sees("This page needs the scope “read”");
  await user.reads(navigation(page), ["Deploy"]);
  await user.button("Append an event").click();
  await page.getByLabel("Stream").fill("other");
  await page.getByLabel("Type").fill("T");
  await user.button("Append").click();
  await user.sees("Appended at position 1.");
  await user.link("Deploy a projection").click();
  await page.getByLabel("Name").fill("balances");
  await user.button("Preview changes").click();
  await user.button("Deploy balances").click();
  await user.sees("Version 1 of balances is live");
});

scenario(
  "the console says when the server is away, and carries on after",
  async ({ user, page, api }) => {
    await api.append(["a", "T", 1]);
    await user.open("streams");
    await user.hasRows([["a"]]);
    await page.context().setOffline(true);
    await user.sees("The server cannot be reached");
    await user.hasRows([["a"]]);
    await api.append(["b", "T", 1]);
    await page.context().setOffline(false);
    await user.hasRows([["a"], ["b"]]);
    await page.getByText("The server cannot be reached").waitFor({ state: "detached" });
  },
);

scenario("the page's policy stops markup and outside requests", async ({ user, page, wrongs }) => {
  await user.open();
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b>x</b>")),
    /TrustedHTML/,
  );
  await assert.rejects(page.evaluate(() => fetch("data:,")));
  await user.finds(
    () => wrongs.map((wrong) => wrong.split(" ")[0]),
    ["require-trusted-types-for", "connect-src"],
  );
  wrongs.length = 0;
});
