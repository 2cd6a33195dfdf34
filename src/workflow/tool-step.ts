import { ExpressionError } from "../expressions/expression.ts";
import { asText } from "../expressions/values.ts";
import { INTERRUPTED } from "../runs/outcome.ts";
import { isJsonObject, type JsonObject, objectOf } from "../util/json.ts";
import { excerpt, shortened } from "../util/text.ts";
import { failed, pauseBeforeRetry, type Result, type StepContext, valued, waitFor } from "./context.ts";
import type { StepCall, ToolValue } from "./host.ts";
import type { StepOf } from "./steps.ts";
import { fill, type Lookup } from "./template.ts";

/** How often a call that got no answer is sent again, beyond the step's `retry`. */
const RESENDS = 2;
const MAX_ONCE_KEY = 512;

const DID_IT_HAPPEN: JsonObject = {
  type: "object",
  required: ["happened"],
  properties: {
    happened: { type: "boolean", description: "With false, the call is sent again" },
    result: { description: "What the call gave, if it happened" },
  },
};

type Call = { readonly args: JsonObject; readonly once?: string };

function evaluateCall(step: StepOf<"tool">, lookup: Lookup): Call {
  const args = step.with ? fill(step.with, lookup) : {};
  if (!isJsonObject(args)) throw new ExpressionError(`with gives ${shortened(JSON.stringify(args), 60)}, not a map`);
  if (!step.once) return { args };
  const key = fill(step.once, lookup);
  const once = key === null ? "" : asText(key);
  if (once === "" || once.length > MAX_ONCE_KEY)
    throw new ExpressionError(`once needs 1 to ${MAX_ONCE_KEY} characters`);
  return { args, once };
}

export function runTool(step: StepOf<"tool">, context: StepContext): Promise<Result> {
  const call = context.begin(() => evaluateCall(step, context.scope.lookup));
  return new ToolStep(step, call, context).run();
}

/** Each method gives the step's result, or undefined to try again. */
class ToolStep {
  #resends = 0;

  constructor(
    private readonly step: StepOf<"tool">,
    private readonly call: Call,
    private readonly context: StepContext,
  ) {}

  async run(): Promise<Result> {
    const { record, scope } = this.context;
    for (;;) {
      const spent = record.failures[this.step.retry];
      if (spent) return { type: "failed", error: spent };
      const result = scope.isHalted() ? INTERRUPTED : await this.#claim();
      if (result) return result;
    }
  }

  async #claim(): Promise<Result | undefined> {
    const { host, path } = this.context;
    const claim = this.call.once === undefined ? undefined : await host.claimOnce(this.call.once, path);
    if (claim?.type === "done") return this.#recovered(claim.result as ToolValue);
    if (claim?.type === "busy") return this.#waitForHolder(claim.runId);
    const wasSent = host.wasSent(this.#current);
    // Another run's call had another idempotency key, so only an operator can clear a doubt about it.
    const mustAsk = wasSent ? !this.#isRepeatable : claim?.inDoubt;
    return mustAsk ? this.#askOperator() : this.#send(wasSent);
  }

  get #current(): StepCall {
    const { path, record } = this.context;
    return { path, call: String(record.errors + 1), tool: this.step.tool };
  }

  get #isRepeatable(): boolean {
    return this.step.idempotent || this.context.host.isRepeatable(this.step.tool);
  }

  async #send(wasSent: boolean): Promise<Result | undefined> {
    const { host, path, record, scope, tried } = this.context;
    const { tool, timeout: timeoutMs, retry } = this.step;
    const answer = await host.callTool({ ...this.#current, args: this.call.args, timeoutMs, signal: scope.signal });
    if (answer.type === "result") {
      await this.#settle(answer.value);
      return this.#valueOf(answer.value);
    }
    const inDoubt = answer.type !== "error" && (wasSent || host.wasSent(this.#current));
    await this.#settle(inDoubt ? "in_doubt" : "free");
    if (answer.type === "waiting" || answer.type === "interrupted") return answer;
    const message = `${tool}: ${excerpt(answer.message, 2000)}`;
    if (answer.type === "denied") return failed(path, message, { status: "refused" });
    if (answer.type === "error") {
      tried(failed(path, message).error);
      if (record.failures.length <= retry) await pauseBeforeRetry(this.context, record.failures.length);
      return undefined;
    }
    if (inDoubt && !this.#isRepeatable) return host.canAsk ? undefined : this.#unknown(message);
    if (++this.#resends <= retry + (answer.type === "timeout" ? 0 : RESENDS)) {
      return pauseBeforeRetry(this.context, this.#resends).then(() => undefined);
    }
    return failed(path, message, answer.type === "timeout" ? {} : { reason: "mcp", transient: answer.transient });
  }

  #unknown(why: string): Result {
    return failed(this.context.path, `${why}; the call may or may not have taken effect`);
  }

  async #askOperator(): Promise<Result | undefined> {
    const { host, tried } = this.context;
    const { tool } = this.step;
    if (!host.canAsk) return this.#unknown(`${tool}: no answer came`);
    const reply = waitFor(this.context, {
      kind: "approval",
      question: `A call to ${tool} was sent, and no answer came. Did it take effect?`,
      show: this.call.args,
      schema: DID_IT_HAPPEN,
      expiresAt: host.clock.now() + host.approvalTimeoutMs,
    });
    if (reply.type === "waiting") return reply;
    if (reply.type !== "answered") {
      await this.#settle("in_doubt");
      return this.#unknown(`${tool}: no answer came, and no operator said what happened`);
    }
    const { happened, result = null } = objectOf(reply.answer);
    const value = { text: asText(result), structured: result };
    await this.#settle(happened ? value : "free");
    if (happened) return this.#recovered(value);
    host.recordUnsent(this.#current);
    tried();
    return undefined;
  }

  /** Another run, or another step of this one, is making the call with this `once` key. */
  #waitForHolder(runId: string): Result | undefined {
    const { host, path, record, tried } = this.context;
    const { since = 0, tries } = record;
    if (host.clock.now() > since + (this.step.timeout ?? host.approvalTimeoutMs)) {
      return failed(path, `run ${runId} still holds the once key ${shortened(this.call.once ?? "", 100)}`);
    }
    // From the step's start, so that every attempt reckons the same time.
    const expiresAt = since + 50 * (tries + 1) ** 2;
    const timer = waitFor(this.context, { kind: "timer", expiresAt });
    if (timer.type === "waiting") return timer;
    tried();
    return undefined;
  }

  #settle(result: ToolValue | "free" | "in_doubt"): Promise<void> | undefined {
    const { host, path } = this.context;
    return this.call.once === undefined ? undefined : host.settleOnce(this.call.once, path, result);
  }

  /** The result came by another way than the call's own answer. */
  #recovered(value: ToolValue): Promise<Result> {
    const { host } = this.context;
    if (host.wasSent(this.#current)) host.recordSuccess(this.#current, value.text);
    return this.#valueOf(value);
  }

  async #valueOf({ text, structured }: ToolValue): Promise<Result> {
    const { host, path, scope } = this.context;
    const { schema, tool } = this.step;
    if (!schema) return valued(structured === undefined ? text : structured);
    const checked = await host.check(
      structured === undefined ? text : JSON.stringify(structured),
      schema,
      scope.signal,
    );
    if (!checked) return INTERRUPTED;
    if ("value" in checked) return valued(checked.value);
    const message = `the result of ${tool} does not fit its schema: ${checked.problem}`;
    return failed(path, message, { reason: "output_schema" });
  }
}
