/** What the runner needs of the executor. Whatever takes a path gives the same answer for it on every attempt. */
import type { Outcome, Pause, Waiting } from "../runs/outcome.ts";
import type { StepLimits } from "../runs/run.ts";
import type { Checked } from "../runs/schema-check.ts";
import type { StepEntry, StepError } from "../runs/step-entries.ts";
import type { OnceClaim } from "../runs/store.ts";
import type { Clock } from "../util/clock.ts";
import type { Json, JsonObject } from "../util/json.ts";

/** Whether `path` is `outer` or lies inside it. Every path is within the empty one. */
export function isWithin(path: string, outer: string): boolean {
  return path.startsWith(outer) && (/(^|\/)$/.test(outer) || !/\w/.test(path.charAt(outer.length)));
}

export type ToolValue = { readonly text: string; readonly structured?: Json };

/** Every sending of one call has the same approval and the same idempotency key. */
export interface StepCall {
  readonly path: string;
  /** Counts the step's calls from 1. */
  readonly call: string;
  readonly tool: string;
}

export interface ToolRequest extends StepCall {
  readonly args: JsonObject;
  readonly timeoutMs?: number;
  readonly signal: AbortSignal;
}

export type ToolAnswer =
  | { readonly type: "result"; readonly value: ToolValue }
  | {
      readonly type: "error" | "denied" | "unsent" | "unknown" | "timeout";
      readonly message: string;
      /** Its server is down. */
      readonly transient?: true;
    }
  | Pause;

export interface AgentRequest {
  readonly path: string;
  readonly instruction: string;
  readonly input?: string;
  readonly tools: readonly string[];
  readonly model?: string;
  readonly schema?: JsonObject;
  readonly limits?: StepLimits;
  readonly signal: AbortSignal;
}

export type AgentAnswer =
  /** `endsRun`: it was one of the run's own limits that stopped the agent. */
  { readonly type: "done"; readonly outcome: Outcome; readonly endsRun?: boolean } | Pause;

export type WaitRequest = {
  readonly path: string;
  /** Tells it from the step's other waits. */
  readonly name: string;
  /** When the step began. What was asked before then, and expired, is asked again. */
  readonly since: number;
  readonly expiresAt: number;
} & (
  | { readonly kind: "timer" }
  /** The end of a step's time. It is a timer that no job sleeps for. */
  | { readonly kind: "timeout" }
  | { readonly kind: "signal"; readonly signal: string }
  | { readonly kind: "approval"; readonly question: string; readonly show?: Json; readonly schema?: JsonObject }
);

export type WaitAnswer =
  | { readonly type: "answered"; readonly by?: string; readonly answer: Json }
  | { readonly type: "denied"; readonly message: string }
  | { readonly type: "expired" }
  | Waiting;

export interface WorkflowHost {
  readonly clock: Clock;
  readonly approvalTimeoutMs: number;
  /** A store can keep a question, or a terminal can answer one. */
  readonly canAsk: boolean;
  /** No step may start: the run is being drained, cancelled or killed. */
  isStopping(): boolean;
  /** Why the run must end, if it is not just stopping to go on later. */
  ending(): Omit<StepError, "path"> | undefined;
  /** True when the run will be queued again after this error, and so has not ended. */
  willRetry(error: StepError): boolean;
  /** From now on, a cancel or a deadline that has already come stops nothing. */
  beginFinally(): Promise<void>;
  /** Resolves at once, unless other work needs a turn or the journal has to catch up. */
  pace(): Promise<void> | undefined;
  /** Ends early when `signal` aborts, or the run stops. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
  record(entry: StepEntry): void;
  /** Checks JSON against a schema. Undefined if `signal` aborts first, or the run is cut short. */
  check(text: string, schema: JsonObject, signal: AbortSignal): Promise<Checked | undefined>;

  /** It is read-only or idempotent, by its server's word. */
  isRepeatable(tool: string): boolean;
  /** The call has left, and may have taken effect. */
  wasSent(call: StepCall): boolean;
  recordUnsent(call: StepCall): void;
  /** For a call that was sent, whose result came from an operator or a `once` key. */
  recordSuccess(call: StepCall, text: string): void;
  /** Sends the call even if it `wasSent`. */
  callTool(request: ToolRequest): Promise<ToolAnswer>;
  runAgent(request: AgentRequest): Promise<AgentAnswer>;

  /** Makes the wait, or says what became of it. */
  wait(request: WaitRequest): WaitAnswer;
  /** Ends the pending waits whose paths `isWithin` this one. */
  withdraw(path: string): void;
  isSettled(waitId: string): boolean;
  /** Returns the function that stops listening. */
  onSettled(listener: (waitId: string) => void): () => void;

  claimOnce(key: string, path: string): Promise<OnceClaim>;
  /** `free`: the call had no effect. `in_doubt`: it may have had one. */
  settleOnce(key: string, path: string, result: ToolValue | "free" | "in_doubt"): Promise<void>;
}
