import type { ToolCall } from "../model/message.ts";
import type { EntryOf } from "../runs/journal.ts";
import { done, INTERRUPTED, mergePauses, type Outcome, type Pause, type Stop } from "../runs/outcome.ts";
import { countOf, digestOf } from "../runs/repeats.ts";
import { callAt, callNames, spentAt } from "../runs/state.ts";
import { type Answer, platformError, unknownOutcome } from "../tools/broker.ts";
import { READ_RESULT } from "../tools/builtin/basics.ts";
import { isSubagentTool, SPAWN } from "../tools/builtin/subagent.ts";
import type { SubagentControl } from "../tools/tool.ts";
import type { Toolset } from "../tools/toolset.ts";
import { canonicalJson } from "../util/json.ts";
import { excerpt } from "../util/text.ts";
import { limiter } from "../util/waiting.ts";
import { type BudgetStatus, budgetStatus } from "./budget.ts";
import { callModel } from "./model-call.ts";
import { loopWarning, retryNotice, SUM_UP, schemaRetryNotice } from "./prompts.ts";
import { resolveCall } from "./resolve-call.ts";
import { keepResult, readResult } from "./results.ts";
import type { AgentScope } from "./scope.ts";

// A refusal's reason is logged by default, so it must not have room for a document.
const MAX_REASON_BYTES = 1000;

interface Tools {
  readonly toolset: Toolset;
  readonly subagents: SubagentControl;
  readonly inTurn: ReturnType<typeof limiter>;
}

/** The turn loop. It decides only from the agent's state, so it goes on the same way from any point in the journal. */
export async function takeTurns(scope: AgentScope, toolset: Toolset, subagents: SubagentControl): Promise<Stop> {
  const { attempt, definition, agent, signal } = scope;
  const { control, runtime } = attempt;
  const { lifecycle } = runtime;
  const { tuning } = definition;
  const tools = { toolset, subagents, inTurn: limiter(tuning.parallel_tool_calls) };
  const outOfBudget = ({ ofProcess, limit }: BudgetStatus): Outcome => {
    if (ofProcess) runtime.budget.ranOut = true;
    return limit;
  };

  for (;;) {
    const { reply } = agent;
    if (reply) {
      const outcome = outcomeOfReply(scope, reply);
      if (outcome) return done(outcome);
      const { message, output } = reply.content;
      if (message.calls.length === 0 && output && "errors" in output) {
        attempt.record(agent.path, "message", { content: schemaRetryNotice(output.errors) });
      } else {
        const pause = await executeToolCalls(scope, tools, message.calls);
        if (pause) return pause;
      }
    }
    if (agent.refusal !== undefined) {
      return done({ status: "refused", detail: excerpt(agent.refusal, MAX_REASON_BYTES) || "no reason given" });
    }
    if (agent.repeats.worst >= tuning.loop_end_at) {
      return done({
        status: "loop_detected",
        detail: `the same call gave the same result ${agent.repeats.worst} times`,
      });
    }
    if (lifecycle.paused) await lifecycle.until(() => !lifecycle.paused, AbortSignal.any([signal, control.stopping]));

    const budget = budgetStatus(scope);
    if (signal.aborted) return INTERRUPTED;
    if (budget.type === "spent") return done(outOfBudget(budget));
    if (control.stopping.aborted) return INTERRUPTED;
    if (agent.lastFailure) attempt.record(agent.path, "message", { content: retryNotice(agent.lastFailure) });
    if (budget.type === "last" && agent.steps > 0 && !agent.summingUp) {
      const { detail, isRunLimit } = outOfBudget(budget);
      attempt.record(agent.path, "message", {
        content: SUM_UP,
        sums_up: budget.limit.status,
        detail,
        is_run_limit: isRunLimit,
      });
    }

    const end = await callModel(scope);
    if (end === "over_budget") return done(outOfBudget(budgetStatus(scope)));
    if (end !== "replied") return end;
  }
}

/** Undefined when the reply asks for calls, or is to be asked for again. */
function outcomeOfReply(
  { agent, definition, limits }: AgentScope,
  { finish, content }: EntryOf<"reply">,
): Outcome | undefined {
  const { message, output } = content;
  if (finish === "refusal") {
    return { status: "refused", detail: `the provider refused: ${excerpt(message.text) || "no reason given"}` };
  }
  if (agent.summingUp) return agent.summingUp;
  if (finish === "length") {
    const orCost = limits.maxCostUsd === undefined ? "" : ", or where --max-cost ran out";
    return { status: "exhausted_tokens", detail: `the reply was cut at the model's output limit${orCost}` };
  }
  if (message.calls.length > 0) return undefined;
  if (!output || "json" in output) return { status: "completed", result: output?.json ?? message.text };
  if (agent.schemaRetries < definition.tuning.schema_repairs) return undefined;
  const detail = `the output does not fit the schema: ${output.errors.join("; ")}`;
  return { status: "failed", reason: "output_schema", detail };
}

