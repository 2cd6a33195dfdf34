import { NO_USAGE } from "../model/usage.ts";
import type { Mark } from "../runs/journal-store.ts";
import { shelved } from "../runs/media-artifacts.ts";
import {
  firstClaimOf,
  type Input,
  type NewRun,
  queuedRun,
  type Run,
  type RunRequest,
  type Session,
} from "../runs/run.ts";
import type { Enqueued, EnqueueOptions } from "../runs/store.ts";
import { sha256 } from "../util/hash.ts";
import { type Database, listOf, type Transaction } from "./database.ts";
import { insertArtifacts } from "./journal-rows.ts";
import { wake } from "./lines.ts";
import { selectRuns, selectSessions } from "./run-rows.ts";
import { insertSightings, keyOf, type Seen, selectSightings } from "./sightings.ts";
import { fromText, sql } from "./statement.ts";

export interface Enqueueing extends EnqueueOptions {
  readonly run: NewRun;
}

interface Accepted extends Enqueueing {
  readonly isFirstInLine: boolean;
}

export function requestBody(db: Database, { task, taskHash, terms, config }: NewRun): RunRequest {
  return { task, taskHash, terms, config: db.keepsConfig ? config : undefined };
}

/** Stores the inputs' images and PDFs as artifacts, and gives the inputs that point to them. */
export function storeInputs(db: Database, tx: Transaction, { id, inputs }: NewRun): Input[] {
  return inputs.map((input) => {
    const items = input.media?.map((media) => shelved(id, media));
    insertArtifacts(db, tx, items?.map(({ artifact }) => artifact) ?? []);
    return { ...input, media: items?.map(({ pointer }) => pointer) };
  });
}

/** False when `value` is already the key's. */
export async function swapValue(tx: Transaction, { key, value }: Mark): Promise<boolean> {
  // A key can hold a token, and can be too long for an index.
  const swapped = await tx.query(sql`INSERT INTO agentd_deduplication (key_sha256, last_value)
    VALUES (${sha256(key)}, ${value})
    ON CONFLICT (key_sha256) DO UPDATE SET last_value = excluded.last_value
      WHERE agentd_deduplication.last_value <> excluded.last_value
    RETURNING key_sha256`);
  return swapped.length > 0;
}

function insertRuns(db: Database, tx: Transaction, accepted: readonly Accepted[]): void {
  const rows = accepted.map(({ run, claim, isFirstInLine }, place) => ({
    place,
    id: run.id,
    session: run.sessionId,
    agent: run.agent,
    queue: run.queue,
    line: run.key,
    owner: run.owner,
    source: run.source,
    origin: run.origin ?? "",
    created: run.createdAt,
    holder: isFirstInLine ? claim?.holder : undefined,
    claimable_in: isFirstInLine ? (claim?.leaseMs ?? 0) : undefined,
  }));
  const sessions = [...new Map(rows.toReversed().map((row) => [row.session, row])).values()];
  tx.send(sql`INSERT INTO agentd_sessions (id, owner, agent, created_at)
    SELECT session, owner, agent, created
    FROM ${db.given(sessions, { session: "text", owner: "text", agent: "text", created: "bigint" })} WHERE true
    ON CONFLICT (id) DO UPDATE SET idle_since = NULL, agent = excluded.agent`);
  const runs = db.given(rows, {
    place: "bigint",
    id: "text",
    session: "text",
    agent: "text",
    queue: "text",
    line: "text",
    owner: "text",
    source: "text",
    origin: "text",
    created: "bigint",
    holder: "text",
    claimable_in: "bigint",
  });
  const ifClaimed = sql`CASE WHEN holder IS NULL THEN 0 ELSE 1 END`;
  tx.send(sql`INSERT INTO agentd_runs (id, session_id, agent, queue, concurrency_key, owner, source, origin, created_at, updated_at,
      usage, turn, claimable_at, holder, status, attempt, attempts_without_progress, started_at)
    SELECT id, session, agent, queue, line, owner, source, origin, created, created,
      ${NO_USAGE}, ${db.nextTurn(sql`place`)}, ${db.now()} + claimable_in, holder,
      CASE WHEN holder IS NULL THEN 'queued' ELSE 'running' END, ${ifClaimed}, ${ifClaimed},
      CASE WHEN holder IS NOT NULL THEN created END
    FROM ${runs} ORDER BY place`);
  const requests = accepted.map(({ run }) => ({
    id: run.id,
    body: requestBody(db, run),
    inputs: storeInputs(db, tx, run),
  }));
  tx.send(sql`INSERT INTO agentd_requests (run_id, body, inputs)
    SELECT id, body, inputs FROM ${db.given(requests, { id: "text", body: "text", inputs: "text" })}`);
}

