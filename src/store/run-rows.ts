import type { Claim, Run, RunRequest, RunStatus, Session } from "../runs/run.ts";
import type { RunQuery, Store } from "../runs/store.ts";
import { parseJson } from "../util/json.ts";
import type { BigInteger, Database, Reader } from "./database.ts";
import { firstPage, mergedOrdinals, splitFilter, wholeFilter } from "./pages.ts";
import { fromText, type Statement, sql } from "./statement.ts";

interface RunRow {
  readonly id: string;
  readonly session_id: string;
  readonly agent: string;
  readonly queue: string;
  readonly concurrency_key: string;
  readonly owner: string;
  readonly source: string;
  readonly status: RunStatus;
  readonly outcome: string | null;
  readonly usage: string;
  readonly attempt: number;
  readonly cancel_requested: number;
  readonly created_at: BigInteger;
  readonly started_at: BigInteger | null;
  readonly updated_at: BigInteger;
  readonly request: string;
}

export interface ClaimRow extends RunRow {
  readonly inputs: string | null;
  readonly attempts_without_progress: number;
}

// What a run was asked is apart from its row, which every step rewrites. Only a claim reads its inputs.
const RUN_COLUMNS = sql`id, session_id, agent, queue, concurrency_key, owner, source, status, outcome, usage, attempt,
  cancel_requested, created_at, started_at, updated_at,
  (SELECT body FROM agentd_requests WHERE run_id = agentd_runs.id) AS request`;

/** Both databases know a text's length without reading it. */
export const RUN_BYTES = sql`coalesce(octet_length(outcome), 0)
  + coalesce((SELECT octet_length(body) FROM agentd_requests WHERE run_id = agentd_runs.id), 0)`;

export const CLAIM_COLUMNS = sql`${RUN_COLUMNS}, attempts_without_progress,
  (SELECT inputs FROM agentd_requests WHERE run_id = agentd_runs.id) AS inputs`;

/** Revision 1 kept the inputs in the task, and some of the row's columns in the request. */
type StoredRequest = RunRequest & { readonly task: Partial<Pick<Claim, "inputs">> };

const requestOf = (row: RunRow): StoredRequest | undefined => parseJson(row.request) as StoredRequest | undefined;

function runOf(row: RunRow, request = requestOf(row)): Run {
  const { inputs: _inputs, ...task } = request?.task ?? {};
  return {
    ...request,
    task,
    taskHash: request?.taskHash ?? "",
    id: fromText(row.id),
    sessionId: fromText(row.session_id),
    agent: fromText(row.agent),
    queue: fromText(row.queue),
    key: fromText(row.concurrency_key),
    owner: fromText(row.owner),
    source: fromText(row.source),
    status: row.status,
    outcome: row.outcome === null ? undefined : JSON.parse(row.outcome),
    usage: JSON.parse(row.usage),
    attempt: row.attempt,
    cancelRequested: row.cancel_requested === 1,
    createdAt: Number(row.created_at),
    startedAt: row.started_at === null ? undefined : Number(row.started_at),
    updatedAt: Number(row.updated_at),
  };
}

/** A damaged request gives a claim with no inputs, so that it ends its own run and does not fail the whole batch. */
export function claimOf(row: ClaimRow): Claim {
  const request = requestOf(row);
  const inputs = row.inputs === null ? request?.task.inputs : (parseJson(row.inputs) as Claim["inputs"]);
  return { ...runOf(row, request), inputs: request && inputs, attemptsWithoutProgress: row.attempts_without_progress };
}

export async function selectRuns(reader: Reader, rest: Statement): Promise<Run[]> {
  return (await reader.query<RunRow>(sql`SELECT ${RUN_COLUMNS} FROM agentd_runs ${rest}`)).map((row) => runOf(row));
}

export async function getRun(reader: Reader, id: string): Promise<Run | undefined> {
  return (await selectRuns(reader, sql`WHERE id = ${id}`))[0];
}

export interface SessionRow {
  readonly id: string;
  readonly owner: string;
  readonly agent: string | null;
  readonly created_at: BigInteger;
}

export function sessionOf({ id, owner, agent, created_at }: SessionRow): Session {
  return {
    id: fromText(id),
    owner: fromText(owner),
    agent: agent === null ? undefined : fromText(agent),
    createdAt: Number(created_at),
  };
}

export async function selectSessions(reader: Reader, rest: Statement): Promise<Session[]> {
  const rows = await reader.query<SessionRow>(sql`SELECT id, owner, agent, created_at FROM agentd_sessions ${rest}`);
  return rows.map(sessionOf);
}

function pageOfRuns(db: Database, query: RunQuery): Statement {
  const { sessionId } = query;
  const filters =
    sessionId === undefined ? splitFilter(db, query) : [[sql`session_id = ${sessionId}`, ...wholeFilter(db, query)]];
  return sql`WHERE ordinal IN (${mergedOrdinals(sql`agentd_runs`, filters, query)}) ORDER BY ordinal DESC`;
}

export function createRunReads(db: Database) {
  return {
    getSession: async (id) => (await selectSessions(db, sql`WHERE id = ${id}`))[0],
    getRun: (id) => getRun(db, id),

    async listRuns(query) {
      const sizes = sql`SELECT ordinal, ${RUN_BYTES} AS bytes FROM agentd_runs ${pageOfRuns(db, query)}`;
      return selectRuns(db, sql`WHERE ordinal IN ${firstPage(sizes, sql`ordinal DESC`)} ORDER BY ordinal DESC`);
    },

    async listRunHeads(query) {
      const rows = await db.query<Pick<RunRow, "id" | "owner" | "agent" | "status" | "updated_at">>(
        sql`SELECT id, owner, agent, status, updated_at FROM agentd_runs ${pageOfRuns(db, query)}`,
      );
      return rows.map(({ id, owner, agent, status, updated_at }) => ({
        id: fromText(id),
        owner: fromText(owner),
        agent: fromText(agent),
        status,
        updatedAt: Number(updated_at),
      }));
    },

    completedBefore: ({ id }, limit) =>
      selectRuns(
        db,
        sql`WHERE status = 'completed'
          AND (queue, owner, source, origin) = (SELECT queue, owner, source, origin FROM agentd_runs WHERE id = ${id})
          ORDER BY ordinal DESC LIMIT ${limit}`,
      ),

    async countQueued(queue, atMost) {
      const [row] = await db.query<{ queued: BigInteger }>(sql`SELECT count(*) AS queued
        FROM (SELECT 1 FROM agentd_runs AS waiting WHERE status = 'queued' AND queue = ${queue}
          AND (claimable_at IS NOT NULL OR 'suspended' <> (SELECT head.status FROM agentd_runs AS head
            WHERE head.concurrency_key = waiting.concurrency_key AND head.turn IS NOT NULL ORDER BY head.turn LIMIT 1))
          LIMIT ${atMost}) AS counted`);
      return Number(row?.queued);
    },

    async queuesInUse() {
      const rows = await db.query<{ queue: string; runs: BigInteger }>(sql`SELECT queue, count(*) AS runs
        FROM agentd_runs WHERE status IN ('queued', 'running', 'suspended') GROUP BY queue`);
      return new Map(rows.map(({ queue, runs }) => [fromText(queue), Number(runs)]));
    },

    async ping() {
      await db.check();
      await db.query(sql`SELECT max(ordinal) FROM agentd_runs`);
    },
  } satisfies Partial<Store>;
}
