import { describe, expect, test } from "bun:test";
import { tempDir } from "../support/cleanup.ts";
import { commandsOn, STORES } from "../support/commands.ts";
import { call, tireless } from "../support/jobs.ts";
import { mockModel } from "../support/model.ts";
import { served } from "../support/served.ts";
import { sqlitePath, storeAt } from "../support/store.ts";
import { until } from "../support/wait.ts";

const NAMED = ["--agent-name", "home"];
const FREE = [...NAMED, "--enable-schedules", "--policy", "free"];
const create = (when) => call("schedule_create", { prompt: "Water the plants.", ...when });
const slotOf = ({ id }) => Date.parse(id.slice(id.indexOf(":") + 1));

/** The commands, with a profile that lets schedules change unasked, and short waits. */
async function setUp(store = sqlitePath(), limits = {}) {
  const dir = tempDir({
    "policy/free.yaml": 'default: allow\nrules: [{ decision: allow, tool: "schedule.*" }]',
    "runtime/limits.yaml": JSON.stringify({ schedule_shortest_ms: 1, lease_ms: 400, ...limits }),
  });
  const cli = commandsOn(store, { AGENT_CONFIG_DIR: dir });
  const opened = await storeAt(store);
  return Object.assign(cli, {
    env: { AGENT_CONFIG_DIR: dir },
    scheduled: async () => (await opened.listRuns({ limit: 1000 })).filter(({ source }) => source === "schedule"),
    async ask(script, ...args) {
      const model = mockModel(script);
      return Object.assign(await cli.run("run", "Plan.", ...model.args, ...args), { requests: model.requests });
    },
  });
}

describe.each(STORES)("on %s", (_name, newStore) => {
  test("two workers, of which one is killed, make one run for each slot until it is paused", async () => {
    const cli = await setUp(await newStore());
    const model = mockModel(["watered"]);
    const workers = await Promise.all([1, 2].map(() => cli.worker(...NAMED, ...model.args)));
    await cli.ask([create({ every: "150ms" }), "done"], ...FREE);
    const reaches = (count) => until(async () => (await cli.scheduled()).length >= count);
    await reaches(4);
    workers[0].kill("SIGKILL");
    await reaches(7);
    const [{ schedule_id: id }] = await cli.json("schedule", "list");
    expect(await cli.json("schedule", "pause", id)).toMatchObject({ status: "paused", next_at: null });
    const pausedAt = Date.now();
    await until(async () => (await cli.scheduled()).every(({ status }) => status === "completed"));
    await until(() => Date.now() > pausedAt + 300);
    const resumedAt = Date.now();
    await cli.json("schedule", "resume", id);
    await until(async () => (await cli.scheduled()).some((run) => slotOf(run) > resumedAt));
    await cli.json("schedule", "cancel", id);

    const slots = (await cli.scheduled()).map(slotOf);
    const fired = workers.flatMap((worker) => worker.named("trigger.fired").map(({ trigger }) => trigger));
    expect(new Set(fired).size).toBe(fired.length);
    expect(slots.filter((slot) => (slot - slots[0]) % 150 !== 0 || (slot > pausedAt && slot < resumedAt))).toEqual([]);
    expect(model.requests[0].userText).toContain("Water the plants.");
    expect(await cli.json("schedule", "list")).toEqual([]);
  });
});

test("a change waits for approval, and what fell due with nobody up runs once, for its own agent only", async () => {
  const cli = await setUp();
  const script = [create({ every: "20ms" }), "done"];
  expect((await cli.ask(script, "--enable-schedules", "--allow-tool", "schedule.*")).code).toBe(8);
  expect(await cli.json("schedule", "list")).toEqual([]);
  await cli.json("approval", "approve", (await cli.pending())[0].approval_id);
  const [made] = await cli.json("schedule", "list");
  expect(made).toMatchObject({ status: "active", every: "0.02s", unserved: expect.stringContaining("definition") });

  const soon = () => create({ at: new Date(Date.now() + 1000).toISOString() });
  await cli.ask(({ results }) => (results.at(-1)?.includes("next_at") ? "done" : soon()), ...FREE);
  const [once] = await cli.json("schedule", "list", "--agent", "home");
  await until(() => Date.now() > Date.parse(once.at));
  const model = mockModel(["watered"]);
  const [, edited] = await Promise.all(
    [NAMED, ["--instruction", "Edited."]].map((args) => cli.worker(...args, ...model.args)),
  );
  expect(edited.stderr).toContain("1 schedule(s) will not go on here");
  await until(async () => (await cli.json("schedule", "list")).length === 1);
  expect((await cli.scheduled()).map(({ agent }) => agent)).toEqual(["home"]);
});

