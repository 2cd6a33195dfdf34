import type { Ledger } from "../runs/journal-store.ts";
import type { Balance, Spend, UsageRow } from "../runs/spending.ts";
import { type BigInteger, type Database, listOf, type Reader, type Transaction } from "./database.ts";
import { swapValue } from "./enqueue.ts";
import { announceQueued } from "./lines.ts";
import { insertMessages } from "./outbox.ts";
import { fromText, joined, Statement, sql, where } from "./statement.ts";

// Money is kept in whole nanodollars, so that sums are exact and both databases agree.
const NANO = 1e9;
/** Longer than any wait after an outage, so a run that is queued again for later than this waits for a budget. */
const LONGEST_RETRY_MS = 60_000;

const SUMS = [
  "runs",
  "model_calls",
  "unpriced_calls",
  "input_tokens",
  "output_tokens",
  "cache_read_tokens",
  "cache_write_tokens",
  "nanodollars",
] as const;
type Sum = (typeof SUMS)[number];

const eachSum = (text: (name: Sum) => string): Statement => new Statement([SUMS.map(text).join(", ")]);
const SPEND_COLUMNS = {
  agent: "text",
  day: "text",
  owner: "text",
  model: "text",
  at: "bigint",
  ...Object.fromEntries(SUMS.map((name) => [name, "bigint"] as const)),
} as const;

/** Adds calls to their days' rows, and drops the reservations that stood for them. */
export function addSpend(db: Database, tx: Transaction, calls: readonly Spend[], settled: readonly string[]): void {
  if (settled.length > 0) tx.send(sql`DELETE FROM agentd_reservations WHERE id IN ${listOf(db, settled)}`);
  if (calls.length === 0) return;
  const rows = calls.map((call) => ({ ...call, nanodollars: call.cost_usd * NANO }));
  // In the key's order, so that two processes cannot deadlock.
  tx.send(sql`INSERT INTO agentd_spend (agent, day, owner, model, last_at, ${eachSum((name) => name)})
    SELECT agent, day, owner, model, max(at), ${eachSum((name) => `sum(${name})`)}
    FROM ${db.given(rows, SPEND_COLUMNS)} WHERE true GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    ON CONFLICT (agent, day, owner, model) DO UPDATE SET last_at = excluded.last_at,
      ${eachSum((name) => `${name} = agentd_spend.${name} + excluded.${name}`)}`);
}

const firstOfMonth = (day: string): string => `${day.slice(0, 8)}01`;

/** One statement, so that a call which is settled meanwhile counts once. */
async function balanceOf(db: Database, reader: Reader, agent: string, day: string): Promise<Balance> {
  const inMonth = sql`day BETWEEN ${firstOfMonth(day)} AND ${`${day.slice(0, 8)}31`}`;
  const [row] = await reader.query<Record<keyof Balance, BigInteger | null>>(sql`SELECT
      sum(nanodollars) FILTER (WHERE NOT is_held AND day = ${day}) AS daily,
      sum(nanodollars) FILTER (WHERE NOT is_held AND ${inMonth}) AS monthly,
      sum(nanodollars) FILTER (WHERE is_held) AS held
    FROM (SELECT day, nanodollars, false AS is_held FROM agentd_spend WHERE agent = ${agent} AND ${inMonth}
      UNION ALL SELECT day, nanodollars, EXISTS (SELECT 1 FROM agentd_runs AS run WHERE run.id = reserved.run_id
          AND run.attempt = reserved.attempt AND run.status || '' = 'running' AND run.claimable_at > ${db.now()})
        FROM agentd_reservations AS reserved WHERE agent = ${agent}) AS amounts`);
  return { daily: Number(row?.daily) / NANO, monthly: Number(row?.monthly) / NANO, held: Number(row?.held) / NANO };
}

export function createLedger(db: Database): Ledger {
  return {
    async usage({ by, since, agents, owners, limit }) {
      const keys = new Statement([by.join(", ")]);
      const sums = eachSum((name) => `coalesce(sum(${name}), 0) AS ${name}`);
      const filter = where(
        since !== undefined && sql`last_at >= ${since}`,
        agents !== undefined && sql`agent IN ${listOf(db, agents)}`,
        owners !== undefined && sql`owner IN ${listOf(db, owners)}`,
      );
      const rows = await db.query<Record<string, BigInteger>>(
        sql`SELECT ${joined(by.length > 0 ? [keys, sums] : [sums], ", ")} FROM agentd_spend ${filter}
          ${by.length > 0 ? sql`GROUP BY ${keys} ORDER BY ${keys}` : sql``} LIMIT ${limit}`,
      );
      return rows.map(({ nanodollars, ...row }) => {
        const isKey = (name: string): boolean => by.some((key) => key === name);
        const read = Object.entries(row).map(([name, value]) => [name, isKey(name) ? fromText(`${value}`) : +value]);
        return { ...Object.fromEntries(read), cost_usd: Number(nanodollars) / NANO } as UsageRow;
      });
    },

    balance: (agent, day) => balanceOf(db, db, agent, day),

    reserve: ({ id, agent, day, runId, attempt }, decide) =>
      db.transact(async (tx) => {
        tx.lock([`budget ${agent}`]);
        // The transaction may be run again after a commit whose answer was lost.
        tx.send(sql`DELETE FROM agentd_reservations
          WHERE id = ${id} OR (agent = ${agent} AND day < ${firstOfMonth(day)} AND NOT EXISTS
            (SELECT 1 FROM agentd_runs WHERE id = run_id AND status || '' = 'running'))`);
        const decision = decide(await balanceOf(db, tx, agent, day));
        if (decision.usd !== undefined) {
          tx.send(sql`INSERT INTO agentd_reservations (id, agent, day, run_id, attempt, nanodollars)
            VALUES (${id}, ${agent}, ${day}, ${runId}, ${attempt}, ${decision.usd * NANO})`);
        }
        return decision;
      }),

    addMessagesOnce: (mark, messages) =>
      db.transact(async (tx) => {
        const isFirst = await swapValue(tx, mark);
        if (isFirst) insertMessages(db, tx, messages);
        return isFirst;
      }),

    wakePostponed: (agents) =>
      db.transact((tx) =>
        announceQueued(
          tx,
          sql`UPDATE agentd_runs SET claimable_at = 0 WHERE status = 'queued' AND attempt > 0
            AND claimable_at > ${db.now()} + ${LONGEST_RETRY_MS} AND agent || '' IN ${listOf(db, agents)}`,
        ),
      ),
  };
}
