import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { App } from "../runs/app.ts";
import { isCrash } from "../runs/outcome.ts";
import { retryDelayMs } from "../runs/requeue.ts";
import { isSettled, isTerminal, type Run, type RunStatus } from "../runs/run.ts";
import { type Enqueued, SIGHTINGS_KEPT_MS } from "../runs/store.ts";
import { isFault, messageOf, unlessFault } from "../util/fault.ts";
import { limiter, unlessAborted } from "../util/waiting.ts";
import { enqueueFiring, type Firing } from "./event.ts";

export const DAY_MS = 86_400_000;
export const TIME_CHECK_MS = 30_000;
const ROOM_CHECK_MS = 10;

export type TriggerApp = Pick<App, "config" | "clock" | "entropy" | "bus" | "lifecycle" | "agents" | "runs" | "store">;

/** A trigger that is set up. It fires from when it is run until `signal` aborts. */
export interface ArmedTrigger {
  run(signal: AbortSignal): Promise<void>;
  /** False when a reload has replaced something that it holds. */
  fits?(agent: LoadedAgent): boolean;
  close?(): void;
}

/** How every trigger gets its runs into the store. Retries, overlap and notifications are the store's from there on. */
export class Firings {
  /** By agent, when its triggers may fire again after a crash loop. */
  readonly #cooldownUntil = new Map<string, number>();
  /** Only under `--max-runs`: the runs that count towards it, and whether each is over. */
  readonly #counted = new Map<string, boolean>();
  readonly #inTurn: ReturnType<typeof limiter>;
  /** Resolves at the next change to any run. */
  #changed: PromiseWithResolvers<void> | undefined;

