import { SIGHTINGS_KEPT_MS, type Sighting, type Store } from "../runs/store.ts";
import type { Clock } from "../util/clock.ts";
import { sha256 } from "../util/hash.ts";
import { type Database, listOf, type Transaction } from "./database.ts";
import { fromText, type Statement, sql } from "./statement.ts";

const ROWS_AT_ONCE = 1000;

/** An id comes from outside, and can be too long for an index. */
export const keyOf = ({ scope, id }: Sighting): string => sha256(`${scope}\n${id}`).slice(0, 32);

/** Of these keys, the ones that are stored, each with its run if it got one. */
export async function selectSightings(db: Database, tx: Transaction, keys: readonly string[]) {
  const select = sql`SELECT key_sha256, run_id FROM agentd_sightings WHERE key_sha256 IN ${listOf(db, keys)}`;
  const rows = keys.length === 0 ? [] : await tx.query<{ key_sha256: string; run_id: string | null }>(select);
  return new Map(rows.map(({ key_sha256, run_id }) => [key_sha256, run_id === null ? undefined : fromText(run_id)]));
}

export interface Seen {
  readonly hash: string;
  readonly scope: string;
  readonly run?: string;
  readonly at: number;
}

export function insertSightings(db: Database, tx: Transaction, rows: readonly Seen[]): void {
  if (rows.length === 0) return;
  tx.send(sql`INSERT INTO agentd_sightings (key_sha256, scope, run_id, seen_at)
    SELECT hash, scope, run, at FROM ${db.given(rows, { hash: "text", scope: "text", run: "text", at: "bigint" })}`);
}

export function createSightings(db: Database, clock: Clock) {
  /** Gives how many rows it changed. Two processes take turns, since they would lock the rows in different orders. */
  async function change(scope: string, statement: Statement): Promise<number> {
    await clock.sleep(0);
    return db.transact(async (tx) => {
      tx.lock([`sightings ${scope}`]);
      return (await tx.query(sql`${statement} RETURNING 1`)).length;
    });
  }

  return {
    async forgetSightings(scope, olderThanMs, kept) {
      const now = clock.now();
      for (let at = 0; at < kept.length; at += ROWS_AT_ONCE) {
        const keys = kept.slice(at, at + ROWS_AT_ONCE).map((id) => keyOf({ scope, id }));
        await change(scope, sql`UPDATE agentd_sightings SET seen_at = ${now} WHERE key_sha256 IN ${listOf(db, keys)}`);
      }
      const deleteOld = sql`DELETE FROM agentd_sightings WHERE key_sha256 IN (SELECT key_sha256 FROM agentd_sightings
        WHERE scope = ${scope} AND seen_at < ${now - olderThanMs} LIMIT ${ROWS_AT_ONCE})`;
      for (let deleted = ROWS_AT_ONCE; deleted === ROWS_AT_ONCE; ) deleted = await change(scope, deleteOld);
    },
  } satisfies Partial<Store>;
}

/**
 * A trigger forgets its own sightings, so a removed one's would stay. A folder's do: its daemon may only be stopped,
 * and would then run every file again.
 */
export async function forgetOldDeliveries(db: Database, clock: Clock): Promise<void> {
  const { forgetSightings } = createSightings(db, clock);
  for (let scope = ""; ; ) {
    const [row] = await db.query<{ next: string | null }>(
      sql`SELECT min(scope) AS next FROM agentd_sightings WHERE scope > ${scope}`,
    );
    if (!row?.next) return;
    scope = fromText(row.next);
    if (scope.startsWith("webhook-")) await forgetSightings(scope, SIGHTINGS_KEPT_MS, []);
  }
}
