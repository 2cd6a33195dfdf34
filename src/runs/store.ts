import { Fault } from "../util/fault.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { Change, Relay } from "./changes.ts";
import type { JournalStore, Lease, Ledger, Mark, Message, MessageKey } from "./journal-store.ts";
import type { NoteStore } from "./notes.ts";
import type { Approval, Artifact, Claim, NewRun, Run, RunStatus, Session, Task, Wait, WaitAnswer } from "./run.ts";
import type { ScheduleStore } from "./schedules.ts";

/** For how many leases after its last renewal a process counts as serving its queues. */
export const SERVING_LEASES = 3;

export interface LeaseTerms {
  /** Names the process. */
  readonly holder: string;
  readonly leaseMs: number;
}

/** A webhook's delivery, or a file's content. `scope` stands for the trigger. */
export interface Sighting {
  readonly scope: string;
  readonly id: string;
}

/** Longer than a sender goes on trying, or lets someone send a delivery again. */
export const SIGHTINGS_KEPT_MS = 31 * 24 * 3_600_000;

export interface EnqueueOptions {
  /** What to do while a run with the same key has not ended. The default is to queue behind it. */
  readonly overlap?: "queue" | "skip" | "replace";
  /** No run is made if the store has seen it before. One that is skipped for an overlap counts as seen. */
  readonly sighting?: Sighting;
  /** No run is made if `value` is the last one that this key made a run for. */
  readonly deduplicate?: Mark;
  /** Its id, session and key were all just made up, so the store need not look for others that have them. */
  readonly isUnique?: boolean;
  /** Takes the run in the same transaction, if nothing is ahead of it. */
  readonly claim?: LeaseTerms;
}

export type Enqueued =
  | { readonly type: "created"; readonly run: Run; readonly claim?: Claim }
  /** `run` already had the id, or is the one that the new run would have overlapped. */
  | { readonly type: "exists" | "overlaps"; readonly run: Run }
  /** `runId` is the run that the first sighting made. */
  | { readonly type: "duplicate"; readonly runId?: string }
  /** The session is another owner's or another agent's. */
  | { readonly type: "foreign_session" };

export interface RunQuery {
  readonly owners?: readonly string[];
  readonly agents?: readonly string[];
  readonly sessionId?: string;
  readonly statuses?: readonly RunStatus[];
  /** Leaves out what was created before this time. */
  readonly since?: number;
  /** The id of the last run on the page before. */
  readonly after?: string;
  readonly limit: number;
}

export interface Page<Item> {
  readonly items: Item[];
  /** The `after` of the next page, if there is one. */
  readonly next: string | null;
}

/** `last` is the place of the last item, and `following` finds what comes after a place. */
export async function pageOf<Item>(
  items: Item[],
  last: string | undefined,
  following: (after: string) => Promise<readonly unknown[]>,
): Promise<Page<Item>> {
  return { items, next: last !== undefined && (await following(last)).length > 0 ? last : null };
}

/** The `after` of a page of sessions: a time and an id, so that it still works once that session is deleted. */
export const SESSION_PLACE = /^(\d{1,15}):(.+)$/;

export type SessionQuery = Omit<RunQuery, "sessionId" | "statuses">;

export interface ListedSession extends Session {
  readonly runs: number;
  /** Empty when it has no run. */
  readonly firstTask: Task;
}

export interface ApprovalQuery extends Pick<RunQuery, "agents" | "since" | "after" | "limit"> {
  readonly runId?: string;
  readonly statuses?: readonly Approval["status"][];
  readonly oldestFirst?: boolean;
}

export type ListedApproval = Approval & Pick<Run, "agent">;

/** A browser's login. It holds only hashes. */
interface Login {
  readonly id: string;
  readonly principal: string;
  readonly proof: string;
  readonly expiresAt: number;
}

/** What it costs nothing to know of a run, however large its task and its result are. */
export type RunHead = Pick<Run, "id" | "owner" | "agent" | "status" | "updatedAt">;

/** A page of runs or of waits ends with the one that takes it past this. */
export const PAGE_BYTES = 1024 * 1024;

export interface SentSignal {
  readonly name: string;
  readonly body: Json;
  readonly key?: string;
}

/** A step that is to make a call once, over all of an agent's runs. */
interface OnceHolder {
  readonly agent: string;
  readonly key: string;
  readonly lease: Pick<Lease, "id" | "attempt">;
  readonly path: string;
}

export type OnceClaim =
  /** `inDoubt`: an earlier holder may have made the call. */
  | { readonly type: "claimed"; readonly inDoubt: boolean }
  | { readonly type: "busy"; readonly runId: string }
  | { readonly type: "done"; readonly result: Json };

/** What some agents have waiting, across all processes. */
export interface Backlog {
  readonly queuedRuns: number;
  /** The longest that a queued run has been free to start. */
  readonly oldestDueMs: number;
  readonly pendingWaits: number;
  readonly unsentMessages: number;
}

/** The only scheduler. Every method rejects with a `store` fault when the store cannot be reached or written. */
export interface Store extends JournalStore {
  /** Outlives the process, and other processes may share it. */
  readonly durable: boolean;
  readonly ledger: Ledger;
  readonly notes: NoteStore;
  readonly schedules: ScheduleStore;

  /** Returns the session that already has the id, if one does. */
  createSession(session: Session): Promise<Session>;
  getSession(id: string): Promise<Session | undefined>;
  /** Newest first, up to `limit` or `PAGE_BYTES`. */
  listSessions(query: SessionQuery): Promise<Page<ListedSession>>;
  /** Of all that have runs, spend, notes or schedules, in order. */
  agentNames(): Promise<string[]>;
  /** Deletes it with its runs and all that they have. If one has not ended, gives that run's id instead. */
  deleteSession(id: string): Promise<{ readonly unfinished?: string }>;

