import type { SQL } from "bun";
import { CHANGE_KINDS, type Change } from "../runs/changes.ts";
import type { Clock } from "../util/clock.ts";
import { isText, objectOf, parseJson } from "../util/json.ts";
import type { Reader } from "./database.ts";
import { tellToLookAgain } from "./listeners.ts";
import { type Statement, sql } from "./statement.ts";

const CHANNEL = "agentd_changes";
/** PostgreSQL takes under 8,000. */
const NOTIFICATION_BYTES = 7000;
const POLL_MS = 250;

type Tell = (change: Change) => void;

export function notifications(changes: readonly Change[]): Statement[] {
  if (changes.length === 0) return [];
  if (changes.length === 1 || Buffer.byteLength(JSON.stringify(changes)) <= NOTIFICATION_BYTES) {
    return [sql`SELECT pg_notify(${CHANNEL}, ${changes})`];
  }
  const half = Math.ceil(changes.length / 2);
  return [...notifications(changes.slice(0, half)), ...notifications(changes.slice(half))];
}

/** Any session on the database can notify, so a payload is checked. */
function changesIn(payload: string): Change[] {
  return [parseJson(payload)].flat().flatMap((value) => {
    const { kind: written, runId, queue } = objectOf(value);
    const kind = CHANGE_KINDS.find((known) => known === written);
    return kind && isText(runId) ? { kind, runId, queue: isText(queue) ? queue : undefined } : [];
  });
}

/** Gives the function that stops. */
export async function listenForChanges(client: SQL, tell: Tell): Promise<() => void> {
  let listens = 0;
  const subscription = await client.listen(
    CHANNEL,
    (payload) => changesIn(payload).map(tell),
    () => listens++ > 0 && tellToLookAgain(tell),
  );
  return () => void subscription.unlisten().catch(() => {});
}

/** For a pooler, which cannot be trusted with LISTEN. The snapshot differs once any transaction has written. */
export async function pollForChanges(db: Reader, clock: Clock, tell: Tell): Promise<() => void> {
  const stopped = new AbortController();
  const read = async (): Promise<string | undefined> =>
    (await db.query<{ snapshot: string }>(sql`SELECT txid_current_snapshot()::text AS snapshot`))[0]?.snapshot;
  async function poll(seen: string | undefined): Promise<void> {
    for (;;) {
      await clock.sleep(POLL_MS, stopped.signal);
      if (stopped.signal.aborted) return;
      const latest = await read().catch(() => undefined);
      if (latest !== undefined && latest !== seen) tellToLookAgain(tell);
      seen = latest;
    }
  }
  void poll(await read());
  return () => stopped.abort();
}
