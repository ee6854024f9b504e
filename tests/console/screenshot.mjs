// Makes docs/console.png: `node tests/console/screenshot.mjs target/release/foldhost`.
// It takes two minutes, which is what the charts show.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { launch } from "./browser.mjs";
import { Client } from "./client.mjs";
import { PROJECTIONS, events } from "./shop.mjs";

const data = mkdtempSync(join(tmpdir(), "foldhost-"));
const browser = await launch();
const options = ["--data", data, "--json", "serve", "--listen", "127.0.0.1:0"];
const server = spawn(process.argv[2], options, { stdio: ["ignore", "pipe", "ignore"] });
try {
  const started = JSON.parse((await once(createInterface(server.stdout), "line"))[0]);
  const api = new Client(started.url, readFileSync(started.token_file, "utf8").trim(), "default");
  await api.append(...events(20_000));
  for (const [name, script] of Object.entries(PROJECTIONS)) await api.deploy(name, script);

  const page = await browser.newPage({ viewport: { width: 1280, height: 960 } });
  await page.goto(started.console);
  for (let tick = 0; tick < 600; tick++) {
    // So that the chart of lag has something to show.
    if (tick === 330) await api.send("POST", "projections/revenue/pause");
    if (tick === 400) await api.send("POST", "projections/revenue/resume");
    const length = Math.round(90 + 30 * Math.sin(tick / 45) + 12 * Math.sin(tick / 11));
    await Promise.all([api.append(...events(length)), sleep(200)]);
  }
  await page.screenshot({
    path: fileURLToPath(new URL("../../docs/console.png", import.meta.url)),
  });
} finally {
  await browser.close();
  server.kill();
  await once(server, "exit");
  rmSync(data, { recursive: true });
}
