import type { Store } from "../runs/store.ts";
import type { Clock } from "../util/clock.ts";
import { type BigInteger, type Database, listOf, type Transaction } from "./database.ts";
import { RUN_BYTES } from "./run-rows.ts";
import { forgetOldDeliveries } from "./sightings.ts";
import { fromText, type Statement, sql } from "./statement.ts";

// Few, so that a transaction holds its locks and the event loop only briefly.
const SESSIONS_AT_ONCE = 50;
const AT_ONCE = { rows: 2000, bytes: 16 * 1024 * 1024 };

const MAX_ENDED_IN_MEMORY = 1000;
const MAX_SIGHTINGS_IN_MEMORY = 20_000;
const MAX_BYTES_IN_MEMORY = 32 * 1024 * 1024;
/** Whoever waits for a run reads it just after it ends, however large it is. */
const ALWAYS_KEPT = 4;
/** A message that has been due for this long is for a webhook that no process has any more. */
const ABANDONED_MS = 24 * 3_600_000;

/** Whether a run has a message that is still to be sent, and was not already due before `time`. */
const hasUnsent = (time: Statement): Statement =>
  sql`EXISTS (SELECT 1 FROM agentd_outbox WHERE run_id = agentd_runs.id AND due_at >= ${time})`;

/** The tables that a session can have much in, in the order that they are emptied. */
const BULK = [
  {
    table: sql`agentd_journal`,
    key: sql`seq`,
    bytes: sql`octet_length(body)`,
    of: (id: string) => sql`session_id = ${id}`,
  },
  {
    table: sql`agentd_artifacts`,
    // An expression keeps the planner off the primary key.
    key: sql`ordinal + 0`,
    bytes: sql`bytes`,
    of: (id: string) => sql`run_id IN (SELECT id FROM agentd_runs WHERE session_id = ${id})`,
  },
  {
    table: sql`agentd_runs`,
    key: sql`ordinal`,
    bytes: sql`${RUN_BYTES} + coalesce((SELECT octet_length(inputs) FROM agentd_requests WHERE run_id = agentd_runs.id), 0)`,
    of: (id: string) => sql`session_id = ${id}`,
  },
];

/** Deletes a session's rows until `room` is used up. True if the session is then empty. */
async function empty(tx: Transaction, id: string, room: typeof AT_ONCE): Promise<boolean> {
  for (const { table, key, bytes, of } of BULK) {
    const rows = await tx.query<{ place: BigInteger; size: BigInteger }>(
      sql`SELECT ${key} AS place, ${bytes} AS size FROM ${table} WHERE ${of(id)} ORDER BY ${key} LIMIT ${room.rows}`,
    );
    const upTo = rows.find(({ size }) => {
      room.bytes -= Number(size);
      return --room.rows <= 0 || room.bytes <= 0;
    });
    const last = upTo ?? rows.at(-1);
    if (last) tx.send(sql`DELETE FROM ${table} WHERE ${of(id)} AND ${key} <= ${Number(last.place)}`);
    if (upTo) return false;
  }
  return true;
}

/** Deletes part of the sessions that `filter` picks. Gives how many are gone, or undefined when none is left. */
async function deleteSome(db: Database, tx: Transaction, filter: Statement): Promise<number | undefined> {
  const isBeingSent = hasUnsent(sql`${db.now()} - ${ABANDONED_MS}`);
  const rows = await tx.query<{ id: string }>(sql`SELECT id FROM agentd_sessions WHERE ${filter}
    AND NOT EXISTS (SELECT 1 FROM agentd_runs WHERE session_id = agentd_sessions.id AND (turn IS NOT NULL OR ${isBeingSent}))
    ORDER BY idle_since LIMIT ${SESSIONS_AT_ONCE} ${db.forUpdateSkipLocked}`);
  if (rows.length === 0) return undefined;
  const room = { ...AT_ONCE };
  const emptied: string[] = [];
  for (const id of rows.map((row) => fromText(row.id))) {
    if (!(await empty(tx, id, room))) break;
    emptied.push(id);
  }
  tx.send(sql`DELETE FROM agentd_sessions WHERE id IN ${listOf(db, emptied)}`);
  return emptied.length;
}