/** Makes the calls that have no result yet, side by side. Gives a pause if any is left without one. */
async function executeToolCalls(
  scope: AgentScope,
  tools: Tools,
  calls: readonly ToolCall[],
): Promise<Pause | undefined> {
  const { attempt, agent } = scope;
  const open = callNames(agent).flatMap((name, at) =>
    callAt(attempt.state, agent.path, name).result ? [] : [[name, calls[at] as ToolCall] as const],
  );
  const pauses = open.map(([name, asked]) =>
    executeToolCall(scope, tools, name, asked).catch((error: unknown) => {
      attempt.control.fail(error);
      return INTERRUPTED;
    }),
  );
  return mergePauses(await Promise.all(pauses));
}

async function executeToolCall(
  scope: AgentScope,
  tools: Tools,
  call: string,
  asked: ToolCall,
): Promise<Pause | undefined> {
  const { attempt, agent, broker, signal } = scope;
  const { clock, entropy } = attempt.runtime;
  const { path } = agent;
  const startedAt = clock.monotonic();
  const spanId = entropy.hex(8);
  const resolved = resolveCall(scope, tools.toolset, asked);

  let answer: Answer | Pause;
  if ("problem" in resolved) {
    const { idempotencyKey, isUnsent, approvalId } = callAt(attempt.state, path, call);
    if (idempotencyKey && !isUnsent) answer = unknownOutcome("the run was interrupted during this call");
    else if (approvalId === undefined) answer = platformError(resolved.problem);
    else return giveUpOnApproved(scope, approvalId);
  } else {
    answer = await broker.call({
      ...resolved,
      path,
      call,
      spanId,
      signal,
      subagents: tools.subagents,
      runWorkflow: (document) => scope.runWorkflow?.(scope, { document, call, spanId, tools: tools.toolset.permitted }),
      callersTools: tools.toolset.permitted,
      readResult: (id, offset) => readResult(scope, id, offset),
      // Waiting for a subagent takes no place, so it cannot hold up other calls.
      inTurn: isSubagentTool(resolved.tool.id) ? undefined : tools.inTurn,
    });
  }
  if (answer.type !== "answer") return answer;

  const tool = resolved.tool?.id ?? "unknown";
  const { isError, links, isSkill } = answer.result;
  const whole = attempt.runtime.mask.conceal(answer.result.text);
  const kept = tool === READ_RESULT ? { text: whole } : keepResult(scope, call, whole, isSkill);
  const media = answer.result.media?.map((item) => scope.media.store(item));
  const spelled = "args" in resolved ? canonicalJson(resolved.args) : asked.name + asked.arguments;
  // Spawns have caps of their own.
  const digest =
    tool === SPAWN ? undefined : digestOf(tool + spelled, whole + (media?.map((item) => item.artifact?.id) ?? ""));
  const repeats = digest ? countOf(agent.repeats, agent.steps, digest, spentAt(attempt.state, clock.now())) : 0;
  const isLooping = repeats >= scope.definition.tuning.loop_warn_at;
  if (isLooping) attempt.note(path, "warn", "loop.warned", { call, tool, repeats });
  const text = kept.text + (isLooping ? loopWarning(repeats) : "");
  attempt.record(path, "result", {
    call,
    tool,
    span_id: spanId,
    parent_span_id: scope.spanId,
    dur_ms: Math.round(clock.monotonic() - startedAt),
    is_error: isError,
    outcome_unknown: answer.isUnknown,
    digest,
    effect: answer.effect,
    content: { role: "tool", callId: asked.id, trust: answer.trust, isError, media, links, isSkill, ...kept, text },
  });
  attempt.save();
  return undefined;
}

/** A model that is told "no such tool" would go on, and the run would complete without the call that a person saw. */
function giveUpOnApproved({ attempt, definition }: AgentScope, approvalId: string): Pause {
  const approval = attempt.waits.get(approvalId);
  const tool = approval?.kind === "approval" ? approval.tool : "its tool";
  const isDown = definition.servers.some(({ spec, connected }) => !connected && tool.startsWith(`${spec.name}.`));
  const detail = `a call to ${tool} waited for approval, and ${isDown ? "its server is down" : "the agent no longer has that tool"}`;
  attempt.control.abort({ status: "failed", reason: "mcp", detail, transient: isDown });
  return INTERRUPTED;
}
