import type { FileLink } from "../model/message.ts";
import type { Usage } from "../model/usage.ts";

export const TERMINAL_STATUSES = [
  "completed",
  "refused",
  "exhausted_steps",
  "exhausted_tokens",
  "deadline",
  "stalled",
  "loop_detected",
  "cancelled",
  "crashed",
  "failed",
] as const;
type TerminalStatus = (typeof TERMINAL_STATUSES)[number];

export type FailureReason = "model" | "mcp" | "store" | "config" | "output_schema" | "required_tool" | "step" | "input";

/** What one agent of a run spent itself, apart from its subagents. */
type AgentReport = { readonly path: string; readonly status: Outcome["status"]; readonly usage: Usage };

/** How an agent or a run stopped. */
export type Outcome = {
  /** The answer of a completed run; otherwise the usable partial, if there is one. */
  readonly result?: string;
  /** Why, in words, for every status but `completed`. */
  readonly detail?: string;
  /** The cause lies outside the run, such as an outage, so a later attempt may not meet it. */
  readonly transient?: boolean;
  /** It spent the tokens or the money of the whole run, and not just those of its step. */
  readonly isRunLimit?: true;
  /** A workflow's `finally` has begun, so the run heeds no further cancel and cannot be retried. */
  readonly isFinal?: true;
  /** On a run's outcome. */
  readonly agents?: readonly AgentReport[];
  /** On a completed run's outcome, if its tools offered any. */
  readonly links?: readonly FileLink[];
} & (
  | { readonly status: Exclude<TerminalStatus, "failed"> | "suspended"; readonly reason?: undefined }
  | { readonly status: "failed"; readonly reason: FailureReason }
);

/** Adds the agent's last text to an outcome that cut its work short. After an error or a refusal it is no result. */
export function withPartial(outcome: Outcome, partial: string | undefined): Outcome {
  return ["completed", "refused", "failed", "crashed"].includes(outcome.status)
    ? outcome
    : { ...outcome, result: partial };
}

export function isCrash({ status }: Outcome): boolean {
  return status === "crashed" || status === "stalled";
}

/** The work was stopped by something that a later attempt may not meet. */
export function isRetryable(outcome: Outcome): boolean {
  return isCrash(outcome) || outcome.transient === true;
}

/** `detail` says what for. */
export type Waiting = { readonly type: "waiting"; readonly waitIds: readonly string[]; readonly detail?: string };

/** Work that stopped short of an end, and can be taken up again from the journal. */
export type Pause = Waiting | { readonly type: "interrupted" };

/** Why a runner, or one branch of it, stopped. */
export type Stop = { readonly type: "done"; readonly outcome: Outcome } | Pause;

export const INTERRUPTED: Pause = { type: "interrupted" };

export function done(outcome: Outcome): Stop {
  return { type: "done", outcome };
}

/** For branches side by side: they are waiting only if none of them could go on at once. */
export function mergePauses(pauses: readonly (Pause | undefined)[]): Pause | undefined {
  if (pauses.some((pause) => pause?.type === "interrupted")) return INTERRUPTED;
  const waiting = pauses.filter((pause) => pause?.type === "waiting");
  return waiting.length > 0 ? { type: "waiting", waitIds: waiting.flatMap(({ waitIds }) => waitIds) } : undefined;
}
