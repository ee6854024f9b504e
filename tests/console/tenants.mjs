import assert from "node:assert/strict";

import { Client } from "./client.mjs";
import { scenario } from "./harness.mjs";

scenario("an admin manages a tenant, its quota and its tokens", async ({ user, page, api }) => {
  await user.open("tenants");
  await user.button("New tenant").click();
  await page.getByLabel("Name").fill("Not a name");
  await user.button("Create").click();
  await user.dialog.getByRole("alert").waitFor();
  await page.getByLabel("Name").fill("acme");
  await user.button("Create").click();
  await user.link("acme").waitFor();

  await user.button("New token").click();
  await user.dialog.getByRole("textbox", { name: "Tenant" }).fill("acme");
  await user.dialog.getByRole("checkbox", { name: /^write/ }).check();
  await user.button("Create").click();
  const acme = new Client(api.url, await user.dialog.locator("code").textContent(), "acme");
  await user.button("Done").click();
  await acme.append(["a", "T", 1], ["a", "T", 2]);
  await page.reload();
  const rowIn = (region) => user.region(region).getByRole("row").filter({ hasText: "acme" });
  await user.reads(rowIn("Tenants").getByRole("cell").nth(1), ["2"]);
  await user.sees("read, write", rowIn("Tokens"));

  await user.link("Limits", rowIn("Tenants")).click();
  await user.sees("Totals since acme was created.");
  await user.button("Change", page.getByRole("row", { name: "storage_bytes" })).click();
  await page.getByLabel("storage_bytes").fill(`${2 ** 30}`);
  await user.button("Save").click();
  await user.sees("of 1 GiB");
  assert.equal((await acme.get("limits")).storage_bytes, 2 ** 30);

  await user.go("tenants");
  await user.button("Revoke", rowIn("Tokens")).click();
  await user.button("Revoke", user.dialog).click();
  await rowIn("Tokens").waitFor({ state: "detached" });
  await assert.rejects(acme.get("info"), /401/);

  await user.button("Remove", rowIn("Tenants")).click();
  await page.getByLabel("Type its name").fill("acne");
  await user.button("Remove for good").click();
  await user.sees("That is not the tenant’s name.");
  await page.getByLabel("Type its name").fill("acme");
  await user.button("Remove for good").click();
  await rowIn("Tenants").waitFor({ state: "detached" });
  await assert.rejects(api.get("/v1/tenants/acme/info"), /404/);
});
