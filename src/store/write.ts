import { isCheckpoint, JOURNAL_VERSION } from "../runs/journal.ts";
import type { Lease, Release, RunWrite, Written } from "../runs/journal-store.ts";
import { isTerminal } from "../runs/run.ts";
import { type BigInteger, type Database, listOf, type Transaction } from "./database.ts";
import { applyEffect, effectsIn, subjectOf } from "./effects.ts";
import { insertArtifacts, type StoredArtifact } from "./journal-rows.ts";
import { addSpend } from "./ledger.ts";
import { advanceLines, announceQueued } from "./lines.ts";
import { insertMessages } from "./outbox.ts";
import { getRun } from "./run-rows.ts";
import { fromText, sql } from "./statement.ts";
import { insertWaits, mustWait } from "./waits.ts";

export interface Writing extends RunWrite {
  readonly lease: Lease;
}

/** What the store says of a run whose lease holds. */
interface Held {
  readonly cancelRequested: boolean;
  /** Of its session. */
  readonly lastSeq: number;
  readonly isAloneInLine: boolean;
}

interface HeldRow {
  readonly id: string;
  readonly attempt: number;
  readonly cancel_requested: number;
  readonly session_seq: BigInteger;
  readonly journal_seq: BigInteger | null;
  readonly other_in_line: number | null;
}

/** Counts the write in its run's row, where the lease still holds and the write is new. Gives those runs. */
async function fence(db: Database, tx: Transaction, batch: readonly Writing[], now: number) {
  const rows = batch.map(({ lease, batch: number, usage, madeProgress, release }) => ({
    run: lease.id,
    epoch: lease.attempt,
    number,
    total: usage,
    progress: Number(madeProgress || release !== undefined),
  }));
  const given = db.given(rows, { run: "text", epoch: "bigint", number: "bigint", total: "text", progress: "bigint" });
  const held = await tx.query<HeldRow>(sql`UPDATE agentd_runs
    SET batch = given.number, usage = given.total, updated_at = ${now},
      attempts_without_progress = attempts_without_progress * (1 - given.progress)
    FROM ${given} WHERE id = given.run AND attempt = given.epoch AND status || '' = 'running' AND batch < given.number
    RETURNING id, attempt, cancel_requested,
      (SELECT last_seq FROM agentd_sessions AS session WHERE session.id = agentd_runs.session_id) AS session_seq,
      (SELECT seq FROM agentd_journal AS entry WHERE entry.session_id = agentd_runs.session_id
        ORDER BY seq DESC LIMIT 1) AS journal_seq,
      (SELECT 1 FROM agentd_runs AS other WHERE other.concurrency_key = agentd_runs.concurrency_key
        AND other.turn IS NOT NULL AND other.turn <> agentd_runs.turn LIMIT 1) AS other_in_line`);
  return new Map(
    held.map((row): [string, Held] => [
      `${row.attempt} ${fromText(row.id)}`,
      {
        cancelRequested: row.cancel_requested === 1,
        // A session's row is brought up to date only when an attempt ends. It outlasts entries that are forgotten.
        lastSeq: Math.max(Number(row.session_seq), Number(row.journal_seq)),
        isAloneInLine: row.other_in_line === null,
      },
    ]),
  );
}

function updateSessions(
  db: Database,
  tx: Transaction,
  ids: readonly string[],
  seqs: Map<string, number>,
  now: number,
): void {
  if (ids.length === 0) return;
  const rows = [...new Set(ids)].map((session) => ({ session, seq: seqs.get(session) }));
  // For NOT EXISTS, PostgreSQL would hash every live run.
  tx.send(sql`UPDATE agentd_sessions SET last_seq = given.seq,
      idle_since = CASE WHEN (SELECT 1 FROM agentd_runs WHERE turn IS NOT NULL
        AND concurrency_key = given.session LIMIT 1) IS NULL THEN CAST(${now} AS BIGINT) END
    FROM ${db.given(rows, { session: "text", seq: "bigint" })} WHERE id = given.session`);
}

function appendEntries(db: Database, tx: Transaction, batch: readonly Writing[], seqs: Map<string, number>): void {
  const rows: { session: string; seq: number; run: string; body: object }[] = [];
  const artifacts: StoredArtifact[] = [];
  for (const { lease, entries, artifacts: added } of batch) {
    const firstSeq = (seqs.get(lease.sessionId) ?? 0) + 1;
    seqs.set(lease.sessionId, firstSeq + entries.length - 1);
    for (const [at, entry] of entries.entries()) {
      const seq = firstSeq + at;
      if (isCheckpoint(entry)) tx.send(sql`UPDATE agentd_runs SET checkpoint_seq = ${seq} WHERE id = ${lease.id}`);
      rows.push({ session: lease.sessionId, seq, run: lease.id, body: { v: JOURNAL_VERSION, ...entry } });
    }
    for (const artifact of added) {
      const at = entries.findIndex((entry) => entry.type === "result" && entry.content.text === artifact.text);
      artifacts.push(at < 0 ? artifact : { ...artifact, entrySeq: firstSeq + at });
    }
  }
  insertArtifacts(db, tx, artifacts);
  tx.send(sql`INSERT INTO agentd_journal (session_id, seq, run_id, body)
    SELECT session, seq, run, body FROM ${db.given(rows, { session: "text", seq: "bigint", run: "text", body: "text" })}`);
}

