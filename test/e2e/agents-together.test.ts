import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { tempDir } from "../support/cleanup.ts";
import { STORES } from "../support/commands.ts";
import { call, failing } from "../support/jobs.ts";
import { NEVER } from "../support/model.ts";
import { receiver } from "../support/telemetry.ts";
import { triggered } from "../support/triggers.ts";
import { until } from "../support/wait.ts";

const isOf = (name) => (request) => JSON.stringify(request.body).includes(`You are ${name}`);
const tuned = (files) => ({ AGENT_CONFIG_DIR: tempDir(files) });

/** One `serve` with the agents `a` and `b`. */
async function team({ a, b, ...settings }, script, args = [], env = {}) {
  const agents = { a: { instruction: "You are A", ...a }, b: { instruction: "You are B", ...b } };
  const house = triggered(undefined, { agent_name: undefined, instruction: undefined, agents, ...settings }, script);
  const server = await house.serve(["serve", "--watch-config", ...args], env);
  const post = async (path, json = {}) => (await server.send(`/v1/${path}`, { json })).json();
  async function removeA() {
    house.write({ agents: { b: agents.b } });
    expect((await server.event("config.reload")).result).toBe("applied");
  }
  return Object.assign(server, { requests: house.requests, post, removeA });
}

describe.each(STORES)("on %s", (_name, newStore) => {
  test("the last run of an agent that a reload removed is notified, through the webhook's failure", async () => {
    const hook = receiver((post) => new Response("", { status: post === 0 ? 500 : 200 }));
    const held = Promise.withResolvers();
    const a = { notify: [{ url: hook.url, events: ["run.completed"] }] };
    const server = await team({ a, store: await newStore() }, () => held.promise);
    await server.post("agents/a/runs");
    await until(() => server.requests[0]);
    await server.removeA();
    held.resolve("done");
    expect((await server.event("notify.delivered")).attempts).toBe(2);
  });

  test("a cancelled workflow whose finally needs a spent budget waits for the next day", async () => {
    const mock = { context_window: 200_000, max_output_tokens: 1000, price: { input: 0, output: 100 } };
    const yaml = "{steps: [{agent: Spend}, {wait: 1d}], finally: [{agent: Tidy}]}";
    const a = { instruction: undefined, workflow: join(tempDir({ "w.yaml": yaml }), "w.yaml"), monthly_cost: 0.1 };
    const script = () => ({ text: "done", usage: { prompt_tokens: 100, completion_tokens: 1000 } });
    const env = tuned({ "models/catalog.yaml": JSON.stringify({ mock }) });
    const server = await team({ a, store: await newStore() }, script, [], env);
    const { run_id } = await server.post("agents/a/runs?wait=20");
    await server.post(`runs/${run_id}/cancel`);
    await server.event("run.requeued");
    for (let runs = 0; runs < 3; runs++) await server.post("agents/b/runs?wait=20");
    expect(server.named("run.requeued")).toHaveLength(1);
  });
});

test("the queued runs of all the agents that a reload removes go on", async () => {
  const held = Promise.withResolvers();
  const agents = Object.fromEntries(Array.from({ length: 20 }, (_item, at) => [`a${at}`, { instruction: "Work." }]));
  const house = triggered(undefined, { agent_name: undefined, agents }, () => held.promise);
  const server = await house.serve(["serve", "--watch-config", "--max-concurrent", "1"]);
  for (const name of Object.keys(agents)) await server.post({}, {}, `/v1/agents/${name}/runs`);
  house.write({ agents: { other: {} } });
  expect((await server.event("config.reload")).result).toBe("applied");
  held.resolve("done");
  await until(() => server.named("run.completed").length === 20, "every run's end");
});

test("runs that wait out one agent's outage give their slots to another agent", async () => {
  const env = tuned({ "runtime/limits.yaml": "model_backoff_ms: 5" });
  const script = (request) => (isOf("A")(request) ? failing(503) : "fine");
  const server = await team({}, script, ["--max-concurrent", "1"], env);
  await server.post("agents/a/runs");
  await server.event("outage.started");
  expect((await server.post("agents/b/runs?wait=20")).result).toBe("fine");
  expect(server.named("run.requeued")[0].cause).toBe("outage");
});

test("one agent's crash loop does not rest another's triggers", async () => {
  const triggers = [{ interval: "200ms" }];
  const script = (request) => (isOf("A")(request) ? NEVER : "fine");
  const server = await team({ a: { triggers }, b: { triggers } }, script, [
    "--log-level",
    "debug",
    "--outage-timeout",
    "1s",
  ]);
  const { run_id } = await server.event("run.started", ({ agent }) => agent === "a");
  const started = () => server.named("agent.started").filter((event) => event.run_id === run_id);
  const opened = () => server.named("trigger.breaker.opened")[0];
  for (let lost = 0; ; lost++) {
    await until(() => opened() ?? server.requests.filter(isOf("A"))[lost]);
    if (opened()) break;
    process.kill((await until(() => started()[lost])).pid, "SIGKILL");
  }
  const before = server.named("trigger.fired").length;
  await until(() => server.named("trigger.fired").length > before + 2, "b's next runs", 15_000);
  expect(opened().agent).toBe("a");
});

test("a removed agent's schedule makes no more runs while its last run goes on", async () => {
  const env = tuned({
    "policy/free.yaml": 'default: allow\nrules: [{ decision: allow, tool: "schedule.*" }]',
    "runtime/limits.yaml": "schedule_shortest_ms: 1",
  });
  const script = ({ userText, turn }) => {
    if (userText.includes("Water")) return "watered";
    return turn === 0 ? call("schedule_create", { prompt: "Water.", every: "50ms" }) : NEVER;
  };
  const server = await team({ a: { enable_schedules: true, policy: "free" } }, script, [], env);
  await server.post("agents/a/runs");
  await server.event("trigger.fired");
  await server.removeA();
  const before = server.named("trigger.fired").length;
  await Bun.sleep(300);
  // One may have been under way.
  expect(server.named("trigger.fired").length).toBeLessThanOrEqual(before + 1);
});

test("a flood of requests for one agent does not turn another's callers away", async () => {
  const server = await team({}, (request) => (isOf("A")(request) ? NEVER : "fine"), ["--max-concurrent", "1"]);
  const names = Array.from({ length: 99 }, (_item, at) => (at % 33 === 32 ? "b" : "a"));
  const answers = await Promise.all(names.map((name) => server.post(`agents/${name}/runs`)));
  expect(answers.filter(({ agent }) => agent === "b")).toHaveLength(3);
  expect(answers.some(({ error }) => error)).toBe(true);
});

test("a step may have the name of a property that every object has", async () => {
  const workflow = join(
    tempDir({ "w.yaml": "steps: [{id: constructor, agent: Go}, {id: __proto__, agent: Go}, {id: valueOf, set: ok}]" }),
    "w.yaml",
  );
  const server = await team({ a: { instruction: undefined, workflow } }, () => "fine");
  expect(await server.post("agents/a/runs?wait=20")).toMatchObject({ result: "ok" });
});
