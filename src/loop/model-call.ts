import type { Message } from "../model/message.ts";
import type { Reply } from "../model/protocol.ts";
import type { TokenUsage, Usage } from "../model/usage.ts";
import { done, INTERRUPTED, type Outcome, type Stop } from "../runs/outcome.ts";
import { ROOT_AGENT } from "../runs/run.ts";
import { retryAfterMs } from "../util/backoff.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { budgetStatus } from "./budget.ts";
import { type Endpoint, grantRequest, type RequestFailure } from "./endpoint.ts";
import { Failover, isEndpointFault } from "./failover.ts";
import { type Payment, reservePayment } from "./payment.ts";
import { lostCallTokens, priced } from "./pricing.ts";
import type { AgentScope } from "./scope.ts";

const FRAME_CHARS = 1024 * 1024;

function likelyFix({ kind, response, route }: RequestFailure): string | undefined {
  if (kind === "context_overflow") return "give it less, or correct --context-window";
  if (response?.status === 401 && route && Object.keys(route.headers).length === 0) {
    return "no key was sent: set --intelligence-token, as a vendor's variable goes only to its own host or base URL";
  }
  const isWebPage = response?.status === 200 && response.headers["content-type"]?.startsWith("text/html");
  return response?.status === 404 || isWebPage
    ? "check --model, and the base URL, which mostly ends in /v1"
    : undefined;
}

function outcomeOf(failures: ReadonlyMap<Endpoint, RequestFailure>, now: number): Outcome {
  const reasons = [...failures].map(([{ spec }, failure]) => {
    const askedMs = retryAfterMs(failure.response?.headers ?? {}, now);
    const note = askedMs ? `it asks for a wait of ${Math.ceil(askedMs / 1000)}s` : likelyFix(failure);
    return `${spec.label}: ${failure.detail}${note ? ` (${note})` : ""}`;
  });
  const detail = reasons.join("; ");
  const tooLarge = [...failures.values()].every((failure) => failure.kind === "context_overflow");
  return tooLarge
    ? { status: "exhausted_tokens", detail }
    : { status: "failed", reason: "model", detail, transient: [...failures.values()].some(isEndpointFault) };
}

/** Whether the credentials changed, or else why they could not. */
async function answerChallenge(
  { authorizer }: Endpoint,
  { kind, response, route }: RequestFailure,
  signal: AbortSignal,
): Promise<boolean | string> {
  if (kind !== "unauthorized" || !response || !route || !authorizer) return false;
  return authorizer.answerChallenge({ ...response, route }, signal).catch(messageOf);
}

/** Adds to the agent process's conversation in frames of bounded size, each once the process has read the last. */
export async function sendMessages({ process, media }: AgentScope, all: readonly Message[]): Promise<void> {
  let messages: Message[] = [];
  let chars = 0;
  for (const stored of all) {
    const hasMedia = "media" in stored && stored.media !== undefined;
    messages.push(hasMedia ? await media.withData(stored) : stored);
    chars += hasMedia ? FRAME_CHARS : stored.text.length;
    if (chars < FRAME_CHARS) continue;
    process.send({ type: "append", messages });
    [messages, chars] = [[], 0];
    await process.drained();
  }
  if (messages.length > 0) process.send({ type: "append", messages });
}

/** It is the run's root, and none of its subagents is at work. */
function isAlone({ attempt: { state }, agent }: AgentScope): boolean {
  return agent.path === ROOT_AGENT && Object.values(state.agents).every((other) => other === agent || other.outcome);
}

function recordCompaction(scope: AgentScope, compaction: NonNullable<Reply["compaction"]>): void {
  const { attempt, agent } = scope;
  attempt.record(agent.path, "compaction", {
    tokens_before: compaction.tokensBefore,
    tokens_after: compaction.tokensAfter,
    transcript: compaction.transcript,
    // A subagent's conversation is in earlier entries, which a checkpoint would hide.
    state: isAlone(scope) ? JSON.stringify(attempt.state) : undefined,
  });
}