  constructor(
    readonly app: TriggerApp,
    /** Resolves when results so far have been taken, so that a slow reader slows the triggers. */
    private readonly resultsTaken: () => Promise<void>,
  ) {
    this.#inTurn = limiter(app.config.maxRuns === undefined ? Number.POSITIVE_INFINITY : 1);
    app.runs.onAnyChange(() => {
      this.#changed?.resolve();
      this.#changed = undefined;
    });
    app.runs.onSettled((run) => run.terms?.retriesCrashes && this.#settledHere(run));
  }

  /** Makes a run of the agent that has this name now. Undefined if filtered, after a drain, or past `--max-runs`. */
  enqueue(
    trigger: string,
    name: string,
    firingFor: (agent: LoadedAgent) => Firing | undefined,
  ): Promise<Enqueued | undefined> {
    return this.fire(trigger, name, async () => {
      const agent = this.app.agents.named(name);
      const firing = agent && firingFor(agent);
      return firing && enqueueFiring(this.app, agent, firing);
    });
  }

  /** Waits until the agent has fewer than `limit` runs queued, and gives how many fewer. 0 once `signal` aborts. */
  async waitForRoom(name: string, signal: AbortSignal, limit = this.app.config.runtime.queued_runs): Promise<number> {
    const { agents, store, clock } = this.app;
    while (!signal.aborted) {
      this.#changed ??= Promise.withResolvers();
      const [agent, changed] = [agents.named(name), this.#changed.promise];
      const queued = agent && (await this.withRetries(name, () => store.countQueued(agents.queueOf(agent), limit)));
      if (queued !== undefined && queued < limit) return limit - queued;
      await Promise.all([unlessAborted(changed, signal), clock.sleep(ROOM_CHECK_MS, signal)]);
    }
    return 0;
  }

  /** Timers ignore a change of the system's time, so a long wait checks it at instants that all schedules share. */
  async sleepUntil(time: number, signal: AbortSignal): Promise<void> {
    const { clock } = this.app;
    for (let now = clock.now(); now < time && !signal.aborted; now = clock.now()) {
      await clock.sleep(Math.min(time - now, TIME_CHECK_MS - (now % TIME_CHECK_MS)), signal);
    }
  }

  /** Has the store forget the deliveries or files that are long gone. `kept` are those that are still there. */
  async forgetOld(scope: string, kept: readonly string[]): Promise<void> {
    await this.withRetries(scope, () => this.app.store.forgetSightings(scope, SIGHTINGS_KEPT_MS, kept));
  }

  /** Calls `begin` once the process takes new work, and counts the run that it gives. */
  async fire(trigger: string, name: string, begin: () => Promise<Enqueued | undefined>): Promise<Enqueued | undefined> {
    const { config, bus } = this.app;
    await this.#waitUntilReady(name);
    return this.#inTurn(async () => {
      if (this.#counted.size >= (config.maxRuns ?? Number.POSITIVE_INFINITY)) return undefined;
      const enqueued = await this.withRetries(trigger, begin);
      if (enqueued?.type !== "created") return enqueued;
      const { id } = enqueued.run;
      bus.emit("info", "trigger.fired", { run_id: id, trigger });
      if (config.maxRuns === undefined) return enqueued;
      this.#count(id, false);
      void this.waitFor(trigger, id, (status) => this.#isOver(status)).then(() => this.#count(id, true));
      return enqueued;
    });
  }

  /** The run once it has ended, in whichever process. Undefined after a drain. */
  waitFor(trigger: string, id: string, reached = isTerminal): Promise<Run | undefined> {
    const { runs, lifecycle } = this.app;
    return this.withRetries(trigger, () => unlessFault("not_found", runs.settled(id, lifecycle.draining, reached)));
  }

  /** Waits longer after each failure in a row. A drain ends the wait. */
  backOff(trigger: string, failures: number, detail: string): Promise<void> {
    const { clock, entropy, bus, lifecycle, config } = this.app;
    const waitMs = retryDelayMs(failures, config.outageTimeoutMs, entropy.fraction());
    bus.emit("warn", "trigger.retry", { trigger, detail, retry_in_ms: waitMs });
    return clock.sleep(waitMs, lifecycle.draining);
  }

  /** Goes on trying while the store or a server is down. Undefined after a drain. */
  async withRetries<T>(trigger: string, action: () => Promise<T>): Promise<T | undefined> {
    for (let failures = 1; !this.app.lifecycle.draining.aborted; failures++) {
      try {
        return await action();
      } catch (error) {
        if (!isFault(error, "store") && !isFault(error, "mcp")) throw error;
        await this.backOff(trigger, failures, messageOf(error));
      }
    }
    return undefined;
  }

  /** With no store an approval is asked for on the terminal, so the process must stay for it. */
  #isOver(status: RunStatus): boolean {
    return this.app.store.durable ? isSettled(status) : isTerminal(status);
  }

  #count(id: string, isOver: boolean): void {
    const { config, lifecycle } = this.app;
    if (config.maxRuns === undefined) return;
    this.#counted.set(id, isOver || this.#counted.get(id) === true);
    const isAllOver = this.#counted.size >= config.maxRuns && this.#counted.values().every(Boolean);
    if (isAllOver) lifecycle.drain("--max-runs");
  }

  /** A run that an earlier process began counts too. */
  #settledHere({ id, agent, status, outcome }: Run): void {
    const { bus, clock, config } = this.app;
    this.#count(id, this.#isOver(status));
    if (!outcome || !isCrash(outcome)) return void this.#cooldownUntil.delete(agent);
    // A run ends as crashed only after several attempts have, so one such ending is enough.
    const cooldown_ms = config.runtime.breaker_cooldown_ms;
    this.#cooldownUntil.set(agent, clock.monotonic() + cooldown_ms);
    bus.emit("error", "trigger.breaker.opened", { agent, cooldown_ms });
  }

  async #waitUntilReady(name: string): Promise<void> {
    const { clock, lifecycle } = this.app;
    await this.resultsTaken();
    const cooldownMs = (this.#cooldownUntil.get(name) ?? 0) - clock.monotonic();
    if (cooldownMs > 0) await clock.sleep(cooldownMs, lifecycle.draining);
    await lifecycle.until(() => lifecycle.ready, lifecycle.draining);
  }
}