  /** Queues the run, creating its session if need be. */
  enqueue(run: NewRun, options?: EnqueueOptions): Promise<Enqueued>;
  /** Counts the `kept` ids as seen now, and then forgets what the scope has not seen for that long. */
  forgetSightings(scope: string, olderThanMs: number, kept: readonly string[]): Promise<void>;
  getRun(id: string): Promise<Run | undefined>;
  /** Newest first, up to `limit` or `PAGE_BYTES`. */
  listRuns(query: RunQuery): Promise<Run[]>;
  /** The same runs, up to `limit` whatever their size. */
  listRunHeads(query: RunQuery): Promise<RunHead[]>;
  /** The latest completed runs that have this one's queue, owner, source and origin, newest first. */
  completedBefore(run: Pick<Run, "id">, limit: number): Promise<Run[]>;
  /** Counts up to `atMost`, and leaves out the runs that wait behind a suspended one. */
  countQueued(queue: string, atMost: number): Promise<number>;
  /** How many runs that have not ended each queue has. */
  queuesInUse(): Promise<Map<string, number>>;
  backlog(agents: readonly string[]): Promise<Backlog>;
  /** Queues an ended run again, last in its line, unless it completed or refused. `replacement` renews its request. */
  retry(id: string, replacement?: NewRun): Promise<Run | undefined>;
  /** Flags a run that has not ended. One that is not running becomes claimable, so that an executor can end it. */
  requestCancel(id: string): Promise<Run | undefined>;

  /**
   * Takes runs that are due or whose lease has run out, and raises their `attempt`. A run that is named is taken ahead
   * of its start time. Runs with one key go one at a time, oldest first, and a suspended run keeps its turn.
   */
  claim(
    which: { readonly runId: string } | { readonly queue: string; readonly limit: number },
    terms: LeaseTerms,
  ): Promise<Claim[]>;
  /** Gives the leases that still hold, by run id. With `queues`, these are all of the holder's, and it serves those. */
  renew(
    leases: readonly Lease[],
    terms: LeaseTerms,
    queues?: readonly string[],
  ): Promise<Map<string, { readonly cancelRequested: boolean }>>;
  /** For each queue that has any, the milliseconds until a run may be claimable. */
  dueIn(queues: readonly string[]): Promise<Map<string, number>>;
  /** The queues that a live process serves, each with a number that rises at its every renewal. */
  servedQueues(): Promise<Map<string, number>>;

  listArtifacts(runId: string): Promise<(Omit<Artifact, "text"> & { readonly bytes: number })[]>;

  getWait(id: string): Promise<Wait | undefined>;
  /** Newest first by default, up to `limit` or `PAGE_BYTES`. */
  listApprovals(query: ApprovalQuery): Promise<Page<ListedApproval>>;
  /** Settles a pending wait, and queues its run if that can go on. One past its time expires instead. */
  settleWait(id: string, answer: WaitAnswer): Promise<Wait | undefined>;
  /** Expires the waits whose time has come. Gives the milliseconds until the next one's. */
  expireWaits(): Promise<number | undefined>;

  /** Settles the run's oldest wait for that name, or is kept for the next. One whose `key` was seen changes nothing. */
  signal(runId: string, signal: SentSignal): Promise<"stored" | "ended" | "full">;

  claimOnce(holder: OnceHolder): Promise<OnceClaim>;
  /** `free`: the call had no effect. `in_doubt`: it may have had one. */
  settleOnce(holder: OnceHolder, result: JsonObject | "free" | "in_doubt"): Promise<void>;

  /** A message that is already there is made due again, unless it was delivered. */
  addMessages(messages: readonly Message[]): Promise<void>;
  /** Takes the target's oldest message that is due, or says when one may be. */
  claimMessage(
    target: string,
    leaseMs: number,
  ): Promise<{ readonly message: Message; readonly attempts: number } | { readonly dueInMs: number | undefined }>;
  settleMessage(key: MessageKey, result: "delivered" | "failed" | { readonly retryInMs: number }): Promise<void>;
  messageStatus(key: MessageKey): Promise<"pending" | "delivered" | "failed">;

  /** Also deletes those that have expired, and the principal's oldest if it has many. */
  addLogin(login: Login): Promise<void>;
  getLogin(id: string): Promise<Login | undefined>;
  deleteLogin(id: string): Promise<void>;
  /** The key that signs approval links. The first `candidate` becomes it, for every process. */
  linkKey(candidate: string): Promise<string>;

  /**
   * Deletes and counts the sessions that ended over `retentionMs` ago. `sparedOwner` keeps all but its triggers'.
   * It also forgets the old deliveries of every webhook.
   */
  prune(retentionMs: number, sparedOwner?: string): Promise<number>;

  /** Hears changes from this process and from others. Resolves, once listening, to the function that stops it. */
  watch(listener: (change: Change) => void): Promise<() => void>;
  /** Absent where the database has no way to relay. It joins those who know `secret`, and `self` names this process. */
  openRelay?(secret: string, self: string): Relay;
  ping(): Promise<void>;
  /** The fault to report, if the database has left every request unanswered for a while. */
  silence(): Error | undefined;
  close(): Promise<void>;
}

export function leaseLost({ id, attempt }: Lease): Fault {
  return new Fault("fenced", `attempt ${attempt} no longer holds the lease on run ${id}`);
}
