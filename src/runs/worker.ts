import type { Agents } from "../agents/agents.ts";
import type { LoadedAgent } from "../agents/loaded-agent.ts";
import { isFault, messageOf } from "../util/fault.ts";
import { coalesced } from "../util/waiting.ts";
import type { Change } from "./changes.ts";
import { CANCELLED, type Executor, type Started } from "./executor.ts";
import { type Claim, isSettled, type NewRun, type Run } from "./run.ts";
import type { Runtime } from "./runtime.ts";
import { type Enqueued, type EnqueueOptions, type LeaseTerms, leaseLost, SERVING_LEASES, type Store } from "./store.ts";

const RETRY_MS = 1000;
/** Over a lease, so that a worker which lost a run to a failed write renews once more, and can claim it again. */
const BEATS_UNTIL_IDLE = 5;
const CLAIMED_AT_ONCE = 100;

interface WorkerOptions {
  readonly slots: number;
  readonly leaseMs: number;
  /** It claims from its agents' queues. Otherwise it works only on the runs that it is told to adopt. */
  readonly servesQueues: boolean;
}

type Held = Started & { readonly claim: Claim };

/** Claims runs from the store while it has a free slot, and keeps their leases while the executor has them. */
export class Worker {
  /** They hear each run as an attempt here leaves it. */
  readonly listeners: ((run: Run) => void)[] = [];
  readonly #terms: LeaseTerms;
  readonly #held = new Map<string, Held>();
  readonly #adopted = new Map<string, LoadedAgent>();
  /** The queues that may have a run to claim, the longest unserved first. */
  readonly #due = new Set<string>();
  /** Slots that are promised to a claim that is under way. */
  #reserved = 0;
  #isStarted = false;
  /** Heartbeats since this worker last held a run or asked for one. */
  #quietBeats = 0;
  #cancelSweep = (): void => {};
  #cancelHeartbeat = (): void => {};
  readonly #wake = coalesced(Promise.resolve(), () => this.#claimAll().catch(this.#storeFailed));
  readonly #sweep = coalesced(Promise.resolve(), () => this.#findDue().catch(this.#storeFailed));

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly agents: Agents,
    private readonly executor: Executor,
    private readonly options: WorkerOptions,
  ) {
    this.#terms = { holder: runtime.entropy.ulid(), leaseMs: options.leaseMs };
  }

  get active(): number {
    return this.#held.size;
  }

  /** How many more runs of the queue would start here at once. */
  roomIn(queue: string): number {
    const agent = this.#queues.get(queue);
    return agent && this.#mayClaim(agent) && this.#due.size === 0 ? this.#freeSlots : 0;
  }

  async start(): Promise<void> {
    if (this.#isStarted) return;
    this.#isStarted = true;
    const lookAgain = (): void => {
      if (this.options.servesQueues) void this.#renewAll();
      void this.#sweep();
    };
    this.runtime.lifecycle.onChange(lookAgain);
    this.runtime.health?.onChange(lookAgain);
    this.agents.onChange(lookAgain);
    void this.#sweep();
    await this.#heartbeat();
  }

  stop(): void {
    this.#isStarted = false;
    this.#cancelSweep();
    this.#cancelHeartbeat();
  }

  /** Stores a run of `agent`'s. If it is next and there is a slot, it is claimed in the same transaction. */
  async enqueue(run: NewRun, agent: LoadedAgent, options: EnqueueOptions): Promise<Enqueued> {
    const takesIt = agent.hasModel && this.#mayClaim(agent) && this.#freeSlots > 0 && this.#due.size === 0;
    const enqueued = await this.#reserving(Number(takesIt), async () => {
      const result = await this.store.enqueue(run, { ...options, claim: takesIt ? this.#terms : undefined });
      if (result.type === "created" && result.claim) this.#launch(result.claim, agent);
      return result;
    });
    if (enqueued.type === "created" && !enqueued.claim) await this.adopt(run.id, agent);
    if (this.#due.size > 0) void this.#wake();
    return enqueued;
  }

  /** Has a process that serves no queue work on this run whenever it can be claimed, until it settles. */
  async adopt(runId: string, agent: LoadedAgent): Promise<void> {
    if (this.options.servesQueues || !agent.hasModel) return;
    this.#adopted.set(runId, agent);
    await this.#wake();
    void this.#sweep();
  }

  hear({ kind, runId, queue }: Change): void {
    const held = runId === undefined ? undefined : this.#held.get(runId);
    if (kind === "cancel") void (held ? this.#renew([held]) : runId === undefined && this.#renewAll());
    if (kind === "settled") for (const each of runId === undefined ? this.#held.values() : [held]) each?.waitSettled();
    if (kind === "scheduled" || (kind === "queued" && queue === undefined)) void this.#sweep();
    if (kind === "queued" && queue !== undefined && this.#queues.has(queue)) this.#due.add(queue);
    if (kind === "queued" || (!held && this.#adopted.has(runId ?? ""))) void this.#wake();
  }

  /** This process's attempt at the run, if it is making one. */
  attemptAt(runId: string): Promise<Run> | undefined {
    return this.#held.get(runId)?.left;
  }

  /** Makes an attempt at a run that nobody holds, without waiting for a slot. With no `agent`, it is cancelled. */
  async runIfUnheld(runId: string, agent?: LoadedAgent): Promise<Run | undefined> {
    const [claim] = await this.store.claim({ runId }, this.#terms);
    return claim && this.#launch(claim, agent ?? this.agents.queues.get(claim.queue));
  }

  /** Resolves when no run is at work in this process. */
  async idle(): Promise<void> {
    do await Promise.allSettled([this.#wake(), ...[...this.#held.values()].map(({ left }) => left)]);
    while (this.#held.size > 0);
  }

  get #queues(): ReadonlyMap<string, LoadedAgent> {
    return this.options.servesQueues ? this.agents.queues : new Map();
  }

  get #freeSlots(): number {
    return this.options.slots - this.#held.size - this.#reserved;
  }

  #keepsOthersWaiting(name: string): boolean {
    return this.#freeSlots <= 0 && this.#due.values().some((queue) => this.#queues.get(queue)?.name !== name);
  }

  #mayClaim(agent: LoadedAgent): boolean {
    const { lifecycle, health } = this.runtime;
    // A job's own run gets an ending even in a drain.
    if (!this.options.servesQueues) return this.#isStarted && (lifecycle.draining.aborted || !lifecycle.paused);
    // A lame duck leaves a shared queue to others. Nobody else could finish what is in its own memory.
    const isOpen = this.store.durable ? lifecycle.accepting : !lifecycle.draining.aborted;
    return this.#isStarted && isOpen && !lifecycle.paused && !health?.pausesClaiming(agent.name, this.store.durable);
  }

  async #reserving<T>(slots: number, work: () => Promise<T>): Promise<T> {
    if (slots > 0) this.#endIdling();
    this.#reserved += slots;
    try {
      return await work();
    } finally {
      this.#reserved -= slots;
    }
  }

  async #claimAll(): Promise<void> {
    for (const queue of this.#due) {
      const limit = Math.min(this.#freeSlots, CLAIMED_AT_ONCE);
      if (limit <= 0) break;
      this.#due.delete(queue);
      const agent = this.#queues.get(queue);
      if (!agent || !this.#mayClaim(agent)) continue;
      await this.#reserving(limit, async () => {
        const claims = await this.store.claim({ queue, limit }, this.#terms);
        for (const claim of claims) this.#launch(claim, agent);
        if (claims.length === limit) this.#due.add(queue);
      });
    }
    for (const [runId, agent] of this.#adopted) {
      if (this.#held.has(runId) || this.#freeSlots <= 0 || !this.#mayClaim(agent)) continue;
      const [claim] = await this.store.claim({ runId }, this.#terms);
      if (claim) this.#launch(claim, agent);
      else if (isSettled((await this.store.getRun(runId))?.status ?? "cancelled")) this.#adopted.delete(runId);
    }
  }

  #launch(claim: Claim, agent: LoadedAgent | undefined): Promise<Run> {
    const { bus } = this.runtime;
    this.#endIdling();
    const release = agent && this.agents.hold(agent);
    const attempt = this.executor.start(claim, agent, () => this.#keepsOthersWaiting(claim.agent));
    const left = attempt.left.finally(() => {
      if (this.#held.get(claim.id)?.claim === claim) this.#held.delete(claim.id);
      release?.();
    });
    this.#held.set(claim.id, { ...attempt, left, claim });
    left
      .then(
        (run) => {
          if (isSettled(run.status)) this.#adopted.delete(run.id);
          if (this.agents.hasRetired) void this.#sweep();
          for (const listener of this.listeners) listener(run);
        },
        (error: unknown) => {
          const level = isFault(error, "fenced") ? "warn" : "error";
          bus.emit(level, "store.failed", { run_id: claim.id, detail: messageOf(error) });
        },
      )
      .then(this.#wake);
    return left;
  }

  #heartbeat(): Promise<void> {
    this.#quietBeats = this.#held.size > 0 ? 0 : this.#quietBeats + 1;
    this.#awaitHeartbeat();
    return this.#isStarted ? this.#renewAll() : Promise.resolve();
  }

  /** Four in each lease, so that a slow renewal or two lose nothing. An idle worker need only stay listed. */
  #awaitHeartbeat(): void {
    this.#cancelHeartbeat();
    if (!this.#isStarted || !this.store.durable) return;
    const leases = this.#quietBeats > BEATS_UNTIL_IDLE ? SERVING_LEASES * 0.75 : 1 / 4;
    this.#cancelHeartbeat = this.runtime.clock.after(this.options.leaseMs * leases, () => void this.#heartbeat());
  }

  #endIdling(): void {
    const wasIdle = this.#quietBeats > BEATS_UNTIL_IDLE;
    this.#quietBeats = 0;
    if (wasIdle) this.#awaitHeartbeat();
  }

  async #renewAll(): Promise<void> {
    if (!this.store.durable || (this.#held.size === 0 && !this.options.servesQueues)) return;
    await this.#renew([...this.#held.values()], this.runtime.lifecycle.accepting ? [...this.#queues.keys()] : []);
  }

  async #renew(attempts: readonly Held[], queues?: readonly string[]): Promise<void> {
    const leases = attempts.map(({ claim }) => claim);
    // A store that is down is met by the next write, and fencing keeps that safe.
    const kept = await this.store.renew(leases, this.#terms, queues).catch(() => undefined);
    for (const { claim, abort } of kept ? attempts : []) {
      const lease = kept?.get(claim.id);
      if (!lease) abort(leaseLost(claim));
      else if (lease.cancelRequested) abort(CANCELLED);
    }
  }

  /** No notice comes when a start time, a lease or a wait falls due, so one timer waits for the next that will. */
  async #findDue(): Promise<void> {
    if (!this.#isStarted) return;
    const { leaseMs } = this.options;
    const waitMs = (await this.store.expireWaits()) ?? Number.POSITIVE_INFINITY;
    const queues = this.options.servesQueues ? await this.store.dueIn([...this.#queues.keys()]) : [];
    // Another process may take a lease and die without our hearing of either.
    let nextMs = Math.min(waitMs, this.store.durable ? leaseMs : waitMs);
    const soonMs = Math.min(RETRY_MS, leaseMs / 4);
    for (const [queue, dueInMs] of queues) {
      if (dueInMs <= 0) this.#due.add(queue);
      nextMs = Math.min(nextMs, dueInMs > 0 ? dueInMs : soonMs);
    }
    if (this.agents.hasRetired) {
      const inUse = await this.store.queuesInUse();
      this.agents.keepRetired((queue) => inUse.has(queue));
    }
    this.#sweepIn(this.#adopted.size > 0 ? Math.min(nextMs, soonMs) : nextMs);
    void this.#wake();
  }

  #sweepIn(ms: number): void {
    this.#cancelSweep();
    if (this.#isStarted && Number.isFinite(ms)) this.#cancelSweep = this.runtime.clock.after(ms, this.#sweep);
  }

  readonly #storeFailed = (error: unknown): void => {
    if (this.#isStarted) this.runtime.bus.emit("error", "store.failed", { detail: messageOf(error) });
    this.#sweepIn(RETRY_MS);
  };
}
