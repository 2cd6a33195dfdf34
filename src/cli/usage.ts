import type { Totals } from "../runs/spending.ts";
import { usageReport } from "../runs/usage-report.ts";
import type { Cli } from "./context.ts";
import { filterOf } from "./filter.ts";
import { table } from "./table.ts";
import { show } from "./text.ts";

const HEADINGS = ["runs", "calls", "input tokens", "cached", "output tokens", "USD"];

function figuresOf(totals: Totals): string[] {
  const { runs, model_calls, input_tokens, cache_read_tokens, output_tokens, cost_usd } = totals;
  return [...[runs, model_calls, input_tokens, cache_read_tokens, output_tokens].map(String), cost_usd.toFixed(4)];
}

export async function printUsage(cli: Cli): Promise<number> {
  const { by = ["agent"] } = cli.config.invocation;
  const { budgets: _budgets, ...report } = await usageReport(
    cli.store.ledger,
    { ...filterOf(cli), by },
    [],
    cli.clock.now(),
  );
  const { rows, total, truncated, by: keys } = report;
  return show(cli, report, () => [
    ...table(
      [...keys, ...HEADINGS],
      [
        ...rows.map((row) => [...keys.map((key) => row[key] ?? ""), ...figuresOf(row)]),
        [...keys.map((_, at) => (at === 0 ? "total" : "")), ...figuresOf(total)],
      ],
      HEADINGS,
    ),
    ...(truncated ? [`Only the first ${rows.length} rows are shown; narrow them with --since.`] : []),
    ...(total.unpriced_calls ? [`USD leaves out ${total.unpriced_calls} call(s) to models with no known price.`] : []),
  ]);
}
