import { existsSync } from "node:fs";
import type { StoreSpec } from "../config/config.ts";
import type { Store } from "../runs/store.ts";
import type { Clock } from "../util/clock.ts";
import { Fault } from "../util/fault.ts";
import type { Database } from "./database.ts";
import { SCHEMA_REVISION } from "./migrations/list.ts";
import { createSqlStore } from "./sql-store.ts";

interface Dependencies {
  readonly clock: Clock;
}

async function connect(spec: StoreSpec | undefined, clock: Clock): Promise<Database> {
  if (spec?.type === "postgres") return (await import("./postgres.ts")).openPostgres(spec.url, clock);
  if (spec?.mustExist && !existsSync(spec.path)) {
    throw new Fault("store", `there is no store at ${spec.path}; check --store, or create it with \`agentd migrate\``);
  }
  return (await import("./sqlite.ts")).openSqlite(spec?.path, clock);
}

function wrongRevision({ name }: Database, found: number): Fault {
  const state = found === 0 ? "has no agentd tables" : `has schema revision ${found}`;
  const remedy = found < SCHEMA_REVISION ? "run `agentd migrate` with the same --store" : "use a newer agentd";
  return new Fault(
    "store",
    `the store at ${name} ${state}, and this agentd needs revision ${SCHEMA_REVISION}: ${remedy}`,
  );
}

/** With no `spec`, the store is in this process's memory. SQLite migrates as it opens. */
export async function openStore(spec: StoreSpec | undefined, { clock }: Dependencies): Promise<Store> {
  const db = await connect(spec, clock);
  try {
    const found = await db.revision();
    if (found !== SCHEMA_REVISION) throw wrongRevision(db, found);
    return createSqlStore(db, clock);
  } catch (error) {
    await db.close();
    throw error;
  }
}

export async function migrateStore(spec: StoreSpec, { clock }: Dependencies): Promise<{ from: number; to: number }> {
  const db = await connect(spec, clock);
  try {
    const from = await db.migrate();
    if (from > SCHEMA_REVISION) throw wrongRevision(db, from);
    return { from, to: SCHEMA_REVISION };
  } finally {
    await db.close();
  }
}
