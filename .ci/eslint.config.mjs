import js from "@eslint/js";
import typescript from "typescript-eslint";

const globals = (names) => Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));
const kurrent =
  "fromAll fromStream fromStreams fromCategory fromCategories fromStreamsMatching options " +
  "emit linkTo linkStreamTo copyTo log on_event on_any";
const node = "fetch";
const inPages = "DataTransfer File document getComputedStyle";

export default [
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  // An event's data is whatever its writer gave, until the projection declares it.
  { files: ["**/*.d.ts"], rules: { "@typescript-eslint/no-explicit-any": "off" } },
  { files: ["guest-sdk/js/engine/src/*.js"], languageOptions: { sourceType: "script" } },
  {
    files: ["tests/kurrent/**/*.js"],
    languageOptions: { sourceType: "script", globals: globals(kurrent) },
  },
  // tsc checks these names, against the browser's declarations.
  { files: ["host/console/**/*.js"], rules: { "no-undef": "off" } },
  {
    files: ["tests/console/*.mjs"],
    languageOptions: { globals: globals(`${node} ${inPages}`) },
  },
  { files: ["**/*.mjs"], languageOptions: { globals: globals("Buffer console process URL") } },
];
