import { SERVING_LEASES, type Store } from "../runs/store.ts";
import type { Clock } from "../util/clock.ts";
import { type BigInteger, type Database, listOf } from "./database.ts";
import { CLAIM_COLUMNS, type ClaimRow, claimOf } from "./run-rows.ts";
import { fromText, sql } from "./statement.ts";

/** Taking runs, keeping them, and knowing who else is there to take them. */
export function createLeases(db: Database, clock: Clock) {
  return {
    claim: (which, { holder, leaseMs }) =>
      db.transact(async (tx) => {
        const now = clock.now();
        const isDue = sql`claimable_at <= ${db.now()}`;
        const wanted =
          "runId" in which
            ? sql`id = ${which.runId} AND claimable_at IS NOT NULL AND (status = 'queued' OR ${isDue}) ${db.forUpdate}`
            : // A process that was frozen past its leases would otherwise take its own runs from itself.
              sql`queue = ${which.queue} AND ${isDue} AND (holder IS NULL OR holder <> ${holder})
                ORDER BY claimable_at, turn LIMIT ${which.limit} ${db.forUpdateSkipLocked}`;
        const rows = await tx.query<ClaimRow & { turn: BigInteger }>(sql`
          WITH wanted AS MATERIALIZED (SELECT ordinal FROM agentd_runs WHERE ${wanted})
          UPDATE agentd_runs SET status = 'running', holder = ${holder}, batch = 0, attempt = attempt + 1,
            attempts_without_progress = attempts_without_progress + 1, claimable_at = ${db.now()} + ${leaseMs},
            started_at = coalesce(started_at, ${now}), updated_at = ${now}
          WHERE ordinal IN (SELECT ordinal FROM wanted) RETURNING ${CLAIM_COLUMNS}, turn`);
        const claims = rows.sort((a, b) => Number(a.turn) - Number(b.turn)).map(claimOf);
        for (const { id } of claims) tx.announce({ kind: "progress", runId: id });
        return claims;
      }),

    renew: (leases, { holder, leaseMs }, queues) =>
      db.transact(async (tx) => {
        const until = sql`${db.now()} + ${leaseMs}`;
        const held = leases.map(({ id, attempt }) => ({ run: id, epoch: attempt }));
        const renewed = tx.query<{ id: string; cancel_requested: number }>(sql`UPDATE agentd_runs
          SET claimable_at = ${until} FROM ${db.given(held, { run: "text", epoch: "bigint" })}
          WHERE id = given.run AND attempt = given.epoch AND status || '' = 'running' RETURNING id, cancel_requested`);
        if (queues) {
          // The holder lost these to a failed write or a lost answer, so it may claim them like anyone else.
          tx.send(sql`UPDATE agentd_runs SET holder = NULL
            WHERE status = 'running' AND holder = ${holder} AND claimable_at <= ${db.now()}`);
          tx.send(sql`DELETE FROM agentd_workers WHERE (queue, holder) IN (SELECT queue, holder FROM agentd_workers
            WHERE (holder = ${holder} AND queue NOT IN ${listOf(db, queues)})
              OR alive_until < ${db.now()} ${db.forUpdateSkipLocked})`);
          tx.send(sql`INSERT INTO agentd_workers (queue, holder, alive_until)
            SELECT item, ${holder}, ${db.now()} + ${leaseMs * SERVING_LEASES} FROM ${listOf(db, queues)} AS queues WHERE true
            ON CONFLICT (queue, holder) DO UPDATE SET alive_until = excluded.alive_until`);
        }
        return new Map(
          (await renewed).map((row) => [fromText(row.id), { cancelRequested: row.cancel_requested === 1 }]),
        );
      }),

    async dueIn(queues) {
      const rows = await db.query<{ queue: string; wait: BigInteger | null }>(sql`SELECT item AS queue,
          (SELECT min(claimable_at) FROM agentd_runs WHERE queue = queues.item AND claimable_at IS NOT NULL)
            - ${db.now()} AS wait
        FROM ${listOf(db, queues)} AS queues`);
      return new Map(rows.flatMap(({ queue, wait }) => (wait === null ? [] : [[fromText(queue), Number(wait)]])));
    },

    async servedQueues() {
      const rows = await db.query<{ queue: string; until: BigInteger }>(
        sql`SELECT queue, max(alive_until) AS until FROM agentd_workers WHERE alive_until > ${db.now()} GROUP BY queue`,
      );
      return new Map(rows.map(({ queue, until }) => [fromText(queue), Number(until)]));
    },
  } satisfies Partial<Store>;
}
