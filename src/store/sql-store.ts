import type { Written } from "../runs/journal-store.ts";
import { canRetry, isTerminal } from "../runs/run.ts";
import { leaseLost, type Store } from "../runs/store.ts";
import { batched } from "../util/batched.ts";
import type { Clock } from "../util/clock.ts";
import { limiter } from "../util/waiting.ts";
import { readBacklog } from "./backlog.ts";
import type { Database } from "./database.ts";
import { type Enqueueing, enqueueAll, requestBody, storeInputs } from "./enqueue.ts";
import { createJournalReads } from "./journal-rows.ts";
import { createLeases } from "./leases.ts";
import { createLedger } from "./ledger.ts";
import { advanceLines, lockRun, wake } from "./lines.ts";
import { createListings } from "./listings.ts";
import { createLogins } from "./logins.ts";
import { createNotes } from "./notes.ts";
import { createOnce } from "./once.ts";
import { createOutbox } from "./outbox.ts";
import { createRetention, forgetOldest } from "./retention.ts";
import { createRunReads, getRun, selectSessions } from "./run-rows.ts";
import { createSchedules } from "./schedules.ts";
import { createSightings } from "./sightings.ts";
import { createSignals } from "./signals.ts";
import { sql } from "./statement.ts";
import { createWaits } from "./waits.ts";
import { type Writing, writeAll } from "./write.ts";

/** A batch locks up to three names for each run, and PostgreSQL has room for a few thousand in all. */
const BATCH = { items: 200, bytes: 4 * 1024 * 1024 };
const FORGET_EVERY = { writes: 256, bytes: 4 * 1024 * 1024 };

/** The store, on either database. The writes of all runs that are waiting to write share one transaction. */
export function createSqlStore(db: Database, clock: Clock): Store {
  const leases = createLeases(db, clock);
  // A renewal and a batch update the same rows in different orders, so side by side they could deadlock.
  const inTurn = limiter(1);
  const unchecked = { writes: 0, bytes: 0 };

  async function keepMemoryBounded(writes: number, bytes: number): Promise<void> {
    unchecked.writes += writes;
    unchecked.bytes += bytes;
    if (db.durable || (unchecked.writes < FORGET_EVERY.writes && unchecked.bytes < FORGET_EVERY.bytes)) return;
    Object.assign(unchecked, { writes: 0, bytes: 0 });
    await db.transact(forgetOldest);
  }

  const enqueue = batched(BATCH, (batch: Enqueueing[]) => db.transact((tx) => enqueueAll(db, tx, batch)));
  const write = batched(BATCH, async (batch: Writing[], bytes): Promise<(Written | undefined)[]> => {
    await keepMemoryBounded(batch.length, bytes);
    return inTurn(() => db.transact((tx) => writeAll(db, tx, batch, clock.now())));
  });

  return {
    durable: db.durable,
    ledger: createLedger(db),
    notes: createNotes(db),
    schedules: createSchedules(db),
    ...createRunReads(db),
    ...createJournalReads(db),
    ...leases,
    ...createWaits(db, clock),
    ...createSignals(db, clock),
    ...createOnce(db),
    ...createOutbox(db),
    ...createListings(db),
    ...createLogins(db, clock),
    ...createSightings(db, clock),
    ...createRetention(db, clock),

    enqueue: (run, options) => enqueue({ run, ...options }),
    backlog: (agents) => readBacklog(db, agents),
    renew: (...args) => inTurn(() => leases.renew(...args)),

    async write(lease, changes) {
      const written = await write({ lease, ...changes });
      if (written) return written;
      throw leaseLost(lease);
    },

    async createSession(session) {
      await keepMemoryBounded(1, 0);
      return db.transact(async (tx) => {
        const { id, owner, agent, createdAt } = session;
        tx.send(sql`INSERT INTO agentd_sessions (id, owner, agent, created_at, idle_since)
          VALUES (${id}, ${owner}, ${agent}, ${createdAt}, ${createdAt}) ON CONFLICT (id) DO NOTHING`);
        return (await selectSessions(tx, sql`WHERE id = ${id}`))[0] ?? session;
      });
    },

    retry: (id, replacement) =>
      db.transact(async (tx) => {
        const run = await lockRun(db, tx, id);
        const stored = await getRun(tx, id);
        if (!run || !stored || !canRetry(stored)) return stored;
        if (replacement) {
          tx.send(sql`UPDATE agentd_requests SET body = ${requestBody(db, replacement)}, inputs = ${storeInputs(db, tx, replacement)}
            WHERE run_id = ${id}`);
          tx.send(
            sql`UPDATE agentd_runs SET queue = ${replacement.queue}, agent = ${replacement.agent} WHERE id = ${id}`,
          );
          // A run that joined no conversation has a session of its own id.
          tx.send(sql`UPDATE agentd_sessions SET agent = ${replacement.agent} WHERE id = ${id}`);
        }
        tx.send(sql`UPDATE agentd_sessions SET idle_since = NULL WHERE id = ${run.sessionId}`);
        tx.send(sql`UPDATE agentd_runs SET status = 'queued', outcome = NULL, cancel_requested = 0,
          turn = ${db.nextTurn(sql`0`)}, updated_at = ${clock.now()} WHERE id = ${id}`);
        tx.announce({ kind: "progress", runId: id });
        await advanceLines(db, tx, [run.key]);
        return getRun(tx, id);
      }),

    requestCancel: (id) =>
      db.transact(async (tx) => {
        const run = await lockRun(db, tx, id);
        if (run && !isTerminal(run.status)) {
          const now = clock.now();
          tx.send(sql`UPDATE agentd_runs SET cancel_requested = 1, updated_at = ${now} WHERE id = ${id}`);
          tx.announce({ kind: "cancel", runId: id });
          if (run.status !== "running") await wake(tx, id, now);
        }
        return getRun(tx, id);
      }),

    watch: db.watch,
    openRelay: db.openRelay,
    silence: db.silence,
    close: db.close,
  };
}
