import { formatDuration } from "../config/values/duration.ts";
import { asText } from "../expressions/values.ts";
import { INTERRUPTED } from "../runs/outcome.ts";
import { parseJsonOrThrow } from "../util/json.ts";
import { withTimeLimit } from "../util/waiting.ts";
import { failed, pauseBeforeRetry, type Result, type StepContext, valued } from "./context.ts";
import type { StepOf } from "./steps.ts";
import { fill } from "./template.ts";

/** A refusal or a spent budget would only happen again. */
const RETRIED = ["failed", "crashed", "stalled", "loop_detected"];

export async function runAgent(step: StepOf<"agent">, context: StepContext): Promise<Result> {
  const { host, path, record, scope } = context;
  const { tools, model, schema, limits, timeout } = step;
  const brief = context.begin(() => ({
    instruction: asText(fill(step.agent, scope.lookup)),
    ...(step.input && { input: fill(step.input, scope.lookup) }),
  }));
  const input = brief.input === undefined ? undefined : asText(brief.input);

  async function tryOnce(signal: AbortSignal): Promise<Result> {
    const answer = await host.runAgent({ ...brief, input, path, tools, model, schema, limits, signal });
    if (answer.type === "interrupted" && timeout && signal.aborted && !scope.signal.aborted) {
      return failed(path, `the agent took longer than ${formatDuration(timeout)}`);
    }
    if (answer.type !== "done") return answer;
    const { status, reason, transient, detail, result = "" } = answer.outcome;
    if (status === "completed") return valued(schema ? parseJsonOrThrow(result) : result);
    return failed(path, detail ?? status, { status, reason, transient, ...(answer.endsRun && { endsRun: true }) });
  }

  for (;;) {
    const { signal } = scope;
    const result = await (timeout ? withTimeLimit(host.clock, { ms: timeout, signal }, tryOnce) : tryOnce(signal));
    if (result.type !== "failed") return result;
    const { status, endsRun } = result.error;
    if (endsRun || !RETRIED.includes(status) || record.failures.length >= step.retry) return result;
    context.tried(result.error);
    await pauseBeforeRetry(context, record.failures.length);
    if (scope.isHalted()) return INTERRUPTED;
  }
}
