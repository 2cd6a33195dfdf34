import type { Lifecycle } from "../process/lifecycle.ts";
import type { Clock } from "../util/clock.ts";
import { Fault, type FaultKind } from "../util/fault.ts";
import type { FailureReason, Outcome } from "./outcome.ts";

/** Why an attempt must stop at once: the run's ending, an error, or a drain that has run out of time. */
export type AbortReason = Outcome | Error | "drain";

const FINALLY_MS = 60_000;

const REASONS: Partial<Record<FaultKind, FailureReason>> = { mcp: "mcp", model: "model", invalid: "config" };

/** What the run ends as. Undefined for a drain, a bug or a fault of the store, after which nothing more may run. */
export function endingOf(reason: AbortReason | undefined): Outcome | undefined {
  if (!(reason instanceof Error)) return typeof reason === "object" ? reason : undefined;
  const failure = reason instanceof Fault ? REASONS[reason.kind] : undefined;
  return failure && { status: "failed", reason: failure, detail: reason.message, transient: failure === "mcp" };
}

/** How one attempt is told to stop, and its deadline. */
export class RunControl {
  #abort = new AbortController();
  #stop = new AbortController();
  readonly #stopListening: () => void;
  #leftMs: number;
  #countingSince: number | undefined;
  #cancelTimer = (): void => {};

  /** Aborts when all work must stop at once. Its reason is an `AbortReason`. */
  signal = this.#abort.signal;
  /** Aborts then too, and at the start of a drain: no further turn may begin. */
  stopping = this.#stop.signal;
  /** Set once the run must wait for a budget. */
  postponed?: { readonly until: number; readonly detail: string };
  /** A workflow's `finally` has begun. */
  isFinal = false;
  /** Whether another agent's run is waiting for the worker's slot that this attempt holds. */
  isSlotWanted?: () => boolean;

  constructor(
    private readonly clock: Clock,
    private readonly lifecycle: Lifecycle,
    private readonly deadlineMs: number,
  ) {
    this.#leftMs = deadlineMs;
    this.#followLifecycle();
    this.#stopListening = lifecycle.onChange(() => this.#followLifecycle());
  }

  timeLeftMs(): number {
    return this.#leftMs - (this.#countingSince === undefined ? 0 : this.clock.monotonic() - this.#countingSince);
  }

  /** Takes off the time that earlier attempts used. */
  spend(ms: number): void {
    this.#leftMs -= ms;
    this.#followLifecycle();
  }

  /** The first reason stands. */
  abort(reason: AbortReason): void {
    if (this.isFinal && endingOf(reason)?.status === "cancelled") return;
    this.#abort.abort(reason);
    this.#stop.abort();
  }

  /** As in a drain, calls that are under way finish, and no further turn begins. */
  postpone(postponed: NonNullable<RunControl["postponed"]>): void {
    this.postponed ??= postponed;
    this.#stop.abort();
  }

  /** Lets work go on after whatever ended the run, for a minute at least. A drain or a bug still stops it. */
  beginFinally(): void {
    this.isFinal = true;
    this.postponed = undefined;
    if (!this.signal.aborted || endingOf(this.signal.reason)) {
      [this.#abort, this.#stop] = [new AbortController(), new AbortController()];
      [this.signal, this.stopping] = [this.#abort.signal, this.#stop.signal];
    }
    this.spend(Math.min(0, this.timeLeftMs() - Math.min(this.deadlineMs, FINALLY_MS)));
  }

  /** For `catch`: an error anywhere stops the whole attempt. */
  readonly fail = (error: unknown): void => this.abort(error instanceof Error ? error : new Error(String(error)));

  dispose(): void {
    this.#cancelTimer();
    this.#stopListening();
  }

  #followLifecycle(): void {
    if (this.lifecycle.draining.aborted) this.#stop.abort();
    if (this.lifecycle.cutoff.aborted) this.abort("drain");
    // The deadline stands still while the operator has paused the process.
    this.#leftMs = this.timeLeftMs();
    this.#cancelTimer();
    this.#countingSince = this.lifecycle.paused ? undefined : this.clock.monotonic();
    if (this.lifecycle.paused || !Number.isFinite(this.#leftMs)) return;
    this.#cancelTimer = this.clock.after(this.#leftMs, () =>
      this.abort({ status: "deadline", detail: `the deadline of ${this.deadlineMs / 1000}s passed` }),
    );
  }
}
