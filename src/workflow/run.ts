/** The two ways into a workflow: as the runner of a run, and as the tool `workflow.run`. */
import type { LoadedAgent } from "../agents/loaded-agent.ts";
import { asText } from "../expressions/values.ts";
import { openScope } from "../loop/runner.ts";
import type { AgentScope, WrittenWorkflow } from "../loop/scope.ts";
import { type ToolResult, toolError, toolText } from "../model/message.ts";
import type { Attempt } from "../runs/attempt.ts";
import { done, type Outcome, type Pause, type Stop } from "../runs/outcome.ts";
import { ROOT_AGENT } from "../runs/run.ts";
import { checkSchema } from "../runs/schema-check.ts";
import { Fault } from "../util/fault.ts";
import type { Json } from "../util/json.ts";
import { isoTime } from "../util/text.ts";
import { hostOf, outcomeOf, type Surroundings } from "./attempt-host.ts";
import type { Result } from "./context.ts";
import { readWorkflow } from "./format.ts";
import { History } from "./history.ts";
import { inputOf } from "./input.ts";
import { LiveWaits } from "./live-waits.ts";
import { type Problem, showKeys } from "./problems.ts";
import { hasBegunFinally, Runner } from "./runner.ts";
import type { Caller } from "./step-calls.ts";
import { allSteps, type Workflow } from "./steps.ts";
import { outline } from "./template.ts";
import { checkWritten } from "./written.ts";

/** A process that stays up sleeps only through a timer that is too short to be worth a suspension. */
const LONGEST_SLEEP_IN_SERVICE_MS = 1000;

const shown = (problems: readonly Problem[]): string[] =>
  problems.map(({ at, message }) => `${showKeys(at)}: ${message}`);

function historyOf({ earlierSteps }: Attempt, prefix: string): History {
  const history = new History();
  for (const entry of earlierSteps) {
    if (entry.type === "step_started" || entry.type === "step_tried" || entry.type === "step_ended") {
      if (entry.path.startsWith(prefix)) history.apply(entry);
    } else if (entry.type === "ended" || (entry.type === "requeued" && entry.retry_in_ms)) {
      if (entry.type === "ended") history.restartClocks();
      if (!hasBegunFinally(history, prefix)) history.reopen();
    }
  }
  return history;
}

const runFields = ({ run }: Attempt) => ({ id: run.id, started_at: isoTime(run.startedAt ?? run.createdAt) });

/** Walks the steps again after each wait that is settled while the attempt lasts. */
async function untilStopped(attempt: Attempt, waits: LiveWaits, walk: () => Promise<Result>): Promise<Result> {
  const { control, runtime } = attempt;
  for (;;) {
    const result = await walk();
    if (result.type !== "waiting") return result;
    if (result.waitIds.some((id) => waits.isSettled(id))) continue;
    const longestMs = Math.min(control.timeLeftMs(), runtime.health ? LONGEST_SLEEP_IN_SERVICE_MS : Number.MAX_VALUE);
    if (waits.sleepMs(result.waitIds) >= longestMs || control.stopping.aborted) return waits.suspension(result.waitIds);
    await waits.next(control.stopping);
  }
}

function signalsOf(workflow: Workflow): string[] {
  const waits = allSteps(workflow).flatMap((step) => (step.kind === "wait" ? step.wait : []));
  return [...new Set(waits.flatMap((wait) => (typeof wait === "number" ? [] : outline(wait.signal, "*"))))];
}

/** The run's own copy, which its first attempt takes from the agent. */
function workflowOf(attempt: Attempt, { config }: LoadedAgent): Workflow {
  const stored = attempt.earlierSteps.find((entry) => entry.type === "workflow")?.document;
  const document: Json = stored ?? config.workflow?.document ?? null;
  const problems: Problem[] = [];
  const workflow = (stored === undefined && config.workflow?.loaded?.workflow) || readWorkflow(document, problems);
  if (problems.length > 0)
    throw new Fault("invalid", `the run's workflow cannot be read: ${shown(problems).join("; ")}`);
  if (stored !== undefined) return workflow;
  if (attempt.run.task.instruction !== undefined || attempt.state.agents[ROOT_AGENT].opened > 0) {
    throw new Fault("invalid", "the run was made for an instruction, and this agent has a workflow");
  }
  attempt.record(ROOT_AGENT, "workflow", {
    has_finally: workflow.finally !== undefined,
    signals: signalsOf(workflow),
    document,
  });
  return workflow;
}

