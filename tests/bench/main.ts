/** `npm run bench -- [--json] [--chart FILE]`. Each figure is measured beside its baseline, in the same run. */
import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { table } from "../../tools/cli/table";
import { chartOf } from "./chart";
import { measure, SETUPS } from "./priorities";

async function main() {
  const { json, chart } = parseArgs({ options: { json: { type: "boolean" }, chart: { type: "string" } } }).values;
  const results = {};
  for (const [name, setup] of Object.entries(SETUPS)) {
    console.error(`Measuring: ${name}`);
    results[name] = await measure(setup);
  }
  if (chart) writeFileSync(chart, chartOf(results));

  const [fifo, pool] = [results["One FIFO subscription"], results["Strict pool"]];
  const rows = [
    {
      name: "flood",
      unit: "ms, high's p99 wait",
      value: pool.highP99Ms,
      baseline: fifo.highP99Ms,
      ratio: fifo.highP99Ms / pool.highP99Ms,
      target: 50,
    },
    {
      name: "pool-throughput",
      unit: "messages/s",
      value: pool.perSecond,
      baseline: fifo.perSecond,
      ratio: pool.perSecond / fifo.perSecond,
      target: 0.9,
    },
  ];
  if (json)
    console.log(JSON.stringify(rows.map(({ name, value, baseline, ratio }) => ({ name, value, baseline, ratio }))));
  else
    console.log(
      table(
        ["", "Strict pool", "FIFO", "Unit", "Times better", "Target"],
        rows.map(({ name, value, baseline, unit, ratio, target }) => [
          name,
          value.toFixed(0),
          baseline.toFixed(0),
          unit,
          ratio.toFixed(2),
          `at least ${target}`,
        ]),
      ),
    );
}

void main();
