// `node --require switchyard/register` runs TypeScript, in a project that does not have tsx itself.
require("tsx/cjs");
