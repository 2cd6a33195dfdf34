import type { Emit } from "../telemetry/event.ts";
import type { Clock } from "../util/clock.ts";
import { onAbort } from "../util/waiting.ts";

/** The part of a drain that is kept for the ladder, the store and the last flush. Turns get the rest. */
function reserveMs(drainTimeoutMs: number): number {
  return Math.min(Math.max(drainTimeoutMs / 10, 500), drainTimeoutMs / 2, 2000);
}

/** The process's stages from start-up through the drain to the exit, and the operator's switches. */
export class Lifecycle {
  readonly #draining = new AbortController();
  readonly #cutoff = new AbortController();
  readonly #closing = new AbortController();
  readonly #abandoned = Promise.withResolvers<"forced" | "overdue">();
  readonly #listeners = new Set<() => void>();
  #exitBy: number | undefined;
  #signalled = false;
  #ready = false;
  #lameDuck = false;
  #paused = false;

  /** Aborts when the drain begins: nothing new starts, and agents stop at the end of their turn. */
  readonly draining = this.#draining.signal;
  /** Aborts when turns have had their share of the drain. */
  readonly cutoff = this.#cutoff.signal;
  /** Aborts when even writing a result must stop. */
  readonly closing = this.#closing.signal;
  /** Resolves on a second signal, or when the drain's time is all but gone. */
  readonly abandoned = this.#abandoned.promise;

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
    private readonly drainTimeoutMs: number,
  ) {}

  /** Started up, and taking new runs. */
  get ready(): boolean {
    return this.#ready && this.accepting;
  }

  get accepting(): boolean {
    return !this.draining.aborted && !this.#lameDuck;
  }

  get paused(): boolean {
    return this.#paused;
  }

  markReady(): void {
    if (this.#ready || this.draining.aborted) return;
    this.#ready = true;
    this.emit("info", "proc.ready", { dur_ms: Math.round(this.clock.monotonic()) });
    this.#changed();
  }

  signalled(signal: string): void {
    if (!this.#signalled) this.drain(signal);
    else {
      this.emit("warn", "drain.forced", { cause: signal });
      this.#cutOff();
      this.#abandoned.resolve("forced");
    }
    this.#signalled = true;
  }

  drain(cause: string): void {
    if (this.draining.aborted) return;
    const timeout = this.drainTimeoutMs;
    const reserve = reserveMs(timeout);
    this.#exitBy = this.clock.monotonic() + timeout - reserve / 4;
    this.clock.after(timeout - reserve, () => this.#cutOff());
    this.clock.after(timeout - reserve / 2, () => this.#closing.abort());
    this.clock.after(timeout - reserve / 8, () => this.#abandoned.resolve("overdue"));
    this.emit("info", "drain.started", { cause, timeout_ms: timeout });
    this.#draining.abort();
    this.#changed();
  }

  /** A lame duck finishes what it has and takes nothing new, but stays up. */
  setLameDuck(lameDuck: boolean): void {
    this.#lameDuck = lameDuck;
    this.#changed();
  }

  /** While paused, agents wait at the end of their turn and deadlines stand still. */
  setPaused(paused: boolean): void {
    this.#paused = paused;
    this.#changed();
  }

  /** How long shutting down may still take. */
  timeLeftMs(): number {
    return this.#exitBy === undefined ? this.drainTimeoutMs : Math.max(0, this.#exitBy - this.clock.monotonic());
  }

  /** The time for one step of shutting down, which leaves the later steps theirs. */
  shareOfDrain(atMostMs: number): number {
    return Math.min(atMostMs, this.timeLeftMs() * 0.6);
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Also resolves when `signal` aborts. */
  async until(holds: () => boolean, signal?: AbortSignal): Promise<void> {
    while (!holds() && !signal?.aborted) {
      const { promise, resolve } = Promise.withResolvers<void>();
      const stops = [this.onChange(resolve), signal && onAbort(signal, resolve)];
      await promise;
      for (const stop of stops) stop?.();
    }
  }

  #cutOff(): void {
    this.#cutoff.abort();
    this.#changed();
  }

  #changed(): void {
    for (const listener of [...this.#listeners]) listener();
  }
}
