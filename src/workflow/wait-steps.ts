import { formatDuration } from "../config/values/duration.ts";
import { asText } from "../expressions/values.ts";
import { INTERRUPTED } from "../runs/outcome.ts";
import { SIGNAL_NAME } from "../runs/run.ts";
import { shortened } from "../util/text.ts";
import { failed, type Result, type StepContext, valued, waitFor } from "./context.ts";
import type { StepOf } from "./steps.ts";
import { fill } from "./template.ts";

export async function runWait({ wait, timeout = 0, schema }: StepOf<"wait">, context: StepContext): Promise<Result> {
  const { host, path, record, scope } = context;
  const signal = context.begin(() => (typeof wait === "number" ? "" : asText(fill(wait.signal, scope.lookup))));
  const since = record.since ?? 0;
  if (typeof wait === "number") {
    const timer = waitFor(context, { kind: "timer", expiresAt: since + wait });
    return timer.type === "waiting" ? timer : valued(null);
  }
  if (!SIGNAL_NAME.test(signal)) return failed(path, `${shortened(signal, 60)} cannot be a signal's name`);
  const reply = waitFor(context, { kind: "signal", signal, expiresAt: since + timeout });
  if (reply.type === "waiting") return reply;
  if (reply.type !== "answered") return failed(path, `no signal ${signal} came within ${formatDuration(timeout)}`);
  if (!schema) return valued(reply.answer);
  const checked = await host.check(JSON.stringify(reply.answer), schema, scope.signal);
  if (!checked) return INTERRUPTED;
  if ("value" in checked) return valued(checked.value);
  return failed(path, `the signal ${signal} does not fit its schema: ${checked.problem}`);
}

export function runApproval(step: StepOf<"approval">, context: StepContext): Result {
  const { host, path, record, scope } = context;
  const asked = context.begin(() => ({
    question: asText(fill(step.approval, scope.lookup)),
    ...(step.show && { show: fill(step.show, scope.lookup) }),
  }));
  const expiresAt = (record.since ?? 0) + (step.timeout ?? host.approvalTimeoutMs);
  const reply = waitFor(context, { kind: "approval", ...asked, schema: step.schema, expiresAt });
  if (reply.type === "waiting") return reply;
  if (reply.type === "answered") return valued({ by: reply.by ?? null, answer: reply.answer });
  return failed(path, reply.type === "denied" ? reply.message : "nobody approved it in time", { status: "refused" });
}
