import type { OwnedPage, OwnedQuery } from "../runs/ownership.ts";
import { type BigInteger, type Database, listOf } from "./database.ts";
import { type Statement, sql, where } from "./statement.ts";

/** One page of notes or schedules. `select` gives `ordinal` among its columns, and ends with the table's name. */
export async function ownedPage<Row>(
  db: Database,
  select: Statement,
  { agents, owners, id, after, limit }: OwnedQuery,
  condition: Statement | false = false,
): Promise<OwnedPage<Row>> {
  // With `=`, the index gives the rows in order.
  const among = (column: Statement, values: readonly string[] | undefined): Statement | false =>
    values !== undefined &&
    (values.length === 1 ? sql`${column} = ${values[0]}` : sql`${column} IN ${listOf(db, values)}`);
  const filter = where(
    among(sql`agent`, agents),
    among(sql`owner`, owners),
    id !== undefined && sql`id = ${id}`,
    after !== undefined && sql`ordinal < ${after}`,
    condition,
  );
  const rows = await db.query<Row & { ordinal: BigInteger }>(
    sql`${select} ${filter} ORDER BY ordinal DESC LIMIT ${limit + 1}`,
  );
  return { items: rows.slice(0, limit), next: rows.length > limit ? Number(rows[limit - 1]?.ordinal) : undefined };
}
