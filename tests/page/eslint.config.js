import js from "@eslint/js";
import globals from "globals";

const asMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": ["error", ...asMarkup.map((property) => ({ property, message: "Names stay text." }))],
    },
  },
  { files: ["tests/page/*.js"], languageOptions: { globals: globals.node } },
];
