import type { RunStatus } from "../runs/run.ts";
import { type Database, listOf, type Transaction } from "./database.ts";
import { fromText, type Statement, sql } from "./statement.ts";

// Runs that share a concurrency key form a line, and only the first in it can be claimed.
// `turn` is a run's place in its line, and is null once the run has ended.
// `claimable_at` is when a worker may take the run: a queued run's start time, or the end of a running one's lease.
// It is null while the run is suspended, has ended, or is behind another.
// A transaction that changes a line, or a run that it does not hold, first locks the key.

export interface LockedRun {
  readonly id: string;
  readonly key: string;
  readonly sessionId: string;
  readonly status: RunStatus;
}

/** Announces the runs that `statement`, an UPDATE of runs, has made claimable. */
export async function announceQueued(tx: Transaction, statement: Statement): Promise<void> {
  for (const row of await tx.query<{ id: string; queue: string }>(sql`${statement} RETURNING id, queue`)) {
    tx.announce({ kind: "queued", runId: fromText(row.id), queue: fromText(row.queue) });
  }
}

export async function lockRun(db: Database, tx: Transaction, id: string): Promise<LockedRun | undefined> {
  const [found] = await tx.query<{ concurrency_key: string; session_id: string }>(
    sql`SELECT concurrency_key, session_id FROM agentd_runs WHERE id = ${id}`,
  );
  if (!found) return undefined;
  const [key, sessionId] = [fromText(found.concurrency_key), fromText(found.session_id)];
  tx.lock([key, sessionId]);
  const [row] = await tx.query<{ status: RunStatus }>(
    sql`SELECT status FROM agentd_runs WHERE id = ${id} ${db.forUpdate}`,
  );
  return row && { id, key, sessionId, status: row.status };
}

/** Puts a run at the front of its queue. It must be first in its line, or flagged for cancel, which waits for none. */
export function wake(tx: Transaction, runId: string, now: number): Promise<void> {
  return announceQueued(
    tx,
    sql`UPDATE agentd_runs SET status = 'queued', outcome = NULL, claimable_at = 0, updated_at = ${now}
      WHERE id = ${runId}`,
  );
}

/** Makes the first in each of these locked lines claimable, if it was waiting behind another. */
export function advanceLines(db: Database, tx: Transaction, keys: readonly string[]): Promise<void> {
  return announceQueued(
    tx,
    sql`UPDATE agentd_runs SET claimable_at = ${db.now()}
      WHERE ordinal IN (SELECT (SELECT ordinal FROM agentd_runs
          WHERE concurrency_key = lines.item AND turn IS NOT NULL ORDER BY turn LIMIT 1) FROM ${listOf(db, keys)} AS lines)
        AND status || '' = 'queued' AND claimable_at IS NULL`,
  );
}
