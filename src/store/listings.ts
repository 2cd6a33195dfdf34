import { APPROVAL_STATUSES, type RunRequest } from "../runs/run.ts";
import { type ApprovalQuery, pageOf, SESSION_PLACE, type SessionQuery, type Store } from "../runs/store.ts";
import { parseJson } from "../util/json.ts";
import type { BigInteger, Database } from "./database.ts";
import { firstPage, merged, mergedOrdinals, orderOf, splitFilter, wholeFilter } from "./pages.ts";
import { type SessionRow, sessionOf } from "./run-rows.ts";
import { fromText, type Statement, sql } from "./statement.ts";
import { type WaitRow, waitOf } from "./waits.ts";

function newestSessions(db: Database, query: SessionQuery): Statement {
  const { since, after, limit } = query;
  const [, time = 0, id = ""] = SESSION_PLACE.exec(after ?? "") ?? [];
  const filters = splitFilter(db, query).map((view) => [
    ...view,
    since !== undefined && sql`created_at >= ${since}`,
    after !== undefined && sql`(created_at, id) < (${Number(time)}, ${id})`,
  ]);
  return merged(sql`SELECT id, created_at FROM agentd_sessions`, filters, sql`created_at DESC, id DESC`, limit);
}

function firstApprovals(db: Database, query: ApprovalQuery): Statement {
  const { runId, agents, statuses = APPROVAL_STATUSES } = query;
  const filters =
    runId === undefined
      ? splitFilter(db, { agents, statuses })
      : [[sql`run_id = ${runId}`, ...wholeFilter(db, { agents, statuses })]];
  return mergedOrdinals(
    sql`agentd_waits`,
    filters.map((filter) => [...filter, sql`kind = 'approval'`]),
    query,
  );
}

const ofFirstRun = (column: Statement): Statement => sql`(SELECT ${column} FROM agentd_requests
  WHERE run_id = (SELECT id FROM agentd_runs WHERE session_id = page.id ORDER BY ordinal LIMIT 1))`;

/** Steps through an index from one agent to the next, where DISTINCT would read every row. */
const eachAgent = (name: Statement, table: Statement): Statement => sql`${name} (agent) AS (
  SELECT min(agent) FROM ${table} UNION ALL
  SELECT (SELECT min(agent) FROM ${table} WHERE agent > ${name}.agent) FROM ${name} WHERE ${name}.agent IS NOT NULL)`;

export function createListings(db: Database) {
  return {
    async agentNames() {
      const rows = await db.query<{ agent: string | null }>(sql`WITH RECURSIVE
        ${eachAgent(sql`of_runs`, sql`agentd_runs`)}, ${eachAgent(sql`of_spend`, sql`agentd_spend`)}
        SELECT agent FROM of_runs UNION SELECT agent FROM of_spend
        UNION SELECT agent FROM agentd_notes UNION SELECT agent FROM agentd_schedules`);
      return rows.flatMap(({ agent }) => (agent === null ? [] : [fromText(agent)])).sort();
    },

    async listSessions(query) {
      const sizes = sql`SELECT id AS ordinal, created_at, coalesce(${ofFirstRun(sql`octet_length(body)`)}, 0) AS bytes
        FROM (${newestSessions(db, query)}) AS page`;
      const rows = await db.query<SessionRow & { runs: BigInteger; request: string | null }>(
        sql`SELECT id, owner, agent, created_at, ${ofFirstRun(sql`body`)} AS request,
            (SELECT count(*) FROM agentd_runs WHERE session_id = page.id) AS runs
          FROM agentd_sessions AS page WHERE id IN ${firstPage(sizes, sql`created_at DESC, ordinal DESC`)}
          ORDER BY created_at + 0 DESC, id DESC`,
      );
      const items = rows.map((row) => {
        const request = parseJson(row.request ?? "") as RunRequest | undefined;
        return { ...sessionOf(row), runs: Number(row.runs), firstTask: request?.task ?? {} };
      });
      const last = items.at(-1);
      return pageOf(items, last && `${last.createdAt}:${last.id}`, (after) =>
        db.query(newestSessions(db, { ...query, after, limit: 1 })),
      );
    },

    async listApprovals(query) {
      const order = orderOf(query);
      const sizes = sql`SELECT ordinal, octet_length(body) AS bytes FROM agentd_waits
        WHERE ordinal IN (${firstApprovals(db, query)})`;
      const rows = await db.query<WaitRow & { agent: string }>(sql`SELECT kind, status, body, agent FROM agentd_waits
        WHERE ordinal IN ${firstPage(sizes, order)} ORDER BY ${order}`);
      const items = rows.flatMap((row) => {
        const wait = waitOf(row);
        return wait.kind === "approval" ? { ...wait, agent: fromText(row.agent) } : [];
      });
      return pageOf(items, items.at(-1)?.id, (after) => db.query(firstApprovals(db, { ...query, after, limit: 1 })));
    },
  } satisfies Partial<Store>;
}
