import { type ReservedSQL, SQL } from "bun";
import type { Change } from "../runs/changes.ts";
import type { Clock } from "../util/clock.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { type Database, type Dialect, storeFault, type Transaction } from "./database.ts";
import { createChangeListeners } from "./listeners.ts";
import { migrationsAfter, SCHEMA_REVISION } from "./migrations/list.ts";
import { listenForChanges, notifications, pollForChanges } from "./postgres-changes.ts";
import { type Pool, preparePool } from "./postgres-pool.ts";
import { openRelay } from "./postgres-relay.ts";
import { columnLines, joined, Statement, sql } from "./statement.ts";

/** For a server that has gone silent, and so enforces none of its own limits. */
const ANSWER_MS = 15_000;
const SILENT_MS = 200;

/** The first half of every advisory lock's key: "agtd". */
const LOCK_SPACE = 0x61677464;
const MIGRATION_LOCK = 1;

/** A unique violation and a deadlock: the transaction lost a race, and sees the winner's rows when run again. */
const LOST_RACE = ["23505", "40P01"];
const MAX_TRIES = 3;

const DIALECT: Dialect = { name: "postgres", serialKey: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY" };

function run<Row>(connection: ReservedSQL, { text, parameters }: Statement): Promise<Row[]> {
  return connection.unsafe<Row[]>(text, [...parameters]).then((rows) => [...rows]);
}

/** In one order for everyone. Two names with the same hash only wait for each other. */
function lock(names: readonly string[]): Statement {
  const keys = [...new Set(names.map((name) => Bun.hash.crc32(name) | 0))].sort((a, b) => a - b);
  return sql`SELECT count(pg_advisory_xact_lock(${LOCK_SPACE + 1}, key::int))
    FROM json_array_elements_text(${keys}::text::json) AS key`;
}

/** Statements are pipelined: only one whose rows are awaited, and the commit, cost a round trip. */
async function commit<Result>(
  connection: ReservedSQL,
  { localSettings }: Pool,
  work: (tx: Transaction) => Promise<Result>,
): Promise<{ result: Result; changes: Change[] }> {
  const changes: Change[] = [];
  let sent: Promise<unknown> = Promise.resolve();
  function query<Row>(statement: Statement): Promise<Row[]> {
    const rows = run<Row>(connection, statement);
    // The first failure is the cause: those behind it say only that the transaction is aborted.
    const inOrder = sent.then(() => rows);
    for (const promise of [rows, inOrder]) promise.catch(() => {});
    sent = inOrder;
    return inOrder;
  }
  try {
    query(sql`BEGIN ISOLATION LEVEL READ COMMITTED`);
    if (localSettings)
      query(sql`SELECT set_config(key, value, true) FROM json_each_text(${localSettings}::text::json)`);
    const result = await work({
      query,
      send: query,
      announce: (change) => changes.push(change),
      lock: (names) => query(lock(names)),
    });
    for (const notification of notifications(changes)) query(notification);
    await query(sql`COMMIT`);
    return { result, changes };
  } catch (error) {
    await run(connection, sql`ROLLBACK`).catch(() => {});
    throw error;
  }
}

async function readRevision(query: Transaction["query"]): Promise<number> {
  // Not to_regclass, whose cache can miss a table that was made while this transaction waited for its lock.
  const tables = await query(
    sql`SELECT 1 FROM pg_tables WHERE tablename = 'agentd_schema' AND schemaname = ANY (current_schemas(false))`,
  );
  if (tables.length === 0) return 0;
  const [row] = await query<{ revision: number }>(sql`SELECT revision FROM agentd_schema`);
  return row?.revision ?? 0;
}

export async function openPostgres(address: string, clock: Clock): Promise<Database> {
  const url = URL.parse(address);
  if (!url) throw new Fault("invalid", "the store's PostgreSQL URL is malformed; percent-encode its password");
  const name = `postgres://${url.host}${url.pathname}`;
  let connect: ReturnType<typeof preparePool>;
  try {
    connect = preparePool(url, Bun.env);
  } catch (error) {
    throw new Fault(
      "invalid",
      `the URL of the store at ${name} is not valid: ${messageOf(error).replace(url.href, name)}`,
    );
  }

  /** When the first request since the last answer was made. */
  let askedAt: number | undefined;

  async function withDeadline<Result>(action: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const late = new AbortController();
    const { promise: tooLate, reject } = Promise.withResolvers<never>();
    const cancel = clock.after(ANSWER_MS, () => {
      reject(new Error(`no answer in ${ANSWER_MS / 1000}s`));
      late.abort();
    });
    try {
      askedAt ??= clock.monotonic();
      const result = await Promise.race([tooLate, action(late.signal)]);
      askedAt = undefined;
      return result;
    } catch (error) {
      // The server's own error is an answer too.
      if (error instanceof SQL.PostgresError && error.errno) askedAt = undefined;
      throw storeFault(name, error);
    } finally {
      cancel();
    }
  }

  const pool = await withDeadline(connect);
  const { client } = pool;
  const isPooled = pool.localSettings !== undefined;
  /** Behind a pooler, this process's own changes need not wait for the next poll. */
  const ownListeners = createChangeListeners();

  const withConnection = <Result>(action: (connection: ReservedSQL) => Promise<Result>): Promise<Result> =>
    withDeadline(async (signal) => {
      using connection = await client.reserve({ signal });
      signal.addEventListener("abort", () => connection.close().catch(() => {}));
      return await action(connection);
    });

  const transact: Database["transact"] = (work) =>
    withConnection(async (connection) => {
      for (let tries = 1; ; tries++) {
        try {
          const { result, changes } = await commit(connection, pool, work);
          for (const change of changes) ownListeners.tell(change);
          return result;
        } catch (error) {
          const lostRace = error instanceof SQL.PostgresError && LOST_RACE.includes(error.errno ?? "");
          if (!lostRace || tries === MAX_TRIES) throw error;
        }
      }
    });

  const query = <Row>(statement: Statement): Promise<Row[]> =>
    isPooled ? transact((tx) => tx.query<Row>(statement)) : withConnection((connection) => run(connection, statement));

  const watchers = new Set<() => void>();

  async function watch(listener: (change: Change) => void, late: AbortSignal): Promise<() => void> {
    const listeners = isPooled ? ownListeners : createChangeListeners();
    const unwatch = await (isPooled
      ? pollForChanges({ query }, clock, listeners.tell)
      : listenForChanges(client, listeners.tell));
    const remove = listeners.add(listener);
    const stop = (): void => {
      if (!watchers.delete(stop)) return;
      remove();
      unwatch();
    };
    watchers.add(stop);
    if (late.aborted) stop();
    return stop;
  }

  return {
    name,
    durable: true,
    keepsConfig: false,
    forUpdate: sql`FOR UPDATE`,
    forUpdateSkipLocked: sql`FOR UPDATE SKIP LOCKED`,
    nextTurn: () => sql`nextval('agentd_turns')`,
    given(rows, columns) {
      // In a subquery the planner cannot see the length, and so keeps one plan for every size of batch.
      const arrays = Object.entries(columns).map(
        ([name, type]) =>
          sql`(SELECT (string_to_array(${columnLines(rows, name)}, chr(10), chr(9)))[2:])::${new Statement([`${type}`])}[]`,
      );
      return sql`unnest(${joined(arrays, ", ")}) AS given (${new Statement([Object.keys(columns).join(", ")])})`;
    },
    now: () => sql`(extract(epoch FROM statement_timestamp()) * 1000)::bigint`,

    query,
    transact,
    watch: (listener) => withDeadline((signal) => watch(listener, signal)),
    openRelay: isPooled ? undefined : (secret, self) => openRelay(client, { query }, secret, self),
    check: async () => {},
    silence() {
      const ms = Math.round(clock.monotonic() - (askedAt ?? Infinity));
      return ms > SILENT_MS ? storeFault(name, `no answer in ${ms} ms`) : undefined;
    },

    revision: () => readRevision(query),
    // Without the usual time limits, since a migration takes as long as the store is large.
    async migrate() {
      try {
        using connection = await withDeadline((signal) => client.reserve({ signal }));
        const { result } = await commit(connection, pool, async (tx) => {
          tx.send(sql`SET LOCAL statement_timeout = 0`);
          tx.send(sql`SELECT pg_advisory_xact_lock(${LOCK_SPACE}, ${MIGRATION_LOCK})`);
          const found = await readRevision(tx.query);
          if (found >= SCHEMA_REVISION) return found;
          await tx.query(new Statement([migrationsAfter(found, DIALECT)]));
          tx.send(sql`UPDATE agentd_schema SET revision = ${SCHEMA_REVISION}`);
          return found;
        });
        return result;
      } catch (error) {
        throw storeFault(name, error);
      }
    },
    close() {
      for (const stop of watchers) stop();
      return client.close({ timeout: 1 });
    },
  };
}
