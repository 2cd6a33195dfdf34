import { join } from "node:path";
import { estimateTokens } from "../../../src/util/text.ts";
import { counted, FINAL_ANSWER, HOME, serveMocks, startCommand, timeCommand, timeJob } from "../measure.ts";
import { ECHO } from "../mock-mcp.ts";
import type { Answer } from "../mock-model.ts";
import { peakMiB } from "../procfs.ts";
import { type Contender, figuresOfOneRun, oursOnly, type Sample, type Scenario } from "../scenario.ts";
import { post } from "../served.ts";
import { timeWithCpu, untilListening } from "../service.ts";
import { createStore } from "../stores.ts";

const ITEMS = 1000;
const CONCURRENCY = 32;
const STEPS = {
  tool: { tool: "bench.echo", with: { text: "${{ item }}" } },
  agent: { agent: "Read it.", input: "${{ item }}" },
};
type Step = keyof typeof STEPS;

const itemsOf = (count: number): string[] => Array.from({ length: count }, (_, at) => `item ${at}`);

async function writeWorkflow(step: Step, ...after: object[]): Promise<string> {
  const all = { id: "all", foreach: "input.items", max: 100_000, concurrency: CONCURRENCY, do: [STEPS[step]] };
  const path = join(HOME, "workflow.json");
  await Bun.write(path, JSON.stringify({ steps: [all, ...after], output: "${{ size(all) }} items" }));
  return path;
}

/** One run on a service that has served a short one, from the request to the answer. */
async function timeFanOut(contender: Contender, step: Step): Promise<Sample | undefined> {
  const store = contender.service && (await createStore("PostgreSQL"));
  if (!store) return undefined;
  const calls = { tool: 0, agent: 0 };
  await using mocks = serveMocks({
    tools: [{ ...ECHO, call: ({ text }) => `${text} ${++calls.tool}` }],
    script: () => `answer ${++calls.agent}`,
  });
  const command = contender.service?.({
    ...mocks,
    store: store.address,
    slots: 1,
    workflow: await writeWorkflow(step),
  });
  if (!command) return undefined;
  const started = await startCommand(command);
  try {
    const url = await untilListening(started);
    const run = async (count: number): Promise<void> => {
      calls[step] = 0;
      const answer = await post(`${url}/v1/runs?wait=300`, { step, items: itemsOf(count), concurrency: CONCURRENCY });
      const text = await answer.text();
      if (!text.includes(`${count} items`) || calls[step] !== count)
        throw new Error(`${calls[step]} calls gave ${text}`);
    };
    await run(CONCURRENCY);
    return await timeWithCpu([started.process.pid], () => run(ITEMS));
  } finally {
    started.process.kill();
    await started.process.exited;
  }
}

/** A job on SQLite that does its items and waits for a signal, and then the command that resumes it. */
async function measureSize({ binary }: Contender, count: number) {
  const flags = (await createStore("SQLite"))?.flags ?? [];
  let [calls, peak] = [0, 0];
  const call: typeof ECHO.call = (input) => {
    if (++calls === count) peak = peakMiB(started.process.pid);
    return ECHO.call(input);
  };
  await using mocks = serveMocks({ tools: [{ ...ECHO, call }], script: () => FINAL_ANSWER });
  const input = join(HOME, "items.json");
  await Bun.write(input, JSON.stringify({ items: itemsOf(count) }));
  const workflow = await writeWorkflow("tool", { wait: { signal: "go" }, timeout: "1h" });
  const job = ["--workflow", workflow, "--mcp", `bench=${mocks.mcpUrl}`, "--input", `@${input}`, "--run-id", "r"];
  const started = await startCommand({ argv: [binary, ...job, ...flags] });
  await started.check(8, "r");
  const ms = performance.now() - started.startedAt;
  const resumed = await timeCommand(
    { argv: [binary, "run", "signal", "r", "go", ...flags] },
    { prints: `${count} items` },
  );
  return { each: (ms * 1000) / count, peak, resume: resumed.value };
}

const RECORDS = itemsOf(200);
const recordOf = (name: unknown): string => `${name}: ${"a line of an ordinary ticket. ".repeat(33)}`;

/** All that a scripted model is sent while it has 200 records of 1 KB read, in these turns. */
async function tokensSent(contender: Contender, turns: readonly Answer[], flags: string[] = []): Promise<number> {
  let tokens = 0;
  await timeJob(contender, {
    tools: [{ name: "record", call: ({ text }) => recordOf(text) }],
    toolCalls: RECORDS.length,
    flags,
    script({ step, body }) {
      tokens += estimateTokens(body);
      return turns[step] ?? FINAL_ANSWER;
    },
  });
  return tokens;
}

function plainTurns(perTurn: number): Answer[] {
  const calls = RECORDS.map((text) => ({ tool: "record", input: { text } }));
  return Object.values(Object.groupBy(calls, (_, at) => Math.floor(at / perTurn))).map((turn) => turn ?? []);
}

const WRITTEN = {
  steps: [
    { id: "all", foreach: JSON.stringify(RECORDS), do: [{ tool: "bench_record", with: { text: "${{ item }}" } }] },
  ],
  output: '${{ size(all.filter(r, r.value.contains("refund"))) }}',
};

export default [
  ...(["tool", "agent"] as const).map(
    (step): Scenario => ({
      title: `PostgreSQL: a fan-out of ${counted(ITEMS)} ${step} steps, ${CONCURRENCY} at once`,
      unit: "ms",
      maxRounds: 5,
      sample: (contender) => timeFanOut(contender, step),
    }),
  ),
  ...[ITEMS, 10 * ITEMS].flatMap((count) =>
    figuresOfOneRun(
      (contender) => measureSize(contender, count),
      [
        { figure: "each", title: `SQLite: a job of ${counted(count)} tool steps, for each`, unit: "µs" },
        { figure: "peak", title: `SQLite: a job of ${counted(count)} tool steps, peak RSS`, unit: "MiB" },
        { figure: "resume", title: `SQLite: resuming after ${counted(count)} tool steps`, unit: "ms" },
      ],
    ),
  ),
  ...Object.entries({
    "in calls of its own, 10 in a turn": (contender: Contender) => tokensSent(contender, plainTurns(10)),
    "in calls of its own, all in one turn": (contender: Contender) => tokensSent(contender, plainTurns(RECORDS.length)),
    "through workflow.run": (contender: Contender) =>
      tokensSent(contender, [[{ tool: "workflow_run", input: { workflow: WRITTEN } }]], ["--enable-workflows"]),
  }).map(
    ([how, measure]): Scenario => ({
      title: `Sent to a scripted model that reads ${RECORDS.length} records ${how}`,
      unit: "tokens",
      maxRounds: 1,
      sample: oursOnly(measure),
    }),
  ),
] satisfies Scenario[];
