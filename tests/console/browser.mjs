// The Chromium on PATH, driven by the Playwright that `npm ci --prefix .ci` installs.

import { execSync } from "node:child_process";
import { createRequire } from "node:module";

const { chromium } = createRequire(new URL("../../.ci/", import.meta.url))("playwright-core");

export function launch() {
  const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
