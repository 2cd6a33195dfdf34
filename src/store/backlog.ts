import type { Backlog } from "../runs/store.ts";
import { type BigInteger, type Database, listOf } from "./database.ts";
import { sql } from "./statement.ts";

export async function readBacklog(db: Database, agents: readonly string[]): Promise<Backlog> {
  // An expression keeps the planner off the index of all of an agent's runs.
  const isOurs = sql`agent || '' IN ${listOf(db, agents)}`;
  const isOfOurs = sql`EXISTS (SELECT 1 FROM agentd_runs WHERE id = waiting.run_id AND ${isOurs})`;
  const dueSince = sql`CASE WHEN claimable_at <= updated_at THEN updated_at ELSE claimable_at END`;
  const [row] = await db.query<Record<"runs" | "age" | "waits" | "messages", BigInteger | null>>(sql`
    SELECT count(*) AS runs, ${db.now()} - min(${dueSince}) AS age,
      (SELECT count(*) FROM agentd_waits AS waiting WHERE status = 'pending' AND ${isOfOurs}) AS waits,
      (SELECT count(*) FROM agentd_outbox AS waiting WHERE due_at IS NOT NULL AND ${isOfOurs}) AS messages
    FROM agentd_runs WHERE status = 'queued' AND ${isOurs}`);
  return {
    queuedRuns: Number(row?.runs),
    oldestDueMs: Math.max(0, Number(row?.age)),
    pendingWaits: Number(row?.waits),
    unsentMessages: Number(row?.messages),
  };
}
