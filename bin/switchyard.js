#!/usr/bin/env node
require("tsx/cjs");
require("../tools/cli/main");
