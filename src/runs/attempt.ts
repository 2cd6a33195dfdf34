import type { Usage } from "../model/usage.ts";
import type { Event, EventOf, Level } from "../telemetry/event.ts";
import type { NotedEvents } from "../telemetry/events/run.ts";
import { localDate } from "../util/time-zone.ts";
import { parseTraceparent } from "../util/trace.ts";
import { apply } from "./apply.ts";
import { eventOf, traceIdOf } from "./events.ts";
import type { Entries, Entry, EntryType } from "./journal.ts";
import type { JournalStore, Mark, Message } from "./journal-store.ts";
import { JournalWriter, readJournal } from "./journal-writer.ts";
import { messagesFor } from "./notification.ts";
import type { Claim, Subscriber, Wait } from "./run.ts";
import { RunControl } from "./run-control.ts";
import type { Runtime } from "./runtime.ts";
import { newState } from "./state.ts";

const MAX_WAITS = 100_000;

export interface AttemptOptions {
  readonly store: JournalStore;
  readonly deadlineMs: number;
  /** Says which day a call's cost belongs to. */
  readonly timezone: string;
  readonly retryWritesForMs: number;
  readonly subscribers: readonly Subscriber[];
  /** Hears what is added to the outbox. */
  onMessages?(messages: readonly Message[]): void;
}

/** One claim on a run: its state, and the journal that is the only way to change it. */
export class Attempt {
  readonly state = newState();
  /** The run's waits by id, as they were when the attempt began or made them. Only a workflow keeps them current. */
  readonly waits = new Map<string, Wait>();
  /** What earlier attempts stored about workflows, and how each left the run. */
  readonly earlierSteps: Entry[] = [];
  /** They hear that one of the waits may have been settled. */
  readonly waitListeners = new Set<() => void>();
  readonly store: JournalStore;
  readonly control: RunControl;
  readonly journal: JournalWriter;
  readonly traceId: string;
  readonly span: { readonly span_id: string; readonly parent_span_id?: string };

  constructor(
    readonly runtime: Runtime,
    readonly run: Claim,
    private readonly options: AttemptOptions,
  ) {
    const { store, deadlineMs, retryWritesForMs: retryForMs } = options;
    const { id, attempt, sessionId, key, task } = run;
    this.store = store;
    this.traceId = traceIdOf(run);
    this.span = { span_id: runtime.entropy.hex(8), parent_span_id: parseTraceparent(task.traceparent ?? "")?.spanId };
    this.control = new RunControl(
      runtime.clock,
      runtime.lifecycle,
      Math.min(deadlineMs, task.deadlineMs ?? deadlineMs),
    );
    const lease = { id, attempt, sessionId, key };
    this.journal = new JournalWriter(runtime, { store, lease, retryForMs, usage: () => this.state.usage });
  }

  /** Reads what earlier attempts stored, from the latest checkpoint on. */
  async restore(): Promise<void> {
    const { store, run, state, runtime } = this;
    for await (const { entry } of readJournal(store, run.id, "checkpoint")) {
      apply(state, entry);
      if (/^(workflow|step_|ended|requeued)/.test(entry.type)) this.earlierSteps.push(entry);
      if (entry.type === "result") runtime.heap.handled(entry.content.text.length);
    }
    // A large session is deleted in parts, and a run that went on from what is left would repeat calls.
    if (state.usage.model_calls < run.usage.model_calls || state.usage.tool_calls < run.usage.tool_calls) {
      throw new Error("part of the run's journal has been deleted, so the run cannot go on");
    }
    for (const wait of await store.listWaits({ runId: run.id, pendingOnly: false, limit: MAX_WAITS })) {
      // The call that waited for such an answer ended with its attempt.
      if (wait.kind === "approval" && wait.isLive && wait.status === "pending") this.withdraw(wait);
      else this.waits.set(wait.id, wait);
    }
    this.control.spend(state.time.spentMs);
  }

  /** Applies an entry to the state, adds it to the next write, and tells the log. */
  record<Type extends EntryType>(path: string, type: Type, fields: Entries[Type]): void {
    this.runtime.bus.publish(this.recordQuietly(path, type, fields));
  }

  /** As `record`, but leaves it to the caller to publish the event. */
  recordQuietly<Type extends EntryType>(path: string, type: Type, fields: Entries[Type]): Event {
    const { clock, mask } = this.runtime;
    const { subscribers, onMessages } = this.options;
    const detail = "detail" in fields && { detail: mask.redact(fields.detail) };
    const entry = { type, path, ts: clock.now(), ...mask.conceal({ ...fields, ...detail }) } as Entry;
    if ((entry.type === "reply" || entry.type === "model_failure") && entry.usage) this.#addSpend(entry, entry.usage);
    // A checkpoint holds the state that is already here.
    apply(this.state, entry.type === "compaction" ? { ...entry, state: undefined } : entry);
    this.journal.unwritten.entries.push(entry);
    const event = eventOf(entry, this.run.id, this.traceId);
    const messages = messagesFor(event, this.run, subscribers, mask);
    this.journal.unwritten.messages.push(...messages);
    if (messages.length > 0) onMessages?.(messages);
    return event;
  }

  note<Name extends keyof NotedEvents>(path: string, level: Level, event: Name, fields: NotedEvents[Name]): void {
    this.record(path, "note", { event: { level, event, ...fields } });
  }

  /** It is stored with the next entry. */
  addWait(wait: Wait): void {
    this.waits.set(wait.id, wait);
    this.journal.unwritten.waits.push(wait);
    // A later attempt would not read the newest, and would ask for them again for ever.
    if (this.waits.size > MAX_WAITS) {
      this.control.abort({ status: "failed", reason: "step", detail: `a run may have ${MAX_WAITS} waits` });
    }
  }

  /** Nobody can answer it any more. */
  withdraw(wait: Wait): Wait {
    const expired = { ...wait, status: "expired" } as const;
    this.addWait(expired);
    return expired;
  }

  /** An agent's turn needs all of its answers, where each of a workflow's branches goes on with its own. */
  wakesAlone(path: string): boolean {
    return this.state.workflow !== undefined || path.includes("/");
  }

  /** Stores what is recorded, without waiting for it. A failure stops the attempt. */
  save(): void {
    this.journal.flushSoon(this.control.fail);
  }

  /** Logs the event and posts it to the webhooks, unless any process has done so for this mark. */
  async tellOnce(mark: Mark, about: Omit<EventOf<"budget.exhausted">, "ts">): Promise<void> {
    const { clock, mask, bus } = this.runtime;
    const event = { ...about, ts: clock.now(), run_id: this.run.id, trace_id: this.traceId };
    const messages = messagesFor(event, this.run, this.options.subscribers, mask);
    if (!(await this.store.ledger?.addMessagesOnce(mark, messages))) return;
    this.options.onMessages?.(messages);
    bus.publish(event);
  }

  #addSpend({ ts: at, model }: { ts: number; model: string }, { cost_usd, tool_calls: _, ...counts }: Usage): void {
    if (!this.store.ledger) return;
    const { agent, owner } = this.run;
    this.journal.unwritten.spend.push({
      ...counts,
      at,
      day: localDate(at, this.options.timezone),
      agent,
      owner,
      model,
      runs: Number(this.state.usage.model_calls === 0),
      unpriced_calls: Number(cost_usd === null),
      cost_usd: cost_usd ?? 0,
    });
  }
}
