import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { StoredEvent } from "../telemetry/event.ts";
import { Fault, isFault } from "../util/fault.ts";
import { MAX_JSON_DEPTH, nestsDeeperThan } from "../util/json.ts";
import { Listeners } from "../util/listeners.ts";
import { excerpt, matchesGlob } from "../util/text.ts";
import { onAbort, unlessAborted } from "../util/waiting.ts";
import type { Change } from "./changes.ts";
import { eventOf, traceIdOf } from "./events.ts";
import { readJournal } from "./journal-writer.ts";
import { newRun, type Submission } from "./new-run.ts";
import { isSettled, isTerminal, type Run, type RunStatus, SIGNAL_NAME, whyUnserved } from "./run.ts";
import type { Runtime } from "./runtime.ts";
import {
  type Enqueued,
  type EnqueueOptions,
  type Page,
  pageOf,
  type RunHead,
  type RunQuery,
  type SentSignal,
  type Store,
} from "./store.ts";
import type { Worker } from "./worker.ts";

const MAX_CANCELLED = 10_000;

/** Whose runs someone may see. What is absent does not narrow it. */
export type View = Pick<RunQuery, "owners" | "agents">;

export function isInView({ owner, agent }: { owner: string; agent?: string }, view: View): boolean {
  return (view.owners?.includes(owner) ?? true) && (agent === undefined || (view.agents?.includes(agent) ?? true));
}