test("a scheduled run has no more tools, rights or budget than the subagent that made it", async () => {
  const cli = await setUp();
  const spawn = call("subagent_spawn", { instruction: "Arrange.", tools: ["schedule.create", "math.*"] });
  await cli.ask(
    ({ turn, userText }) => (turn > 0 ? "done" : userText.includes("Arrange.") ? create({ every: "100ms" }) : spawn),
    ...[...FREE, "--max-steps", "4", "--max-depth", "1"],
  );
  const model = mockModel(tireless());
  const worker = await cli.worker(...FREE, "--memory", ...model.args);
  expect((await worker.event("run.completed")).detail).toBe("reached --max-steps 4");
  expect(model.requests[0].tools).toEqual(["agent_refuse", "result_read", "math_calculate", "schedule_create"]);

  const other = await setUp();
  await other.ask([create({ every: "100ms" }), "done"], ...FREE, "--ask-tool", "math.calculate");
  const asking = await other.worker(...NAMED, ...model.args);
  expect((await asking.event("approval.requested")).tool).toBe("math.calculate");
  expect((await asking.event("trigger.skipped")).reason).toBe("overlap");
});

test("the tools check their arguments, and keep to the limit", async () => {
  const cli = await setUp(sqlitePath(), { schedules_per_owner: 1, schedule_shortest_ms: 120_000 });
  const cases = [
    [{}, "exactly one"],
    [{ cron: "@daily", every: "1h" }, "exactly one"],
    [{ cron: "61 * * * *" }, "bad minute"],
    [{ every: "5s" }, "at least 2m"],
    [{ cron: "0,59 0,23 * * *" }, "at least 2m between"],
    [{ at: "soon" }, "such as"],
    [{ at: "2001-01-01T00:00Z" }, "has passed"],
    [{ cron: "@daily", timezone: "Mars/Base" }, "Europe/Berlin"],
    [{ at: "2099-07-01T09:00" }, '"next_at":"2099-07-01T07:00:00.000Z"'],
    [{ every: "1h" }, "the limit"],
  ];
  const { requests } = await cli.ask(
    [...cases.map(([when]) => create(when)), "done"],
    ...FREE,
    "--timezone",
    "Europe/Berlin",
  );
  expect(requests.at(-1).results).toEqual(cases.map(([, words]) => expect.stringContaining(words)));

  const [{ schedule_id: id }] = await cli.json("schedule", "list");
  const update = call("schedule_update", { id, prompt: "Feed the cat.", cron: "0 7 * * *" });
  const [pause, resume, cancel] = ["pause", "resume", "cancel"].map((verb) => call(`schedule_${verb}`, { id }));
  const list = call("schedule_list");
  const { results } = (await cli.ask([pause, update, list, resume, list, cancel, cancel, "done"], ...FREE)).requests[7];
  expect([results[2], results[4], results[6]]).toEqual(
    [/"paused","prompt":"Feed/, /"active".*T07:00:00/, /no schedule/].map(expect.stringMatching),
  );
});

test("a schedule is its owner's, in a run and over the API, and so are its runs", async () => {
  const [caller, operator] = ["caller-token-0123456789", "operator-token-0123456789"];
  const cli = await setUp();
  await cli.ask([create({ cron: "@yearly" }), "done"], ...FREE);
  const [{ schedule_id: id }] = await cli.json("schedule", "list");
  const script = [call("schedule_list"), call("schedule_cancel", { id }), create({ every: "100ms" }), "done"];
  const { send, requests } = await served(
    ({ turn, userText }) => (userText.includes("Water") ? "ok" : script[turn]),
    FREE,
    {
      command: ["api", "--store", cli.store],
      env: { ...cli.env, AGENT_SERVE_BEARER: caller, AGENT_OPERATOR_BEARER: operator },
    },
  );
  await send("/v1/runs?wait=30", { token: caller, json: "plan" });
  expect(requests[2].results).toEqual(["You have no schedule.", expect.stringContaining("no schedule with that id")]);
  const owners = async (token) => (await (await send("/v1/schedules", { token })).json()).schedules.map((s) => s.owner);
  expect([await owners(caller), await owners(operator)]).toEqual([["bearer@home"], ["bearer@home", "local"]]);
  const cancel = async (token) => (await send(`/v1/schedules/${id}/cancel`, { token, method: "POST" })).status;
  expect([await cancel(caller), await cancel(operator), await cancel(operator)]).toEqual([404, 200, 404]);
  expect((await until(async () => (await cli.scheduled())[0])).owner).toBe("bearer@home");
  await send(`/v1/schedules/${(await cli.json("schedule", "list"))[0].schedule_id}/cancel`, {
    token: caller,
    json: {},
  });

  // The operator may not approve what it sets going in a caller's session, however much later that runs.
  const { session_id } = await (await send("/v1/sessions", { token: caller, json: {} })).json();
  await send(`/v1/sessions/${session_id}/messages?wait=30`, { token: operator, json: { content: "Plan." } });
  await until(async () => (await cli.scheduled())[0].task.startedBy === "operator");
});
