import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { run } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { mockModel } from "../support/model.ts";
import { as, json, team } from "../support/people.ts";
import { POSTGRES_URL, postgresStoreUrl } from "../support/postgres.ts";

const HOSTILE = "first\nFAKE-ROW \u001b[2J\u202e";

test.each(["SQLite", ...(POSTGRES_URL ? ["PostgreSQL"] : [])])(
  "runs and sessions are listed and deleted on %s",
  async (kind) => {
    const agentd = await team({ store: kind === "SQLite" ? undefined : await postgresStoreUrl() });
    const { send, ask, storeArgs } = agentd;
    const first = await ask("app", "billing", HOSTILE);
    const waiting = await ask("billing-app", "billing", "calculate");
    const third = await json(send("/v1/agents/support/runs?wait=30", { ...as("app"), json: {} }));
    const runs = async (query, name = "admin") => (await json(send(`/v1/runs?${query}`, as(name)))).runs;
    const tasks = async (...args) => (await runs(...args)).map(({ task }) => task);
    const shown = HOSTILE.replace("\n", " ");

    expect(await tasks("")).toEqual(["Answer the tickets.", "calculate", shown]);
    expect(await tasks("", "app")).toEqual([null, shown]);
    expect(await tasks("", "on-call")).toEqual([null, "calculate", shown]);
    expect(await tasks("agent=billing", "app")).toEqual([shown]);
    expect(await tasks("agent=billing&status=suspended,failed")).toEqual(["calculate"]);
    expect([(await runs("since=1h")).length, (await runs("since=0")).length]).toEqual([3, 0]);
    for (const query of ["since=yesterday", "status=completed,lost", "limit=0"]) {
      expect([query, (await send(`/v1/runs?${query}`, as("admin"))).status]).toEqual([query, 400]);
    }

    const sessions = (query, name = "admin") => json(send(`/v1/sessions?${query}`, as(name)));
    const page = await sessions("limit=1", "app");
    expect(page.sessions).toMatchObject([{ session_id: third.session_id, runs: 1, task: null, owner: "app@support" }]);
    const remove = async ({ session_id }, name) =>
      (await send(`/v1/sessions/${session_id}`, { ...as(name), method: "DELETE" })).status;
    expect([await remove(waiting, "app"), await remove(waiting, "billing-app"), await remove(third, "app")]).toEqual([
      404, 409, 204,
    ]);
    expect(await sessions(`after=${page.next}`, "app")).toMatchObject({ sessions: [{ task: shown }], next: null });
    expect((await sessions("agent=support")).sessions).toEqual([]);
    expect((await send(`/v1/runs/${third.run_id}`, as("admin"))).status).toBe(404);

    const cli = (...words) => run([...words, ...storeArgs]);
    expect((await cli("run", "list")).stdout).not.toContain("Nobody");
    agentd.kill("SIGTERM");
    await agentd.exited;
    const [table, limited, ofSessions, filtered, refused] = await Promise.all([
      cli("run", "list"),
      cli("run", "list", "--limit", "1"),
      cli("session", "list", "--agent", "billing", "--since", "1h"),
      cli("run", "list", "--status", "failed", "--status", "completed", "--json"),
      cli("session", "delete", waiting.session_id),
    ]);
    expect(table.stdout.split("\n")).toEqual([
      expect.stringMatching(/^RUN +STATUS +AGENT +CREATED +USD +TASK$/),
      expect.stringMatching(/^\w{26} {2}suspended {2}billing .* calculate$/),
      expect.stringContaining("first FAKE-ROW \\u001b[2J\\u202e"),
      `Nobody will take ${waiting.run_id}: no daemon or worker of the agent "billing" is running`,
      "",
    ]);
    const named = (...words) => cli(...words, "--agent-name", "support", "--json");
    const [ofRuns, approvals, latency, usage] = await Promise.all(
      [["run", "list"], ["approval", "list"], ["run", "latency"], ["usage"]].map(async (words) =>
        JSON.parse((await named(...words)).stdout),
      ),
    );
    expect([ofRuns, approvals, latency.runs.count, usage.rows.map(({ agent }) => agent)]).toEqual([
      [],
      [],
      0,
      ["support"],
    ]);
    expect(limited.stdout).toEndWith("raise --limit to see them.\n");
    expect(ofSessions.stdout).toMatch(/^SESSION .*\n.* billing-app@billing .*\n.* app@billing .*\n$/);
    expect(JSON.parse(filtered.stdout)).toMatchObject([{ run_id: first.run_id }]);
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining(`${waiting.run_id} has not ended`)]);

    await cli("run", "cancel", waiting.run_id);
    expect((await cli("session", "delete", waiting.session_id)).stdout).toBe("deleted\n");
    expect((await cli("approval", "list", "--all", "--json")).stdout).toBe("[]\n");
  },
);

test("a word that is close to a subcommand is no prompt, unless -- says so", async () => {
  const model = mockModel(["done"]);
  const go = (...words) => run(["run", "--store", join(tempDir(), "runs.db"), ...model.args, ...words]);
  for (const word of ["lst", "lsit", "List", "ls", "cancle", "event"]) {
    const { code, stderr } = await go(word);
    expect([code, stderr]).toEqual([2, expect.stringContaining(`run -- ${word}`)]);
  }
  expect(model.requests).toHaveLength(0);
  for (const words of [["--", "lst"], ["--", "list"], ["hi"], ["hello"], ["go"], ["test"]]) {
    expect((await go(...words)).stdout).toBe("done\n");
  }
});

test("a listing names a mistyped store and creates nothing, but needs no default store to be there", async () => {
  const dir = tempDir();
  const store = ["--store", join(dir, "typo/runs.db")];
  const { code, stderr } = await run(["run", "list", ...store]);
  expect([code, stderr, readdirSync(dir)]).toEqual([9, expect.stringContaining("there is no store at"), []]);
  expect((await run(["run", "list"], { env: { XDG_STATE_HOME: dir } })).code).toBe(0);
  await run(["migrate", ...store]);
  expect((await run(["run", "list", ...store])).code).toBe(0);
});

test("a task that is one long word is listed by its start", async () => {
  const store = ["--store", join(tempDir(), "runs.db")];
  await run(["run", `/srv/incoming/${"report-".repeat(50)}.csv`, ...mockModel(["ok"]).args, ...store]);
  expect((await run(["run", "list", ...store])).stdout).toContain("/srv/incoming/report-report-");
});
