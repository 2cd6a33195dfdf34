import { type ApprovalQuery, PAGE_BYTES } from "../runs/store.ts";
import { type Database, listOf } from "./database.ts";
import { joined, type Statement, sql, where } from "./statement.ts";

// A listing reads one page from an index for each status and each agent or owner, and merges them.
// So a rare one costs no scan.

/** Each page costs a plan of its own. Past this, rows are tested in order instead. */
const MAX_PAGES = 40;
/** Rows are stored in the order of their times but for the skew of clocks, which so many rows cover. */
const ROWS_OF_SKEW = 1000;

type Condition = Statement | false;
type Texts = readonly string[] | undefined;
type Range = Pick<ApprovalQuery, "since" | "after" | "oldestFirst" | "limit">;
type Filter = Partial<Record<"owners" | "agents" | "statuses", Texts>>;

/** A test of each row that uses no index. `IS TRUE` keeps PostgreSQL from making it a join, which would loop. */
function isAmong(db: Database, column: Statement, texts: Texts): Condition {
  return texts !== undefined && sql`(${column} IN ${listOf(db, texts)}) IS TRUE`;
}

/** The conditions of each page to merge. */
export function splitFilter(db: Database, { owners, agents, statuses }: Filter): Condition[][] {
  const eachOf = (column: Statement, texts: Texts, most: number): Condition[] => {
    const distinct = [...new Set(texts)];
    const canSplit = distinct.length > 0 && distinct.length <= most;
    return canSplit ? distinct.map((text) => sql`${column} = ${text}`) : [isAmong(db, column, texts)];
  };
  const byStatus = eachOf(sql`status`, statuses, MAX_PAGES);
  const room = MAX_PAGES / byStatus.length;
  // An owner has one agent, so where there are owners their index is the narrower.
  const byView = owners
    ? eachOf(sql`owner`, owners, room).map((owner) => [owner, isAmong(db, sql`agent`, agents)])
    : eachOf(sql`agent`, agents, room).map((agent) => [agent]);
  return byView.flatMap((view) => byStatus.map((status) => [...view, status]));
}

/** The first `limit` rows of `select`, among those that meet all the conditions of any one filter. */
export function merged(select: Statement, filters: readonly Condition[][], order: Statement, limit: number): Statement {
  const first = sql`ORDER BY ${order} LIMIT ${limit}`;
  const pages = filters.map((filter) => sql`SELECT * FROM (${select} ${where(...filter)} ${first}) AS page`);
  return sql`SELECT * FROM (${joined(pages, " UNION ALL ")}) AS pages ${first}`;
}

export const orderOf = ({ oldestFirst }: Range): Statement => (oldestFirst ? sql`ordinal ASC` : sql`ordinal DESC`);

/** `merged`, for a table's ordinals. With `since`, a bound on those ends each search where older rows begin. */
export function mergedOrdinals(table: Statement, filters: readonly Condition[][], range: Range): Statement {
  const { since, after, oldestFirst, limit } = range;
  const select = sql`SELECT ordinal FROM ${table}`;
  const inRange = [
    after !== undefined && sql`ordinal ${oldestFirst ? sql`>` : sql`<`} (${select} WHERE id = ${after})`,
    since !== undefined && sql`created_at + 0 >= ${since} AND ordinal >= (SELECT lowest FROM bound)`,
  ];
  const ordinals = merged(
    select,
    filters.map((filter) => [...filter, ...inRange]),
    orderOf(range),
    limit,
  );
  if (since === undefined) return ordinals;
  return sql`WITH bound AS MATERIALIZED (SELECT min(ordinal) AS lowest
    FROM (${select} WHERE created_at >= ${since} ORDER BY created_at LIMIT ${ROWS_OF_SKEW}) AS earliest) ${ordinals}`;
}

/** The ordinals that fill one page, of those that `sizes` selects with their `bytes`. It follows `IN`. */
export function firstPage(sizes: Statement, order: Statement): Statement {
  return sql`(SELECT ordinal FROM (SELECT ordinal, sum(bytes) OVER (ORDER BY ${order}) - bytes AS ahead
    FROM (${sizes}) AS sizes) AS totals WHERE ahead < ${PAGE_BYTES})`;
}

/** For the rows of one session or run, whose own index is the narrowest. */
export function wholeFilter(db: Database, { owners, agents, statuses }: Filter): Condition[] {
  return [isAmong(db, sql`owner`, owners), isAmong(db, sql`agent`, agents), isAmong(db, sql`status`, statuses)];
}
