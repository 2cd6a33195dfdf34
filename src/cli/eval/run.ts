import { enforce } from "../../agents/guards.ts";
import type { LoadedAgent } from "../../agents/loaded-agent.ts";
import { DEFAULT_WINDOW } from "../../config/build/endpoints.ts";
import type { AgentConfig } from "../../config/config.ts";
import type { ModelEndpoint } from "../../model/spec.ts";
import { EXIT } from "../../runs/exit-code.ts";
import type { Run } from "../../runs/run.ts";
import { runView } from "../../runs/views.ts";
import { printable } from "../../util/terminal.ts";
import { limiter, unlessAborted } from "../../util/waiting.ts";
import { awaitRun } from "../await-run.ts";
import type { Cli } from "../context.ts";
import { hanging, show } from "../text.ts";
import { failuresOf, type MadeCall, unmatchedChecks } from "./check.ts";
import { type Case, readSuite } from "./suite.ts";

const DEFAULT_SUITE = "evals.yaml";

interface Result {
  readonly name: string;
  readonly failures: readonly string[];
  /** Absent for a case that never began. */
  readonly run?: Run;
  readonly budgetRanOut?: boolean;
}

/** The configured model lends its window and price, so that a replay compacts and costs as its recording did. */
function replayEndpoint(file: string, { endpoints: [live], limits }: AgentConfig): ModelEndpoint {
  const spec = {
    provider: "replay",
    label: `replay:${file}`,
    url: file,
    model: "replay",
    contextWindow: live?.spec.contextWindow ?? DEFAULT_WINDOW,
    params: {},
    silenceTimeoutMs: limits.deadlineMs,
  } as const;
  return { spec, credentials: { headers: {} }, price: live?.price };
}

async function runCase(cli: Cli, agent: LoadedAgent, { name, prompt, input = [], expect }: Case): Promise<Result> {
  const { runs, config } = cli;
  const inputs = input.map((text, index) => ({ label: `input ${index + 1}`, text }));
  const { id } = (
    await runs.submit(agent, { source: "eval", prompt, inputs, traceparent: config.telemetry.traceparent })
  ).run;
  const run = await awaitRun(cli, id);
  // No approval of a test may be left for someone to give.
  if (run.status === "suspended") await runs.cancel(id);
  const calls: MadeCall[] = [];
  for await (const event of runs.events(run)) {
    if (event.event !== "tool.call.started") continue;
    const tool = agent.catalog.tools.find(({ id }) => id === event.tool) ?? { id: event.tool, annotations: {} };
    calls.push({ tool, arguments: event.content });
  }
  return { name, run, failures: failuresOf(run, calls, expect), budgetRanOut: cli.budget.ranOut };
}

function resultText({ name, failures, run }: Result): string {
  const head = failures.length === 0 ? `pass  ${name}` : `FAIL  ${name}${run ? ` (run ${run.id})` : ""}`;
  return `${printable(hanging([head, ...failures].join("\n"), 6))}\n`;
}

/** The cases run side by side, and are reported in the suite's order. */
export async function runEval(cli: Cli): Promise<number> {
  const { config, lifecycle, agents } = cli;
  const suite = await readSuite(config.invocation.operand ?? DEFAULT_SUITE, cli.env, agents.first.hasModel);
  if ("problems" in suite) {
    cli.bus.emit("error", "config.invalid", suite);
    return EXIT.usage;
  }
  // No --agent-name has a slash, so no worker on the same store can claim a case.
  const base = { ...agents.first.config, name: `${agents.first.name}/eval`, notify: [] };
  const live = await agents.load(base, config);
  const agentFor = async ({ replay }: Case): Promise<LoadedAgent> =>
    replay === undefined ? live : agents.load({ ...base, endpoints: [replayEndpoint(replay, base)] }, config);
  await unlessAborted(live.prepare(), lifecycle.draining);
  enforce(unmatchedChecks(suite.cases, live.catalog), (detail) => cli.bus.emit("warn", "config.warn", { detail }));
  await cli.worker.start();
  const inTurn = limiter(config.maxConcurrent);
  const running = suite.cases.map((each) =>
    inTurn<Result>(async () =>
      lifecycle.draining.aborted
        ? { name: each.name, failures: ["not run: the suite was stopped"] }
        : runCase(cli, await agentFor(each), each),
    ),
  );
  // A fault, such as a lost store, stops the other cases too.
  const settled = Promise.all(running.map((result) => result.catch(() => lifecycle.drain("a case could not be run"))));
  const results: Result[] = [];
  try {
    for await (const result of running) {
      results.push(result);
      if (!config.json) await cli.print(resultText(result));
    }
  } finally {
    await settled;
  }
  const failed = results.filter(({ failures }) => failures.length > 0).length;
  const passed = results.length - failed;
  const views = results.map(({ name, failures, run }) => ({
    name,
    passed: failures.length === 0,
    failures,
    run: run ? runView(run) : null,
  }));
  await show(cli, { passed, failed, cases: views }, () => [`${passed} passed, ${failed} failed`]);
  if (failed === 0) return EXIT.ok;
  if (results.some(({ budgetRanOut }) => budgetRanOut)) return config.budgetExitCode ?? EXIT.budget;
  return lifecycle.draining.aborted ? config.cancelExitCode : EXIT.failure;
}