/** A suspension that has nothing left to wait for, or that met a cancel, goes back to the queue. */
async function settleRelease(tx: Transaction, { lease, release }: Writing, cancelRequested: boolean) {
  if (!release) return undefined;
  if ("retryInMs" in release) return cancelRequested && !release.isFinal ? { retryInMs: 0 } : release;
  if (release.outcome.status !== "suspended") return release;
  const heedsCancel = cancelRequested && !release.outcome.isFinal;
  return !heedsCancel && (await mustWait(tx, lease.id, release.waitIds ?? [])) ? release : { retryInMs: 0 };
}

async function releaseAll(db: Database, tx: Transaction, releases: ReadonlyMap<Lease, Release>): Promise<void> {
  const stopped = [...releases].flatMap(([lease, release]) => ("outcome" in release ? { lease, ...release } : []));
  const ended = stopped.filter(({ outcome }) => isTerminal(outcome.status)).map(({ lease }) => lease.id);
  const rows = stopped.map(({ lease, outcome }) => ({ run: lease.id, state: outcome.status, ending: outcome }));
  if (rows.length > 0) {
    tx.send(sql`UPDATE agentd_runs SET status = given.state, outcome = given.ending, claimable_at = NULL, holder = NULL,
        turn = CASE WHEN given.state = 'suspended' THEN turn END
      FROM ${db.given(rows, { run: "text", state: "text", ending: "text" })} WHERE id = given.run`);
  }
  for (const [{ id }, release] of releases) {
    if (!("retryInMs" in release)) continue;
    const at = release.retryInMs > 0 ? sql`${db.now()} + ${release.retryInMs}` : sql`0`;
    await announceQueued(
      tx,
      sql`UPDATE agentd_runs SET status = 'queued', holder = NULL, claimable_at = ${at} WHERE id = ${id}`,
    );
    if (release.retryInMs > 0) tx.announce({ kind: "scheduled", runId: id });
  }
  if (ended.length === 0) return;
  tx.send(
    sql`UPDATE agentd_waits SET status = 'expired' WHERE run_id IN ${listOf(db, ended)} AND status || '' = 'pending'`,
  );
}

/** For a write that changed nothing: it is a repeat of one that was stored, or else its lease is lost. */
async function repeatOf(tx: Transaction, { lease, batch }: Writing): Promise<Written | undefined> {
  const same = sql`SELECT 1 FROM agentd_runs WHERE id = ${lease.id} AND attempt = ${lease.attempt} AND batch >= ${batch}`;
  const run = (await tx.query(same)).length > 0 ? await getRun(tx, lease.id) : undefined;
  return run && { status: run.status, updatedAt: run.updatedAt };
}

/** Stores the writes of any number of runs. One whose lease is lost gives undefined, and does not harm the others. */
export async function writeAll(
  db: Database,
  tx: Transaction,
  batch: readonly Writing[],
  now: number,
): Promise<(Written | undefined)[]> {
  const sessionIds = batch.map(({ lease }) => lease.sessionId);
  const subjects = batch.flatMap(({ entries }) => effectsIn(entries).map(subjectOf));
  tx.lock([...batch.map(({ lease }) => lease.key), ...sessionIds, ...subjects]);
  const held = await fence(db, tx, batch, now);

  const accepted: Writing[] = [];
  const releases = new Map<Lease, Release>();
  const seqs = new Map<string, number>();
  const linesToAdvance: string[] = [];
  for (const writing of batch) {
    const { id, attempt, sessionId, key } = writing.lease;
    const run = held.get(`${attempt} ${id}`);
    if (!run) continue;
    held.delete(`${attempt} ${id}`);
    seqs.set(sessionId, run.lastSeq);
    accepted.push(writing);
    if (writing.waits.length > 0) await insertWaits(tx, writing.waits);
    insertMessages(db, tx, writing.messages);
    for (const effect of effectsIn(writing.entries)) await applyEffect(db, tx, effect);
    const release = await settleRelease(tx, writing, run.cancelRequested);
    if (release) releases.set(writing.lease, release);
    if (release && !run.isAloneInLine) linesToAdvance.push(key);
    tx.announce({ kind: "progress", runId: id });
  }
  appendEntries(db, tx, accepted, seqs);
  await releaseAll(db, tx, releases);
  if (linesToAdvance.length > 0) await advanceLines(db, tx, linesToAdvance);
  const left = [...releases.keys()].map(({ sessionId }) => sessionId);
  updateSessions(db, tx, left, seqs, now);
  addSpend(
    db,
    tx,
    accepted.flatMap(({ spend }) => spend),
    accepted.flatMap(({ settled }) => settled),
  );

  const results: (Written | undefined)[] = [];
  for (const writing of batch) {
    const release = releases.get(writing.lease);
    const status = !release ? "running" : "outcome" in release ? release.outcome.status : "queued";
    results.push(accepted.includes(writing) ? { status, updatedAt: now } : await repeatOf(tx, writing));
  }
  return results;
}