/** Flags the runs that are ahead of this one in its line. It starts when they have ended. */
async function cancelAhead(tx: Transaction, { id, key, createdAt }: NewRun): Promise<void> {
  const ahead = sql`concurrency_key = ${key} AND cancel_requested = 0
    AND turn < (SELECT turn FROM agentd_runs WHERE id = ${id})`;
  const flagged = await tx.query<{ id: string; status: string }>(
    sql`UPDATE agentd_runs SET cancel_requested = 1, updated_at = ${createdAt} WHERE ${ahead} RETURNING id, status`,
  );
  for (const row of flagged) {
    tx.announce({ kind: "cancel", runId: fromText(row.id) });
    if (row.status !== "running") await wake(tx, fromText(row.id), createdAt);
  }
}

function mayJoin(run: NewRun, session: Session | undefined): boolean {
  return !session || (session.owner === run.owner && (session.agent ?? run.agent) === run.agent);
}

/** Locks the runs' names, and reads who has them: sightings, the runs with these ids, each line's first, and sessions. */
async function lookUp(db: Database, tx: Transaction, batch: readonly Enqueueing[]) {
  const each = (field: "id" | "key" | "sessionId"): string[] => batch.map(({ run }) => run[field]);
  const sighted = batch.flatMap(({ sighting }) => (sighting ? keyOf(sighting) : []));
  tx.lock([...each("key"), ...each("sessionId"), ...sighted]);
  return Promise.all([
    selectSightings(db, tx, sighted),
    selectRuns(tx, sql`WHERE id IN ${listOf(db, each("id"))}`),
    selectRuns(
      tx,
      sql`WHERE ordinal IN (SELECT (SELECT ordinal FROM agentd_runs WHERE concurrency_key = lines.item
        AND turn IS NOT NULL ORDER BY turn LIMIT 1) FROM ${listOf(db, each("key"))} AS lines)`,
    ),
    selectSessions(tx, sql`WHERE id IN ${listOf(db, each("sessionId"))}`),
  ]);
}

/** Stores any number of runs with a fixed number of statements. */
export async function enqueueAll(db: Database, tx: Transaction, batch: readonly Enqueueing[]): Promise<Enqueued[]> {
  const named = batch.filter(({ isUnique }) => !isUnique);
  const [seen = new Map<string, string | undefined>(), stored = [], heads = [], storedSessions = []] =
    named.length > 0 ? await lookUp(db, tx, named) : [];
  const runs = new Map(stored.map((run) => [run.id, run]));
  const firstInLine = new Map(heads.map((run) => [run.key, run]));
  const sessions = new Map(storedSessions.map((session) => [session.id, session]));
  const accepted: Accepted[] = [];

  function accept(item: Enqueueing): Enqueued {
    const { id, key, sessionId, owner, agent, queue, createdAt } = item.run;
    const isFirstInLine = !firstInLine.has(key);
    // A cancel could be announced before the claim's holder is listening for it.
    const mayBeReplaced = batch.some((other) => other !== item && other.overlap === "replace" && other.run.key === key);
    const terms = mayBeReplaced ? undefined : item.claim;
    const claim = isFirstInLine && terms ? firstClaimOf(item.run) : undefined;
    const run: Run = claim ?? queuedRun(item.run);
    accepted.push({ ...item, claim: terms, isFirstInLine });
    runs.set(id, run);
    if (isFirstInLine) firstInLine.set(key, run);
    sessions.set(sessionId, { id: sessionId, owner, agent, createdAt });
    tx.announce(isFirstInLine && !claim ? { kind: "queued", runId: id, queue } : { kind: "progress", runId: id });
    return { type: "created", run, claim };
  }

  async function decide(item: Enqueueing): Promise<Enqueued> {
    const { run, overlap, deduplicate } = item;
    const [known, ahead] = [runs.get(run.id), firstInLine.get(run.key)];
    if (known) return { type: "exists", run: known };
    if (!mayJoin(run, sessions.get(run.sessionId))) return { type: "foreign_session" };
    if (ahead && overlap === "skip") return { type: "overlaps", run: ahead };
    return deduplicate && !(await swapValue(tx, deduplicate)) ? { type: "duplicate" } : accept(item);
  }

  const results: Enqueued[] = [];
  const newlySeen: Seen[] = [];
  for (const item of batch) {
    const { run, sighting } = item;
    const hash = sighting ? keyOf(sighting) : "";
    const result: Enqueued = seen.has(hash) ? { type: "duplicate", runId: seen.get(hash) } : await decide(item);
    results.push(result);
    if (!sighting || seen.has(hash)) continue;
    seen.set(hash, result.type === "created" ? run.id : undefined);
    newlySeen.push({ hash, scope: sighting.scope, run: seen.get(hash), at: run.createdAt });
  }
  if (accepted.length > 0) insertRuns(db, tx, accepted);
  insertSightings(db, tx, newlySeen);
  for (const { run, overlap, isFirstInLine } of accepted) {
    if (overlap === "replace" && !isFirstInLine) await cancelAhead(tx, run);
  }
  return results;
}