/** A trigger's sessions have the command line's owner, so only their runs tell them apart. */
const IS_TRIGGERED = sql`EXISTS (SELECT 1 FROM agentd_runs
  WHERE session_id = agentd_sessions.id AND source IN ('schedule', 'webhook', 'watch', 'loop'))`;

export function createRetention(db: Database, clock: Clock) {
  /** Undefined while there is more to delete. */
  const deletePart = (id: string): Promise<{ unfinished?: string } | undefined> =>
    db.transact(async (tx) => {
      tx.lock([id]);
      const [live] = await tx.query<{ id: string }>(
        sql`SELECT id FROM agentd_runs WHERE session_id = ${id} AND turn IS NOT NULL LIMIT 1`,
      );
      if (live) return { unfinished: fromText(live.id) };
      if (!(await empty(tx, id, { ...AT_ONCE }))) return undefined;
      tx.send(sql`DELETE FROM agentd_sessions WHERE id = ${id}`);
      return {};
    });

  return {
    async deleteSession(id) {
      for (; ; await clock.sleep(0)) {
        const result = await deletePart(id);
        if (result) return result;
      }
    },

    async prune(retentionMs, sparedOwner) {
      await forgetOldDeliveries(db, clock);
      const spared = sparedOwner === undefined ? sql`` : sql`AND (owner <> ${sparedOwner} OR ${IS_TRIGGERED})`;
      const filter = sql`idle_since < ${Math.max(0, clock.now() - retentionMs)} ${spared}`;
      for (let total = 0; ; await clock.sleep(0)) {
        const deleted = await db.transact((tx) => deleteSome(db, tx, filter));
        if (deleted === undefined) return total;
        total += deleted;
      }
    },
  } satisfies Partial<Store>;
}

/**
 * Keeps a store in memory within its bounds, by forgetting the oldest ended runs, those of conversations last.
 * A conversation's session stays, so that its next run can tell that something is missing.
 */
export async function forgetOldest(tx: Transaction): Promise<void> {
  const ended = sql`FROM agentd_runs WHERE turn IS NULL`;
  tx.send(sql`DELETE FROM agentd_sightings
    WHERE rowid <= (SELECT max(rowid) FROM agentd_sightings) - ${MAX_SIGHTINGS_IN_MEMORY}`);
  for (;;) {
    const [size] = await tx.query<{ runs: number; bytes: number }>(sql`SELECT (SELECT count(*) ${ended}) AS runs,
      (page_count - freelist_count) * page_size AS bytes FROM pragma_page_count, pragma_freelist_count, pragma_page_size`);
    if (!size || (size.runs <= MAX_ENDED_IN_MEMORY && size.bytes <= MAX_BYTES_IN_MEMORY)) break;
    const count = Math.max(size.runs - MAX_ENDED_IN_MEMORY, Math.ceil(size.runs / 20));
    const forgotten = await tx.query(sql`DELETE FROM agentd_runs WHERE ordinal IN (SELECT ordinal ${ended}
      AND ordinal NOT IN (SELECT ordinal ${ended} ORDER BY updated_at DESC LIMIT ${ALWAYS_KEPT}) AND NOT ${hasUnsent(sql`0`)}
      ORDER BY EXISTS (SELECT 1 FROM agentd_runs AS other WHERE other.session_id = agentd_runs.session_id AND other.id <> other.session_id),
        ordinal LIMIT ${count}) RETURNING 1`);
    if (forgotten.length === 0) break;
  }
  tx.send(sql`DELETE FROM agentd_sessions WHERE id IN (SELECT id FROM agentd_sessions
    WHERE NOT EXISTS (SELECT 1 FROM agentd_runs WHERE session_id = agentd_sessions.id)
    ORDER BY idle_since DESC LIMIT -1 OFFSET ${MAX_ENDED_IN_MEMORY})`);
}
