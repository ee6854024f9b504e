// Gives each test a tenant and a browser profile of its own, and fails it for any uncaught error,
// breach of the content security policy, outside request or markup made from users' text.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, describe, test } from "node:test";

import { launch } from "./browser.mjs";
import { Client } from "./client.mjs";

const { CONSOLE_URL: url, CONSOLE_TOKEN: admin, CONSOLE_BINARY: binary } = process.env;
/** It only keeps a failure from hanging. */
const PATIENCE_MS = 60_000;

export const HOSTILE = `<img src=x onerror=alert(1)><b id="made">"'&amp;%2F#?/../`;

export const BALANCES = `export default {
  from: { categories: ["account"] },
  index: ["cents"],
  search: ["owner"],
  init: () => ({ owner: "", cents: 0 }),
  fold(account, { data }, out) {
    if (data.fail) throw new Error(data.fail);
    if (data.say) console.log(data.say);
    account.owner = data.owner ?? account.owner;
    account.cents += data.cents;
    if (data.cents >= 1000) out.link("large");
    if (account.cents < 0) out.emit("alerts", "Overdrawn", {});
  },
};`;

const browser = await launch();
after(() => browser.close());
const scenarios = [];
let tenants = 0;

/** A new sign-in link, from the command. */
export const signInLink = (tenant) =>
  /http\S+/.exec(execFileSync(binary, ["console", "--tenant", tenant], { encoding: "utf8" }))[0];

class User {
  constructor(page, api) {
    Object.assign(this, { page, api });
  }

  async signIn(token, place = "") {
    await this.go(place);
    await this.page.getByLabel("Token").fill(token);
    await this.page.keyboard.press("Enter");
    await this.page.getByRole("complementary").waitFor();
  }

  open(place = "") {
    return this.signIn(admin, place);
  }

  go(place) {
    return this.page.goto(`${url}/#/${this.api.tenant}/${place}`);
  }

  region(name) {
    return this.page.getByRole("region", { name, exact: true });
  }

  get dialog() {
    return this.page.getByRole("dialog");
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  link(name, within = this.page.getByRole("main")) {
    return within.getByRole("link", { name, exact: true });
  }

  sees(text, within = this.page) {
    return within.getByText(text).first().waitFor();
  }

  /** Waits until `read` gives what is expected. */
  async finds(read, expected) {
    for (const deadline = Date.now() + PATIENCE_MS; ; await this.page.waitForTimeout(40)) {
      const found = await read();
      try {
        return assert.deepEqual(found, expected);
      } catch (error) {
        if (Date.now() > deadline) throw error;
      }
    }
  }

  /** Waits until the locator's elements have exactly these texts. */
  reads(locator, expected) {
    return this.finds(() => locator.allTextContents(), expected);
  }

  /** Waits until the table's rows start with these cells. */
  hasRows(expected, within = this.page) {
    const cells = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent));
    const read = async () =>
      (await within.locator("tbody tr").evaluateAll(cells)).map((row) =>
        row.slice(0, expected[0]?.length),
      );
    return this.finds(read, expected);
  }
}

/** `options` are those of the browser's context. */
export function scenario(title, steps, options = {}) {
  scenarios.push({ title, steps, options });
}

/** They mostly wait for the page's next look at the server, so several run at once. */
export function runScenarios() {
  describe("in a browser", { concurrency: 3 }, () => scenarios.forEach(register));
}

function register({ title, steps, options }) {
  test(title, async (t) => {
    const api = new Client(url, admin, `tenant-${++tenants}`);
    await api.send("POST", "/v1/tenants", { name: api.tenant });
    const context = await browser.newContext({
      viewport: { width: 1280, height: 900 },
      ...options,
    });
    t.after(() => context.close());
    context.setDefaultTimeout(PATIENCE_MS);

    const wrongs = [];
    context.on("weberror", (error) => wrongs.push(error.error().stack));
    context.on(
      "request",
      (request) => request.url().startsWith(`${url}/`) || wrongs.push(request.url()),
    );
    await context.exposeFunction("tellOfWrong", (wrong) => wrongs.push(wrong));
    await context.addInitScript(() => {
      const { tellOfWrong, MutationObserver } = globalThis;
      document.addEventListener("securitypolicyviolation", (event) =>
        tellOfWrong(`${event.violatedDirective} in ${event.sourceFile}:${event.lineNumber}`),
      );
      const look = () =>
        document.querySelector("#made, img[src=x]") && tellOfWrong("markup was made");
      new MutationObserver(look).observe(document, { childList: true, subtree: true });
    });

    const page = await context.newPage();
    try {
      await steps({ user: new User(page, api), page, api, wrongs });
    } catch (error) {
      t.diagnostic(`${page.url()} showed: ${(await page.innerText("body")).slice(0, 2000)}`);
      wrongs.forEach((wrong) => t.diagnostic(wrong));
      throw error;
    }
    assert.deepEqual(wrongs, []);
  });
}