/** The one way to start, watch, retry and cancel runs, whoever asks. */
export class RunService {
  readonly #changes = new Listeners<void>();
  readonly #anyChanges: ((id: string | undefined) => void)[] = [];

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly worker: Worker,
  ) {}

  hear({ kind, runId }: Change): void {
    if (kind === "outbox" || kind === "schedule" || kind === "scheduled" || kind === "settled") return;
    this.#changes.tell(runId);
    for (const listener of this.#anyChanges) listener(runId);
  }

  async enqueue(agent: LoadedAgent, submission: Submission, options: Omit<EnqueueOptions, "claim">): Promise<Enqueued> {
    return this.worker.enqueue(newRun(this.runtime, agent, submission, this.store.durable), agent, options);
  }

  /** Queues a run. One that already has the id and the same task is left as it is. */
  async submit(agent: LoadedAgent, submission: Submission): Promise<{ readonly run: Run; readonly created: boolean }> {
    const wanted = newRun(this.runtime, agent, submission, this.store.durable);
    const isUnique = (submission.id ?? submission.sessionId ?? submission.key) === undefined;
    const stored = await this.worker.enqueue(wanted, agent, { isUnique });
    if (!("run" in stored)) throw new Fault("not_found", `the agent ${agent.name} has no session ${wanted.sessionId}`);
    if (stored.run.taskHash !== wanted.taskHash || stored.run.owner !== wanted.owner) {
      throw new Fault("conflict", `the run id ${wanted.id} belongs to another task; give this one a new id`);
    }
    return { run: stored.run, created: stored.type === "created" };
  }

  /** Queues a run that ended without completing, to go on from its last step. Any other is left as it is. */
  async retry(id: string): Promise<Run> {
    return (await this.store.retry(id)) ?? this.get(id);
  }

  /** For a job that is given again: its run goes on here, unless it completed or refused. */
  async resubmit(agent: LoadedAgent, submission: Submission, earlier: Run): Promise<Run> {
    // An approval that has run out lets its run go on.
    await this.store.expireWaits();
    // A run that never took a step is bound by nothing, so a mistake in its rules can be corrected.
    const isUntouched = earlier.usage.model_calls + earlier.usage.tool_calls === 0;
    const replacement = isUntouched ? newRun(this.runtime, agent, submission, this.store.durable) : undefined;
    const run = (await this.store.retry(earlier.id, replacement)) ?? earlier;
    await this.worker.adopt(run.id, agent);
    return run;
  }

  /** Gives the run as it is afterwards. */
  async signal(id: string, signal: SentSignal, view?: View): Promise<Run> {
    if (!SIGNAL_NAME.test(signal.name))
      throw new Fault("invalid", "a signal's name is 1 to 200 letters, digits or any of _ . : @ -");
    if (nestsDeeperThan(signal.body, MAX_JSON_DEPTH))
      throw new Fault("invalid", `the body nests deeper than ${MAX_JSON_DEPTH} levels`);
    const { status } = await this.get(id, view);
    const awaited = isTerminal(status) ? undefined : await this.#awaitedSignals(id);
    if (awaited && !awaited.some((glob) => matchesGlob(glob, signal.name))) {
      const fix =
        awaited.length > 0 ? `its steps wait for ${excerpt(awaited.join(", "))}` : "it has no step that waits for one";
      throw new Fault("invalid", `the run ${id} cannot take the signal ${signal.name}: ${fix}`);
    }
    const result = await this.store.signal(id, this.runtime.mask.conceal(signal));
    if (result === "ended") throw new Fault("conflict", `the run ${id} has ended, so no step will take the signal`);
    if (result === "full") throw new Fault("full", `the run ${id} has too many signals that no step has taken`);
    return this.get(id);
  }

  /** Undefined until the run has begun, as any worker of its agent may give it its workflow. */
  async #awaitedSignals(id: string): Promise<readonly string[] | undefined> {
    for await (const { entry } of readJournal(this.store, id, 0)) {
      if (entry.type === "workflow") return entry.signals;
      if (entry.type === "message") return [];
    }
    return undefined;
  }

  /** One that is outside the view is not found. */
  async get(id: string, view: View = {}): Promise<Run> {
    const run = await this.store.getRun(id);
    if (!run || !isInView(run, view)) throw new Fault("not_found", `there is no run ${id}`);
    return run;
  }

  heads(query: RunQuery): Promise<RunHead[]> {
    return this.store.listRunHeads(query);
  }

  /** Large runs make the page shorter than `limit`. */
  list(query: RunQuery): Promise<Run[]> {
    return this.store.listRuns(query);
  }

  async page(query: RunQuery): Promise<Page<Run>> {
    const items = await this.list(query);
    return pageOf(items, items.at(-1)?.id, (after) => this.heads({ ...query, after, limit: 1 }));
  }

  /** Gives the function that says why a waiting run has nobody to take it, if that is so. */
  async unserved(): Promise<(run: Run) => string | undefined> {
    const served = this.store.durable ? await this.store.servedQueues() : undefined;
    return ({ status, queue }) =>
      (status === "queued" || status === "suspended") && served?.has(queue) === false ? whyUnserved(queue) : undefined;
  }

  /** The run as it is afterwards: cancelled, or flagged for whoever holds it. One that has ended is left alone. */
  async cancel(id: string, view?: View): Promise<Run> {
    const run = await this.get(id, view);
    if (isTerminal(run.status)) return run;
    await this.store.requestCancel(id);
    // An attempt here may have been just about to queue the run again.
    const left = await this.worker.attemptAt(id);
    if (left && isTerminal(left.status)) return left;
    return (await this.worker.runIfUnheld(id)) ?? (await this.worker.attemptAt(id)) ?? this.get(id);
  }

  /** Cancels the runs at work in this process, and the waiting ones unless other processes may share the store. */
  async cancelAll(agents: readonly string[]): Promise<Run[]> {
    const { durable } = this.store;
    const statuses: RunStatus[] = durable ? ["running"] : ["queued", "suspended", "running"];
    const live = await this.heads({ statuses, agents, limit: MAX_CANCELLED });
    const ids = live.map(({ id }) => id).filter((id) => !durable || this.isHere(id));
    // All are flagged first, so that none starts work in a slot that another leaves.
    await Promise.all(ids.map((id) => this.store.requestCancel(id)));
    return Promise.all(ids.map((id) => this.cancel(id)));
  }

  isHere(id: string): boolean {
    return this.worker.attemptAt(id) !== undefined;
  }

  /** Hears each run that ends or is suspended in this process. */
  onSettled(listener: (run: Run) => void): void {
    this.worker.listeners.push((run) => isSettled(run.status) && listener(run));
  }

  /** Waits until the run has ended or is suspended, or for another status. Undefined if `signal` aborts first. */
  async settled(
    id: string,
    signal: AbortSignal,
    reached: (status: RunStatus) => boolean = isSettled,
  ): Promise<Run | undefined> {
    for await (const _ of this.#eachChange(id, signal)) {
      const here = this.worker.attemptAt(id)?.catch((error: unknown) => {
        if (!isFault(error, "fenced")) throw error;
        return this.get(id);
      });
      const run = await unlessAborted(here ?? this.get(id), signal);
      if (run && reached(run.status)) return run;
    }
    return undefined;
  }

  /** The events stored so far. */
  async *events(run: Run, afterSeq = 0): AsyncGenerator<StoredEvent> {
    const traceId = traceIdOf(run);
    for await (const { seq, entry } of readJournal(this.store, run.id, afterSeq)) {
      yield { ...eventOf(entry, run.id, traceId), seq };
    }
  }

  /** Stored events, then new ones as they come, until the run has ended or reached another status. */
  async *follow(
    id: string,
    afterSeq: number,
    signal: AbortSignal,
    reached: (status: RunStatus) => boolean = isTerminal,
  ): AsyncGenerator<StoredEvent> {
    let seq = afterSeq;
    for await (const _ of this.#eachChange(id, signal)) {
      // Read first, so that the events below include all that led to this status.
      const run = await this.get(id);
      for await (const event of this.events(run, seq)) {
        seq = event.seq;
        yield event;
      }
      if (reached(run.status)) return;
    }
  }

  /** Hears that the run has new events or a new status, in any process. */
  onChange(id: string, listener: () => void): () => void {
    return this.#changes.add(id, listener);
  }

  /** The same for every run. With no id, any may have changed. */
  onAnyChange(listener: (id: string | undefined) => void): void {
    this.#anyChanges.push(listener);
  }

  /** Yields at once, and then whenever the run has changed since the last time. */
  async *#eachChange(id: string, signal: AbortSignal): AsyncGenerator<void> {
    let changed = Promise.withResolvers<void>();
    const stops = [this.onChange(id, () => changed.resolve()), onAbort(signal, () => changed.resolve())];
    try {
      while (!signal.aborted) {
        changed = Promise.withResolvers();
        yield;
        await changed.promise;
      }
    } finally {
      for (const stop of stops) stop();
    }
  }
}