async function outcomeOfValue(value: Json, { runtime }: Attempt, { config }: LoadedAgent): Promise<Outcome> {
  if (!config.outputSchema) return { status: "completed", result: asText(value) };
  const checked = await checkSchema(runtime.processes, JSON.stringify(value), config.outputSchema);
  if ("value" in checked) return { status: "completed", result: JSON.stringify(checked.value) };
  return {
    status: "failed",
    reason: "output_schema",
    detail: `the output does not fit the schema: ${checked.problem}`,
  };
}

export async function runWorkflow(surroundings: Surroundings, attempt: Attempt, agent: LoadedAgent): Promise<Stop> {
  const { control } = attempt;
  async function connect(): Promise<Caller | undefined> {
    const scope = await openScope(attempt, agent);
    return scope && { scope, tools: scope.catalog };
  }
  let caller = await connect();
  const workflow = workflowOf(attempt, agent);
  const input = await inputOf(attempt, workflow.input);
  if ("problem" in input) return done({ status: "failed", reason: "input", detail: input.problem });

  using waits = new LiveWaits(attempt, surroundings.store);
  using host = hostOf(attempt, agent, {
    ...surroundings,
    waits,
    caller,
    prefix: "",
    spanId: attempt.span.span_id,
    async beginFinally() {
      if (!control.isFinal) control.beginFinally();
      caller ??= await connect();
      return caller;
    },
  });
  const runner = new Runner(host, historyOf(attempt, ""));
  attempt.earlierSteps.length = 0;
  const invocation = { prefix: "", input: input.value, run: runFields(attempt), signal: new AbortController().signal };
  const walk = (): Promise<Result> => runner.run(workflow, invocation);
  let result = await untilStopped(attempt, waits, walk);
  // Nothing could wake a job that has no store, so a timer that it cannot sleep through ends it now.
  const canWake = surroundings.store?.durable || attempt.runtime.health;
  while (
    !canWake &&
    result.type === "waiting" &&
    result.waitIds.every((id) => attempt.waits.get(id)?.kind === "timer")
  ) {
    if (control.stopping.aborted) break;
    control.abort({
      status: "deadline",
      detail: `${result.detail}, after the deadline; raise --deadline, or add --store`,
    });
    result = await untilStopped(attempt, waits, walk);
  }

  const final = control.isFinal && ({ isFinal: true } as const);
  if (result.type === "value") return done({ ...(await outcomeOfValue(result.value, attempt, agent)), ...final });
  if (result.type === "failed") return done({ ...outcomeOf(result.error), ...final });
  return result;
}

export async function runWritten(
  surroundings: Surroundings,
  author: AgentScope,
  { document, call, spanId, tools }: WrittenWorkflow,
): Promise<ToolResult | Pause> {
  const { attempt, definition, agent, signal } = author;
  const prefix = `${agent.path}/${call}/`;
  const history = historyOf(attempt, prefix);
  const problems: Problem[] = [];
  const workflow = readWorkflow(document, problems);
  // One that has begun was checked then, and must not be dropped halfway because a tool has gone since.
  if (history.size === 0) checkWritten(workflow, { author, tools, canAsk: surroundings.canAsk }, problems);
  if (problems.length > 0) return toolError(["Nothing was run.", ...shown(problems.slice(0, 20))].join("\n"));

  using waits = new LiveWaits(attempt, surroundings.store);
  using host = hostOf(attempt, definition, {
    ...surroundings,
    waits,
    prefix,
    spanId,
    caller: { scope: author, tools, author },
  });
  const invocation = { prefix, input: null, run: runFields(attempt), signal };
  const result = await untilStopped(attempt, waits, () => new Runner(host, history).run(workflow, invocation));
  if (result.type === "value") return toolText(asText(result.value));
  if (result.type !== "failed") return result;
  return toolError(`The workflow stopped at ${result.error.path.slice(prefix.length)}: ${result.error.message}`);
}
