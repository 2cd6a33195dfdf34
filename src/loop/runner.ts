import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { AgentProcess } from "../process/processes.ts";
import type { Attempt } from "../runs/attempt.ts";
import { INTERRUPTED, isRetryable, type Stop } from "../runs/outcome.ts";
import { ROOT_AGENT } from "../runs/run.ts";
import { Broker } from "../tools/broker.ts";
import { Fault, isFault } from "../util/fault.ts";
import { TokenBucket } from "../util/token-bucket.ts";
import { unlessAborted } from "../util/waiting.ts";
import { runAgent } from "./agent-run.ts";
import { CostCeiling } from "./ceiling.ts";
import { earlierMessages } from "./history.ts";
import { MediaShelf } from "./media.ts";
import { recollect } from "./recollection.ts";
import type { LoopScope, WorkflowRunner } from "./scope.ts";
import { recordCancelled } from "./subagents.ts";

/** A job's agent process, which is up and connected to the model by the time that the servers are. */
function startEarly({ runtime }: Attempt, { endpoints: [first] }: LoadedAgent): AgentProcess {
  const process = runtime.processes.spawnAgent(0);
  if (first?.authorizer && !first.authorizer.signsBody) {
    first.authorizer.authorize({ method: "POST", url: first.spec.url }).then(
      (route) => process.send({ type: "preconnect", route }),
      () => {},
    );
  }
  return process;
}

/** Connects the servers. Undefined if the attempt is stopped first. */
export async function openScope(attempt: Attempt, definition: LoadedAgent): Promise<LoopScope | undefined> {
  const { runtime, run, control } = attempt;
  const { spawn_burst, spawns_per_second } = definition.tuning;
  const catalog = await unlessAborted(definition.prepare(), control.stopping).catch((error: unknown) => {
    if (isFault(error, "invalid")) runtime.health?.misconfigured(error);
    throw error;
  });
  if (!catalog) return undefined;
  runtime.lifecycle.markReady();
  const policy = definition.policyFor(run);
  const limits = definition.limitsFor(run);
  return {
    attempt,
    definition,
    catalog: definition.toolsFor(run, policy),
    broker: new Broker(attempt, policy, limits, catalog),
    limits,
    media: new MediaShelf(attempt),
    ceiling: new CostCeiling(),
    spawns: new TokenBucket(spawn_burst, spawns_per_second),
    subagentSpans: new Map(),
  };
}

/** The runner of an agent that has an instruction: its root agent takes turns until it stops. */
export async function runAgentLoop(
  attempt: Attempt,
  definition: LoadedAgent,
  runWorkflow: WorkflowRunner,
): Promise<Stop> {
  const { runtime, run, control, state } = attempt;
  if (control.stopping.aborted) return INTERRUPTED;
  if (run.task.prompt === undefined && run.task.instruction === undefined) {
    throw new Fault("invalid", "the run was made for a workflow, and this agent has none");
  }
  const opening = openScope(attempt, definition);
  if (runtime.health) runtime.heap.collectWhenQuiet();
  const process = runtime.health ? runtime.processes.shareAgent(definition) : startEarly(attempt, definition);
  try {
    const [scope, earlier] = await Promise.all([opening, earlierMessages(attempt, definition.contextWindow)]);
    if (!scope) return INTERRUPTED;
    const agent = state.agents[ROOT_AGENT];
    const { prompt, instruction = "" } = run.task;
    const kind = prompt === undefined && earlier.length === 0 ? "instruction" : "prompt";
    const tools = scope.broker.policy.offered(scope.catalog);
    const recollection = await recollect(scope, agent, { tools, earlier });
    const stop = await runAgent(
      { ...scope, runWorkflow, agent, process, depth: 0, spanId: attempt.span.span_id, signal: control.signal },
      {
        standingInstruction: prompt === undefined ? undefined : definition.config.instruction,
        goal: { kind, text: prompt ?? instruction, trust: "operator" },
        inputs: run.inputs ?? [],
        recollection,
        earlier,
        outputSchema: definition.config.outputSchema,
        tools,
      },
    );
    // A retry goes on with the subagents too.
    if (stop.type === "done" && !isRetryable(stop.outcome)) recordCancelled(scope, agent.children);
    return stop;
  } finally {
    process.close();
  }
}
