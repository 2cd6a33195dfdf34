/** A step's tool call or agent, made through the run's own broker and loop. */
import { runAgent } from "../loop/agent-run.ts";
import { recollect } from "../loop/recollection.ts";
import type { AgentScope, LoopScope } from "../loop/scope.ts";
import { toolError, toolText } from "../model/message.ts";
import type { Entries } from "../runs/journal.ts";
import { INTERRUPTED } from "../runs/outcome.ts";
import { callAt, newAgent } from "../runs/state.ts";
import type { Answer } from "../tools/broker.ts";
import { isNamed } from "../tools/policy.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";
import { isFault, messageOf } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import { shortened } from "../util/text.ts";
import { limiter, withTimeLimit } from "../util/waiting.ts";
import { isStepTool } from "./connected.ts";
import type { AgentAnswer, AgentRequest, StepCall, ToolAnswer, ToolRequest } from "./host.ts";

/** The step's own entry holds the whole value, so the call's needs only enough for a log. */
const RESULT_EXCERPT_BYTES = 256;

const noAgent = async () => toolError("Only an agent can call this.");
const WITHOUT_AGENT: Pick<ToolContext, "subagents" | "readResult"> = {
  subagents: { spawn: noAgent, await: noAgent, cancel: noAgent },
  readResult: noAgent,
};

export interface Caller {
  readonly scope: LoopScope;
  /** All that its steps may reach. */
  readonly tools: readonly Tool[];
  /** The agent that wrote the workflow, if it is not the operator's. */
  readonly author?: AgentScope;
}

export class StepCalls {
  readonly #byName = new Map<string, Tool | undefined>();
  /** By path. Each is stored with the entry that says what the step made of it, so that no crash can part the two. */
  readonly #results = new Map<string, Entries["result"]>();
  #inTurn: ReturnType<typeof limiter> | undefined;

  constructor(
    private readonly caller: Caller,
    private readonly spanIdOf: (path: string) => string,
  ) {}

  isRepeatable(name: string): boolean {
    const { repeatable, annotations } = this.#find(name) ?? {};
    return repeatable === true || annotations?.readOnlyHint === true || annotations?.idempotentHint === true;
  }

  wasSent({ path, call }: StepCall): boolean {
    const { idempotencyKey, isUnsent } = callAt(this.caller.scope.attempt.state, path, call);
    return idempotencyKey !== undefined && !isUnsent;
  }

  recordResult(path: string): void {
    const result = this.#results.get(path);
    if (result) this.caller.scope.attempt.record(path, "result", result);
    this.#results.delete(path);
  }

  recordSuccess({ path, call, tool }: StepCall, text: string): void {
    const { entropy } = this.caller.scope.attempt.runtime;
    const span = { span_id: entropy.hex(8), parent_span_id: this.spanIdOf(path), dur_ms: 0 };
    const summary = summaryOf({ type: "answer", result: toolText(text), trust: "untrusted" }, call, text);
    this.#results.set(path, { call, tool: this.#find(tool)?.id ?? tool, ...span, ...summary });
  }

