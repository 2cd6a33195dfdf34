import type { Change } from "../runs/changes.ts";
import type { Store } from "../runs/store.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { type Statement, sql } from "./statement.ts";

export interface Dialect {
  readonly name: "sqlite" | "postgres";
  /** A primary key that counts up. */
  readonly serialKey: string;
}

/** PostgreSQL's client gives a BIGINT as text. */
export type BigInteger = number | string;

export interface Reader {
  query<Row>(statement: Statement): Promise<Row[]>;
}

export interface Transaction extends Reader {
  /** Runs in order, without a round trip of its own. Its failure fails the transaction. */
  send(statement: Statement): void;
  /** Watchers hear of it once the transaction has committed. */
  announce(change: Change): void;
  /** Holds these names until the transaction ends. Take them all at once and first, so that no two can deadlock. */
  lock(names: readonly string[]): void;
}

type Columns<Row> = { readonly [Name in keyof Row]?: "text" | "bigint" };

/** All that differs between SQLite and PostgreSQL. */
export interface Database extends Reader {
  /** Holds no password. */
  readonly name: string;
  /** Outlives the process, and other processes may share it. */
  readonly durable: boolean;
  readonly keepsConfig: boolean;
  /** Ends a SELECT, to lock its rows until the transaction ends. */
  readonly forUpdate: Statement;
  readonly forUpdateSkipLocked: Statement;
  /** A number above every live run's `turn`. `place` orders the rows of one statement. */
  nextTurn(place: Statement): Statement;
  /** Milliseconds since the Unix epoch, on the clock that all holders of leases share. */
  now(): Statement;
  /** `rows` as a table named `given`, in one parameter, so that one statement serves any number of runs. */
  given<Row extends object>(rows: readonly Row[], columns: Columns<Row>): Statement;

  /** Resolves once the commit is on disk. `work` may be run again, and waits for nothing but the transaction. */
  transact<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result>;
  watch(listener: (change: Change) => void): Promise<() => void>;
  readonly openRelay?: Store["openRelay"];
  /** Rejects when a write would fail or be lost, though reads still work. */
  check(): Promise<void>;
  /** The fault to report, if it has left every request unanswered for a while. */
  silence(): Fault | undefined;

  /** 0 when there are no tables yet. */
  revision(): Promise<number>;
  /** Applies the missing migrations in one transaction. Resolves to the revision that it found. */
  migrate(): Promise<number>;
  close(): Promise<void>;
}

/** What follows `IN`, or a table with the one column `item`. */
export function listOf(db: Database, texts: readonly string[]): Statement {
  const rows = texts.map((item) => ({ item }));
  return sql`(SELECT item FROM ${db.given(rows, { item: "text" })})`;
}

export function storeFault(name: string, error: unknown): Fault {
  return error instanceof Fault ? error : new Fault("store", `the store at ${name} failed: ${messageOf(error)}`);
}
