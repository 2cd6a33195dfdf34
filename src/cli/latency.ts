import { TERMINAL_STATUSES } from "../runs/outcome.ts";
import type { Cli } from "./context.ts";
import { filterOf } from "./filter.ts";
import { table } from "./table.ts";
import { show } from "./text.ts";

const MAX_RUNS = 200;
/** No further run is read once this many events have been. */
const MAX_EVENTS = 50_000;
const PERCENTILES = { p50_ms: 50, p90_ms: 90, p99_ms: 99, max_ms: 100 };

/** By nearest rank, so that each figure is a time that was measured. */
function summaryOf(durations: readonly number[]): Record<string, number | null> {
  const sorted = durations.toSorted((a, b) => a - b);
  const at = (percent: number): number | null => sorted[Math.ceil((percent * sorted.length) / 100) - 1] ?? null;
  const figures = Object.entries(PERCENTILES).map(([name, percent]) => [name, at(percent)]);
  return { count: sorted.length, ...Object.fromEntries(figures) };
}

/** A run's time is that of its attempts, without the waits between them. */
export async function printLatency(cli: Cli): Promise<number> {
  const durations: Record<"runs" | "queue_waits" | "model_calls" | "tool_calls", number[]> = {
    runs: [],
    queue_waits: [],
    model_calls: [],
    tool_calls: [],
  };
  let read = 0;
  for (const { id } of await cli.runs.heads({ ...filterOf(cli), statuses: TERMINAL_STATUSES, limit: MAX_RUNS })) {
    if (read >= MAX_EVENTS) break;
    const run = await cli.runs.get(id);
    const { createdAt, startedAt } = run;
    let workedMs = 0;
    for await (const event of cli.runs.events(run)) {
      read++;
      if (event.event === "model.call.completed") durations.model_calls.push(event.dur_ms);
      else if (event.event === "tool.call.completed") durations.tool_calls.push(event.dur_ms);
      else if (event.event.startsWith("run.") && "dur_ms" in event) workedMs += event.dur_ms;
    }
    durations.runs.push(workedMs);
    if (startedAt !== undefined) durations.queue_waits.push(Math.max(0, startedAt - createdAt));
  }
  const rows = Object.entries(durations).map(([name, each]) => [name, summaryOf(each)] as const);
  const spaced = (name: string): string => name.replace("_", " ");
  const figures = ["count", ...Object.keys(PERCENTILES).map(spaced)];
  const cells = rows.map(([name, summary]) => [spaced(name), ...Object.values(summary).map((ms) => String(ms ?? "-"))]);
  return show(cli, Object.fromEntries(rows), () => table(["", ...figures], cells, figures));
}
