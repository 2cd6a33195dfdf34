import type { Usage } from "../model/usage.ts";
import type { Entry } from "./journal.ts";
import type { Outcome } from "./outcome.ts";
import type { Artifact, Run, Subscriber, Wait } from "./run.ts";
import type { Balance, ReservationKey, Spend, UsageQuery, UsageRow } from "./spending.ts";

/** The right to write to a run. A write whose `attempt` is no longer the run's is a `fenced` fault. */
export type Lease = Pick<Run, "id" | "attempt" | "sessionId" | "key">;

/** The store keeps each key's last value. */
export interface Mark {
  readonly key: string;
  readonly value: string;
}

export interface MessageKey {
  /** The same for every attempt, and for each target of one event. */
  readonly id: string;
  /** Stands for a destination whose URL is a secret. Only a process that knows it can deliver. */
  readonly target: string;
  readonly runId: string;
}

/** Something that must leave the process, kept until it has. */
export interface Message extends MessageKey {
  readonly event: string;
  readonly body: string;
  /** What is needed to add an approval's link to the body as it is sent. */
  readonly link?: { readonly approvalId: string; readonly publicUrl: string; readonly format: Subscriber["format"] };
  readonly createdAt: number;
}

/** How an attempt gives its run up: ended, suspended on `waitIds`, or queued again. */
export type Release =
  | { readonly outcome: Outcome; readonly waitIds?: readonly string[] }
  /** A cancel cuts the wait short, unless the run is in its workflow's `finally`. */
  | { readonly retryInMs: number; readonly isFinal?: boolean };

/** Written whole or not at all. Sending the same `batch` number again, after a lost connection, writes nothing. */
export interface RunWrite {
  /** Counts the attempt's writes from 1. */
  readonly batch: number;
  readonly entries: readonly Entry[];
  /** One whose id the run already has replaces it. */
  readonly artifacts: readonly Artifact[];
  readonly waits: readonly Wait[];
  readonly messages: readonly Message[];
  readonly spend: readonly Spend[];
  /** The reservations of calls that are over. */
  readonly settled: readonly string[];
  /** The run's total so far. */
  readonly usage: Usage;
  /** The attempt got a step further, so it does not count towards those that die at one step. */
  readonly madeProgress: boolean;
  /** Present on the attempt's last write. An ending expires the run's pending waits. */
  readonly release?: Release;
}

export type Written = Pick<Run, "status" | "updatedAt">;

interface StoredEntry {
  /** Counts a session's entries from 1, without gaps. */
  readonly seq: number;
  readonly runId: string;
  readonly entry: Entry;
}

/** Bounded in rows and in bytes. */
export interface JournalPage {
  readonly entries: readonly StoredEntry[];
  readonly mayHaveMore: boolean;
}

interface WaitQuery {
  readonly runId: string;
  readonly kind?: Wait["kind"];
  readonly pendingOnly: boolean;
  readonly limit: number;
}

/** What agents have spent. A run's write adds to it, and retention leaves it alone. */
export interface Ledger {
  usage(query: UsageQuery): Promise<UsageRow[]>;
  /** For that day and its month. */
  balance(agent: string, day: string): Promise<Balance>;
  /** Reserves what `decide` gives as `usd`, if anything, while no other process can reserve for that agent. */
  reserve<Decision extends { readonly usd?: number }>(
    key: ReservationKey,
    decide: (balance: Balance) => Decision,
  ): Promise<Decision>;
  /** Stores the messages, unless `value` is already the key's. True if it was not. */
  addMessagesOnce(mark: Mark, messages: readonly Message[]): Promise<boolean>;
  /** Makes the agents' runs that wait for a budget claimable now. */
  wakePostponed(agents: readonly string[]): Promise<void>;
}

/** What an attempt at a run needs. A job with no store has only this. */
export interface JournalStore {
  readonly ledger?: Ledger;
  write(lease: Lease, write: RunWrite): Promise<Written>;
  /** In order, after a `seq`, or from the latest entry that holds the run's whole state. */
  journal(runId: string, after: number | "checkpoint"): Promise<JournalPage>;
  /** The `seq` of the run's first entry, or the one that it will get. */
  firstSeq(run: Pick<Run, "id" | "sessionId">): Promise<number>;
  /** A session's entries from before a `seq`, newest first. */
  journalBefore(sessionId: string, seq: number): Promise<JournalPage>;
  getArtifact(runId: string, id: string): Promise<Artifact | undefined>;
  /** Oldest first. */
  listWaits(query: WaitQuery): Promise<Wait[]>;
}
