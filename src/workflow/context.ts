/** What the code for each kind of step is given, and what it gives back. */
import { sharingCost } from "../expressions/cost.ts";
import { ExpressionError } from "../expressions/expression.ts";
import type { Pause } from "../runs/outcome.ts";
import type { StepError } from "../runs/step-entries.ts";
import { backoffMs } from "../util/backoff.ts";
import type { Json } from "../util/json.ts";
import type { Ending, History, StepRecord } from "./history.ts";
import type { WaitAnswer, WaitRequest, WorkflowHost } from "./host.ts";
import { bounded } from "./size.ts";
import type { Block } from "./steps.ts";
import type { Lookup } from "./template.ts";

export type Result =
  { readonly type: "value"; readonly value: Json } | { readonly type: "failed"; readonly error: StepError } | Pause;

export const valued = (value: Json): Result => ({ type: "value", value });

export function failed(path: string, message: string, more?: Partial<StepError>): Result & { type: "failed" } {
  return {
    type: "failed",
    error: { path, message, status: "failed", ...(!more?.status && { reason: "step" }), ...more },
  };
}

export function resultOf({ error, handled, value }: Ending): Result {
  return error && !handled ? { type: "failed", error } : valued(value);
}

/** What an expression sees of an error. */
export function errorValue(error: StepError | undefined): Json {
  return error ? { step: error.path, status: error.status, message: error.message } : null;
}

export interface Scope {
  /** What the paths of the steps in it start with. */
  readonly prefix: string;
  readonly lookup: Lookup;
  /** Aborts the calls in flight, when a block runs out of time. */
  readonly signal: AbortSignal;
  /** No further step may start. */
  isHalted(): boolean;
}

export function withName(scope: Scope, name: string, value: Json): Scope {
  return { ...scope, lookup: (wanted) => (wanted === name ? value : scope.lookup(wanted)) };
}

/** One instance of a step. */
export interface StepContext {
  readonly host: WorkflowHost;
  readonly history: History;
  readonly path: string;
  readonly scope: Scope;
  readonly record: Readonly<StepRecord>;
  /** Records what `evaluate` gives and that the step has begun. On a later attempt, gives what was recorded. */
  begin<T extends Json>(evaluate: () => T): T;
  /** Records that a try is over. */
  tried(error?: StepError): void;
  runBlock(block: Block, scope: Scope): Promise<Result>;
  /** Records the end of an item, a branch or a round. */
  end(path: string, kind: string, since: number, ending: Ending): void;
}

type OwnFields<T> = T extends unknown ? Omit<T, "path" | "name" | "since"> : never;

/** Each try of a step has waits of its own. */
export function waitFor({ host, path, record }: StepContext, request: OwnFields<WaitRequest>): WaitAnswer {
  return host.wait({ ...request, path, name: `${request.kind}-${record.tries}`, since: record.since ?? 0 });
}

/** An expression that fails, fails its step. */
export async function orFailure(path: string, work: () => Promise<Result> | Result): Promise<Result> {
  try {
    // This covers all that a step evaluates before it first waits, which is what could hold up the process.
    const result = await sharingCost(work);
    return result.type === "value" ? valued(bounded(result.value)) : result;
  } catch (error) {
    if (error instanceof ExpressionError) return failed(path, error.message);
    throw error;
  }
}

export function pauseBeforeRetry({ host, scope }: StepContext, failures: number): Promise<void> {
  return host.sleep(backoffMs(failures, 500, 30_000, 1), scope.signal);
}
