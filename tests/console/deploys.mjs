import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { BALANCES, HOSTILE, scenario } from "./harness.mjs";

scenario("an edited script is tried, and only then takes over", async ({ user, page, api }) => {
  const odd = `account-${HOSTILE}`;
  await api.append(["account-1", "Credit", { cents: 5 }], [odd, "Credit", { cents: 500 }]);
  await api.deploy("balances", BALANCES);
  await user.open("projections/balances");
  await user.link("Edit script").click();
  const script = page.getByLabel("Script", { exact: true });
  await user.finds(() => script.inputValue(), BALANCES);

  await script.fill("export default {\n  fold( {\n");
  await user.button("Preview changes").click();
  await user.sees(/balances\.js/, page.getByRole("alert"));
  await script.fill(
    BALANCES.replace("data.fail)", "data.cents > 100)").replace("(data.fail)", '("too much")'),
  );
  await script.press("Control+Enter");
  await user.sees("too much", page.getByRole("alert"));
  await user.sees('"cents": 500', page.getByRole("alert"));

  const capped = BALANCES.replace("+= data.cents", "+= Math.min(data.cents, 100)");
  await script.fill(capped);
  await page.reload();
  await user.finds(() => script.inputValue(), capped);
  await user.button("Preview changes").click();
  const preview = user.region("Preview");
  await user.reads(preview.locator("summary .name"), [odd]);
  await user.reads(preview.locator("del, ins"), ['  "cents": 500', '  "cents": 100']);
  assert.equal((await api.get("projections/balances")).version, 1);

  // What has not been tried cannot take over.
  await script.press("End");
  await script.press("Enter");
  assert.equal(await user.button("Take over balances").count(), 0);
  await user.button("Preview changes").click();
  await user.button("Take over balances").click();
  await user.sees("Version 2 of balances is live. 1 key changed.");
  await user.hasRows([
    ["account-1", `""`, "5"],
    [odd, `""`, "100"],
  ]);
});

scenario(
  "a dropped module and a chosen TypeScript file are deployed",
  async ({ user, page, api }) => {
    await api.append(["case-1", "Opened", {}]);
    await user.open("deploy");
    async function drop(name, contents) {
      const dataTransfer = await page.evaluateHandle(
        ([name, base64]) => {
          const transfer = new DataTransfer();
          transfer.items.add(
            new File([Uint8Array.from(globalThis.atob(base64), (it) => it.charCodeAt(0))], name),
          );
          return transfer;
        },
        [name, contents.toString("base64")],
      );
      await page.dispatchEvent("main", "drop", { dataTransfer });
      await user.sees(name);
      await user.button("Preview changes").click();
    }
    await drop("junk.wasm", Buffer.from("junk"));
    await user.sees("That did not work");
    await drop("activity.wasm", readFileSync(process.env.CONSOLE_MODULE));
    await user.button("Deploy activity").click();
    await user.hasRows([["case-1", "1"]]);

    await user.link("New version").click();
    await user.sees("Drop the new module here");
    const choosing = page.waitForEvent("filechooser");
    await user.button("Choose a file").click();
    const buffer = Buffer.from(
      "const events: number = 9;\nexport default { fold: () => ({ events }) };",
    );
    await (await choosing).setFiles({ name: "other.ts", mimeType: "video/mp2t", buffer });
    await user.finds(() => page.getByLabel("Language").inputValue(), "text/typescript");
    await user.button("Preview changes").click();
    await user.button("Take over activity").click();
    await user.hasRows([["case-1", "9"]]);
  },
);
