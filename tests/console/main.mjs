// One process, so that the tests share one browser. tests/console_works.rs runs it.

import "./texts.mjs";
import "./access.mjs";
import "./overview.mjs";
import "./results.mjs";
import "./streams.mjs";
import "./faults.mjs";
import "./deploys.mjs";
import "./tenants.mjs";
import { runScenarios } from "./harness.mjs";

runScenarios();
