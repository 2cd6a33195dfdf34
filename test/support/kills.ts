import { Database } from "bun:sqlite";
import { isTerminal } from "../../src/runs/run.ts";
import { defer } from "./cleanup.ts";
import { commandsOn } from "./commands.ts";
import { sqlitePath, storeAt } from "./store.ts";

/** Long enough for a call that has been stored to reach its server. */
const LINGER_MS = 25;

/**
 * Takes a job to its end on the binary, and sends SIGKILL once its journal holds `killAt` entries. A trigger in the store
 * refuses each write after the one that holds that entry, so the kill cannot come late.
 * `settle(wait, journal)` gives the command that answers a wait.
 */
export async function runKilled({ job, env, settle }, killAt = Number.MAX_SAFE_INTEGER) {
  const agentd = commandsOn(sqlitePath(), env);
  const store = await storeAt(agentd.store);
  const db = new Database(agentd.store);
  defer(() => db.close());
  db.run(`PRAGMA busy_timeout = 10000;
    CREATE TRIGGER frozen BEFORE UPDATE OF batch ON agentd_runs
    WHEN NEW.batch > 0 AND (SELECT count(*) FROM agentd_journal) >= ${killAt} BEGIN SELECT RAISE(ABORT, 'frozen'); END`);
  const journal = () =>
    db
      .query("SELECT body FROM agentd_journal ORDER BY seq")
      .all()
      .map(({ body }) => JSON.parse(body));

  const live = new Set();
  const settling = new Set();
  let [atKill, failure] = [undefined, undefined];
  function start(command) {
    const started = agentd.start(...command);
    const ended = started.exited.then(({ code, stderr }) => {
      if (code === 2 || code >= 70) failure = new Error(`${command.join(" ")} exited ${code}:\n${stderr}`);
      live.delete(entry);
    });
    const entry = { started, ended };
    live.add(entry);
  }

  for (; ; await Bun.sleep(2)) {
    if (failure) throw failure;
    const isIdle = live.size === 0;
    if (!atKill && db.query("SELECT count(*) AS n FROM agentd_journal").get().n >= killAt) {
      if (killAt % 2 === 0) await Bun.sleep(LINGER_MS);
      for (const { started } of live) started.kill("SIGKILL");
      await Promise.all([...live].map(({ ended }) => ended));
      atKill = journal();
      settling.clear();
      // The dead process's lease runs out at once.
      db.run("DROP TRIGGER frozen; UPDATE agentd_runs SET claimable_at = 0 WHERE status = 'running'");
      continue;
    }
    const run = await store.getRun("r");
    if (isIdle && run && isTerminal(run.status))
      return { outcome: run.outcome, journal: journal(), atKill: atKill ?? journal() };
    const waits = await store.listWaits({ runId: "r", pendingOnly: true, limit: 1000 });
    // A job whose other step waits for the same `once` key stays up, so a question is answered while it runs.
    const wait = waits.find(({ id, kind, schema }) => kind !== "timer" && !settling.has(id) && (isIdle || schema));
    if (wait && (!isIdle || run.status === "suspended")) {
      settling.add(wait.id);
      start(settle(wait, journal()));
    } else if (isIdle) start([...job, "--run-id", "r"]);
  }
}

/**
 * Calls `killAfter(entry)` for every `stride`th entry, or as `AGENTD_TEST_KILL_EVERY` says.
 * It gives the journal at the kill, or at the run's end.
 * Entries of one transaction cannot be parted, so one kill stands for them all.
 */
export async function forEachKill(stride, killAfter) {
  const step = Number(process.env.AGENTD_TEST_KILL_EVERY ?? stride);
  for (let stored = await killAfter(step); stored.at(-1).type !== "ended"; ) {
    stored = await killAfter(stored.length + step);
  }
}