  async callTool(request: ToolRequest): Promise<ToolAnswer> {
    const { attempt, broker } = this.caller.scope;
    const { clock, entropy, mask } = attempt.runtime;
    const { path, call, args, timeoutMs } = request;
    const tool = this.#find(request.tool);
    if (!tool) return { type: "unsent", message: "the agent has no such tool now" };
    const startedAt = clock.monotonic();
    const spanId = entropy.hex(8);
    const idempotencyKey = `${sha256(`${attempt.run.id}\n${path}`).slice(0, 32)}-${call}`;
    // The runner has already decided whether a call that was sent may be sent again.
    const asked = {
      ...WITHOUT_AGENT,
      path,
      call,
      args,
      spanId,
      idempotencyKey,
      callersTools: this.caller.tools,
      tool: { ...tool, repeatable: true },
    };
    const send = (signal: AbortSignal) => broker.call({ ...asked, signal });
    const signal = AbortSignal.any([request.signal, attempt.control.signal]);
    const sending = timeoutMs === undefined ? send(signal) : withTimeLimit(clock, { ms: timeoutMs, signal }, send);
    const answer = await sending.catch((error: unknown) => {
      if (!isFault(error, "mcp")) throw error;
      return { type: "unsent", message: messageOf(error), transient: true } as const;
    });
    if (answer.type === "interrupted" && !signal.aborted) return { type: "timeout", message: "no answer came in time" };
    if (answer.type !== "answer") return answer;
    if (answer.denial) return { type: "denied", message: answer.denial };

    const { text, structured, isError } = mask.conceal(answer.result);
    attempt.runtime.heap.handled(text.length);
    const span = {
      span_id: spanId,
      parent_span_id: this.spanIdOf(path),
      dur_ms: Math.round(clock.monotonic() - startedAt),
    };
    this.#results.set(path, { call, tool: tool.id, ...span, effect: answer.effect, ...summaryOf(answer, call, text) });
    if (answer.isUnknown) this.recordResult(path);
    if (isError) return { type: answer.isUnknown ? "unknown" : "error", message: text };
    return { type: "result", value: { text, structured } };
  }

  runAgent(request: AgentRequest): Promise<AgentAnswer> {
    const { author } = this.caller;
    if (!author) return this.#runAgent(request);
    // Each takes a process, so a model may have no more of them at once than it may of subagents.
    this.#inTurn ??= limiter(author.definition.tuning.subagents_live_per_agent);
    return this.#inTurn(() => this.#runAgent(request));
  }

  async #runAgent(request: AgentRequest): Promise<AgentAnswer> {
    const { scope: shared, tools, author } = this.caller;
    const { attempt, broker } = shared;
    const { state, control, runtime } = attempt;
    const { path, instruction, input, limits } = request;
    if (control.stopping.aborted || request.signal.aborted) return INTERRUPTED;
    const definition = shared.definition.withModel(request.model);
    const agent = state.agents[path] ?? newAgent(path);
    state.agents[path] = agent;
    const isGiven = (tool: Tool): boolean => request.tools.some((glob) => isNamed(tool, glob, author !== undefined));
    const given = {
      earlier: [],
      tools: tools.filter((tool) => broker.policy.offers(tool) && (tool.essential || isGiven(tool))),
    };
    const recollection = author ? undefined : await recollect({ ...shared, definition }, agent, given);
    const depth = author ? author.depth + 1 : 0;
    const scope: AgentScope = {
      ...shared,
      definition,
      agent,
      depth,
      runWorkflow: undefined,
      // The steps of a workflow that a model wrote are its subagents.
      process: author ? runtime.processes.spawnAgent(depth) : runtime.processes.shareAgent(shared.definition),
      spanId: this.spanIdOf(path),
      signal: AbortSignal.any([request.signal, control.signal]),
      stepLimits: { ...limits, path },
    };
    const stop = await runAgent(scope, {
      goal: { kind: "instruction", text: instruction, trust: author ? "untrusted" : "operator" },
      inputs: input === undefined ? [] : [{ label: "input", text: input }],
      recollection,
      outputSchema: request.schema,
      ...given,
    });
    if (stop.type !== "done") return stop;
    const { outcome } = stop;
    if (outcome.status === "completed" && agent.deniedTool) {
      return { type: "done", outcome: { status: "refused", detail: `a call to ${agent.deniedTool} was not approved` } };
    }
    return { ...stop, endsRun: outcome.isRunLimit || outcome.status === "deadline" };
  }

  #find(name: string): Tool | undefined {
    const { tools, author } = this.caller;
    const isIt = (tool: Tool): boolean => isStepTool(tool) && isNamed(tool, name, author !== undefined);
    if (!this.#byName.has(name)) this.#byName.set(name, tools.find(isIt));
    return this.#byName.get(name);
  }
}

function summaryOf({ result: { isError, links }, trust, isUnknown }: Answer, callId: string, text: string) {
  const content = {
    role: "tool",
    callId,
    trust,
    isError,
    links,
    text: shortened(text, RESULT_EXCERPT_BYTES),
  } as const;
  return { is_error: isError, outcome_unknown: isUnknown, content };
}
