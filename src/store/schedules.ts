import type { Schedule, ScheduleChange, ScheduleStore } from "../runs/schedules.ts";
import { type BigInteger, type Database, listOf, type Transaction } from "./database.ts";
import { ownedPage } from "./owned.ts";
import { fromText, type Statement, sql } from "./statement.ts";

interface Row {
  readonly next_at: BigInteger | null;
  readonly body: string;
}

const SELECT = sql`SELECT ordinal, next_at, body FROM agentd_schedules`;

function scheduleOf({ next_at, body }: Row): Schedule {
  return { ...JSON.parse(body), nextAt: next_at === null ? undefined : Number(next_at) };
}

function statementFor(change: ScheduleChange): Statement {
  if ("schedule" in change) {
    const { nextAt, ...body } = change.schedule;
    const { id, agent, owner, queue } = body;
    return change.type === "create_schedule"
      ? sql`INSERT INTO agentd_schedules (id, agent, owner, queue, next_at, body)
          VALUES (${id}, ${agent}, ${owner}, ${queue}, ${nextAt}, ${body})`
      : sql`UPDATE agentd_schedules SET queue = ${queue}, body = ${body},
          next_at = CASE WHEN next_at IS NOT NULL THEN CAST(${nextAt} AS BIGINT) END WHERE id = ${id}`;
  }
  if (change.type === "resume_schedule") {
    return sql`UPDATE agentd_schedules SET next_at = ${change.nextAt} WHERE id = ${change.id} AND next_at IS NULL`;
  }
  return change.type === "pause_schedule"
    ? sql`UPDATE agentd_schedules SET next_at = NULL WHERE id = ${change.id}`
    : sql`DELETE FROM agentd_schedules WHERE id = ${change.id}`;
}

export function changeSchedule(tx: Transaction, change: ScheduleChange): void {
  tx.send(statementFor(change));
  tx.announce({ kind: "schedule", runId: "schedule" in change ? change.schedule.id : change.id });
}

export function createSchedules(db: Database): ScheduleStore {
  return {
    async list(query) {
      const { items, next } = await ownedPage<Row>(db, SELECT, query);
      return { items: items.map(scheduleOf), next };
    },

    change: (change) => db.transact(async (tx) => changeSchedule(tx, change)),

    async queuesInUse() {
      const rows = await db.query<{ queue: string; schedules: BigInteger }>(
        sql`SELECT queue, count(*) AS schedules FROM agentd_schedules WHERE next_at IS NOT NULL GROUP BY queue`,
      );
      return new Map(rows.map(({ queue, schedules }) => [fromText(queue), Number(schedules)]));
    },

    async nextAt(queues) {
      const [row] = await db.query<{ earliest: BigInteger | null }>(sql`SELECT min((SELECT min(next_at)
          FROM agentd_schedules WHERE queue = queues.item AND next_at IS NOT NULL)) AS earliest
        FROM ${listOf(db, queues)} AS queues`);
      return row?.earliest == null ? undefined : Number(row.earliest);
    },

    async due(queues, now, limit) {
      const rows = await db.query<Row>(
        sql`${SELECT} WHERE queue IN ${listOf(db, queues)} AND next_at <= ${now} ORDER BY next_at LIMIT ${limit}`,
      );
      return rows.map(scheduleOf);
    },

    advance: ({ id, nextAt }, to) =>
      db.transact(async (tx) => {
        const change =
          to === undefined ? sql`DELETE FROM agentd_schedules` : sql`UPDATE agentd_schedules SET next_at = ${to}`;
        tx.send(sql`${change} WHERE id = ${id} AND next_at = ${nextAt}`);
      }),
  };
}