/** One step's model call, with its retries and failover. A reply goes into the journal. */
export async function callModel(scope: AgentScope): Promise<"replied" | "over_budget" | Stop> {
  const { attempt, definition, agent, process, signal } = scope;
  const { control, state } = attempt;
  const { clock, entropy, budget, drafts, recorder, mask, health } = attempt.runtime;
  const { path } = agent;
  const step = agent.steps + 1;
  const retryForMs = Math.min(definition.config.limits.retryForMs, health?.outageTimeoutMs ?? Number.POSITIVE_INFINITY);
  const failover = new Failover(definition.endpoints, definition.tuning, retryForMs);
  const failures = new Map<Endpoint, RequestFailure>();
  const granteeFor = ({ outputAllowance }: Payment, onDelta: (text: string) => void) => ({
    process,
    signal,
    terms: () => ({
      step,
      forbidTools: agent.summingUp !== undefined,
      tokenAllowance: budgetStatus(scope).tokenAllowance,
      outputAllowance,
    }),
    onDelta,
  });
  const spend = (tokens: TokenUsage, endpoint: Endpoint, tiers?: readonly string[]): Usage => {
    if (tiers) endpoint.billed.tiers = tiers;
    const usage = priced(tokens, endpoint, tiers);
    budget.charge(usage);
    return usage;
  };

  await sendMessages(scope, agent.unsent.splice(0));
  for (let next = failover.next(clock.now()); next; ) {
    const { endpoint, waitMs } = next;
    const { provider, model, label } = endpoint.spec;
    if (waitMs > 0) await clock.sleep(waitMs, AbortSignal.any([signal, control.stopping]));
    if (signal.aborted || (waitMs > 0 && control.stopping.aborted)) return INTERRUPTED;
    // A failed request costs too, and so does what other agents did meanwhile.
    if (failures.size > 0 && budgetStatus(scope).type === "spent") return "over_budget";

    using payment = await reservePayment(scope, endpoint);
    if (signal.aborted || (!payment && control.stopping.aborted)) return INTERRUPTED;
    if (!payment) {
      const detail = `reached --max-cost ${scope.limits.maxCostUsd}: what is left would not pay for the next call`;
      return done({ status: "exhausted_tokens", detail, isRunLimit: true });
    }

    const draftId = path === ROOT_AGENT ? entropy.hex(8) : undefined;
    using draft =
      draftId === undefined ? undefined : drafts.write(attempt.run.id, draftId, () => process.send({ type: "watch" }));
    attempt.note(path, "debug", "model.call.started", { step, model, draft_id: draftId });
    // A crash during a long model call must not lose the results that led to it, or a workflow's earlier steps.
    if (agent.steps > 0 || scope.stepLimits) await attempt.journal.flush();
    else attempt.save();
    const startedAt = clock.monotonic();
    const answer =
      payment.answer ??
      (await grantRequest(
        endpoint,
        granteeFor(payment, (text) => draft?.add(text)),
      ).catch((error: unknown) => {
        throw new Fault("model", `cannot sign a request to ${label}: ${messageOf(error)}`);
      }));
    const span = {
      span_id: entropy.hex(8),
      parent_span_id: scope.spanId,
      dur_ms: Math.round(clock.monotonic() - startedAt),
    };
    const call = { step, provider, model, endpoint: label, ...span };

    if (answer.type === "reply" && answer.finish === "length" && payment.postpone) {
      const usage = spend(answer.usage, endpoint, answer.tiers);
      const detail = "the reply was cut where the agent's budget ran out";
      attempt.record(path, "model_failure", { ...call, reason: "interrupted", detail, usage });
      await payment.postpone();
      return INTERRUPTED;
    }
    if (answer.type === "reply") {
      const { message, output, finish, compaction, recording } = answer;
      endpoint.breaker.succeeded();
      health?.modelAnswered(definition.name);
      if (compaction) recordCompaction(scope, compaction);
      if (recording) recorder?.(mask.conceal(recording));
      attempt.record(path, "reply", {
        ...call,
        finish,
        usage: spend(answer.usage, endpoint, answer.tiers),
        usage_estimated: answer.usageEstimated,
        prefix_sha256: answer.prefixHash,
        content: { message, output },
      });
      // The agent process holds the conversation up to and with its own reply.
      agent.unsent = [];
      return "replied";
    }
    const { promptTokens, outputAllowance } = payment;
    if (promptTokens !== undefined && (answer.type === "lost" || (signal.aborted && answer.usage))) {
      const lost = { promptTokens, outputAllowance, durationMs: span.dur_ms, previous: agent.lastCall?.usage };
      const usage = spend((answer.type === "failure" && answer.usage) || lostCallTokens(endpoint, lost), endpoint);
      attempt.record(path, "model_failure", {
        ...call,
        reason: "interrupted",
        detail: "its cost is an estimate",
        usage,
      });
    }
    if (signal.aborted) return INTERRUPTED;
    if (answer.type === "lost") {
      // A drain stops processes from starting, and that is no fault of the run's.
      if (answer.transient && control.stopping.aborted) return INTERRUPTED;
      return done({ status: answer.status, detail: answer.detail, transient: answer.transient });
    }
    if (answer.kind === "over_allowance") return "over_budget";

    const challenge = await answerChallenge(endpoint, answer, signal);
    const detail = typeof challenge === "string" ? `${answer.detail}; ${challenge}` : answer.detail;
    failures.set(endpoint, { ...answer, detail });
    const now = clock.now();
    const opened = failover.failed(endpoint, answer, {
      now,
      timeLeftMs: control.timeLeftMs(),
      jitter: entropy.fraction(),
      challengeAnswered: challenge === true,
      hasAnswered: state.answeredBy.includes(label),
    });
    // The run can wait out the outage in the queue just as well, where it keeps no other agent waiting.
    const givesWay = failover.isInOutage && isAlone(scope) && control.isSlotWanted?.();
    next = givesWay ? undefined : failover.next(now);
    const usage = answer.usage && spend(answer.usage, endpoint, answer.tiers);
    attempt.record(path, "model_failure", { ...call, reason: answer.kind, detail, usage, retry_in_ms: next?.waitMs });
    if (opened) attempt.note(path, "warn", "model.breaker.opened", { endpoint: label });
    if (next && failover.isInOutage) health?.modelFailing(definition.name, detail);
  }
  return signal.aborted ? INTERRUPTED : done(outcomeOf(failures, clock.now()));
}
