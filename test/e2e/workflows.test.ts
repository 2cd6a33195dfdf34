import { describe, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, start } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { commandsOn, STORES } from "../support/commands.ts";
import { call, failing, job } from "../support/jobs.ts";
import { mcpHttp } from "../support/mcp.ts";
import { MODERN, mcpClient } from "../support/mcp-clients.ts";
import { mockModel } from "../support/model.ts";
import { listening } from "../support/served.ts";
import { receiver, spansAt } from "../support/telemetry.ts";
import { onTerminal, QUESTION } from "../support/terminal.ts";
import { until } from "../support/wait.ts";
import { MISTAKES, TAGS } from "../support/workflow-mistakes.ts";

const fileOf = (yaml) => join(tempDir({ "w.yaml": yaml }), "w.yaml");
const workflow = (yaml) => ["--workflow", fileOf(yaml)];
const namesOf = (mcp) => mcp.calls.map(({ name }) => name);
const textsOf = (mcp) => mcp.calls.map(({ args }) => args.text);
const echo = (text) => `{tool: fx.echo, with: {text: ${text}}}`;
const structured = (value) => ({ content: [{ type: "text", text: "see the data" }], structuredContent: value });

describe("a job", () => {
  test("fans tools and agents out under one budget, and needs no store", async () => {
    const mcp = mcpHttp({ tools: { list: () => structured({ names: ["a", "b", "c"] }) } });
    const model = mockModel(({ userText }) => JSON.stringify({ n: userText.includes("b!") ? 2 : 1 }));
    const yaml = `
input: {type: object, properties: {mark: {type: string, default: "!"}}}
steps:
  - {id: found, tool: fx.list}
  - id: all
    foreach: found.names
    key: item
    do:
      - {id: said, tool: fx.echo, with: {text: "\${{ item + input.mark }}"}}
      - {agent: Count it., input: "\${{ said }}", model: small, schema: {type: object}}
output: {total: "\${{ all.map(r, r.value.n).sum() }}"}`;
    const { code, stdout, stderr } = await run([...workflow(yaml), ...mcp.args, "--intelligence", model.url, "--json"]);
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ result: '{"total":4}', usage: { model_calls: 3, tool_calls: 4 } });
    expect(model.requests.map(({ body, tools }) => [body.model, tools.includes("fx_echo")])).toEqual(
      Array(3).fill(["small", false]),
    );
  });

  test("hands a 64-bit id on whole, and needs no model without an agent step", async () => {
    const { stdout } = await run([
      ...workflow("steps: [{set: ['${{ input.id }}']}]"),
      "--input",
      '{"id": 9007199254740993}',
    ]);
    expect(stdout).toBe("[9007199254740993]\n");
  });

  test.each([
    ["steps: [{tool: fx.fail}]", [], 1, "tool#1: fx.fail: it failed"],
    [
      "{input: {type: object, required: [a]}, steps: [{set: 1}]}",
      ["--input", "{}"],
      2,
      "does not fit the workflow's schema",
    ],
    ["steps: [{agent: Fail}]", [], 4, "agent#1"],
    ["steps: [{stop: refused, reason: not today}]", [], 5, "not today"],
    ["steps: [{agent: Go, on_error: continue}, {set: 1}]", ["--max-tokens", "5"], 7, "--max-tokens"],
    ["steps: [{agent: Work, tools: [math.*], on_error: continue}]", ["--max-tokens", "1000"], 7, "--max-tokens"],
    ["steps: [{agent: Go, limits: {max_tokens: 5}, on_error: continue}, {stop: refused}]", [], 5, "a stop step"],
    ["steps: [{agent: Work, tools: [math.*], limits: {max_steps: 1}}]", [], 7, "the step's max_steps 1"],
    ["steps: [{tool: fx.sleep, timeout: 50ms}]", [], 1, "may or may not have taken effect"],
    ["steps: [{wait: 1h}]", [], 124, "raise --deadline, or add --store"],
    ["steps: [{set: 1}]", ["--require-tool", "fx.put"], 1, "no call to fx.put succeeded"],
  ])("%s %p exits %d", async (yaml, args, exitCode, detail) => {
    const script = ({ userText }) =>
      userText.includes("Fail") ? failing(400) : call("math_calculate", { expression: "1" });
    const { code, named } = await run([...workflow(yaml), ...mcpHttp().args, ...mockModel(script).args, ...args]);
    expect([code, named("run.completed")[0].detail]).toEqual([exitCode, expect.stringContaining(detail)]);
  });

  test("sleeps through a short timer, and runs finally after its deadline", async () => {
    const mcp = mcpHttp();
    const yaml = `{steps: [{wait: 20ms}, ${echo("woke")}, {tool: fx.sleep}], finally: [${echo("'${{ run.status }}'")}]}`;
    const { code } = await run([...workflow(yaml), ...mcp.args, "--deadline", "1500ms"]);
    expect([code, textsOf(mcp)]).toEqual([124, ["woke", undefined, "deadline"]]);
  });

  test("runs finally when a timer would outlast it", async () => {
    const mcp = mcpHttp();
    const { code } = await run([...workflow(`{steps: [{wait: 1h}], finally: [${echo("last")}]}`), ...mcp.args]);
    expect([code, textsOf(mcp)]).toEqual([124, ["last"]]);
  });

  test("runs finally when a server is lost under an agent step", async () => {
    const [lost, mcp] = [mcpHttp({ name: "lost" }), mcpHttp()];
    const model = mockModel(() => lost.stop().then(() => call("lost_echo")));
    const yaml = `{steps: [{agent: Go, tools: [lost.*]}], finally: [${echo("'${{ run.status }}'")}]}`;
    const { code } = await run([
      ...workflow(yaml),
      ...lost.args,
      ...mcp.args,
      ...model.args,
      "--mcp-start-timeout",
      "500ms",
    ]);
    expect([code, textsOf(mcp)]).toEqual([6, ["failed"]]);
  });

  test("asks on a terminal, and shows a fan-out's progress", async () => {
    const yaml = `steps:
  - {id: all, foreach: "[1, 2]", do: [{set: 1}]}
  - {approval: Go on?, show: the plan}
  - {id: asked, approval: How many?, schema: {type: integer}}
output: got \${{ asked.answer }} from \${{ asked.by }}`;
    const session = onTerminal(workflow(yaml));
    await session.see("all: 2 of 2 items");
    await session.see("the plan");
    await session.answer(QUESTION, "y\n");
    await session.answer("Answer? ", '"x"\n');
    await session.see("does not fit");
    await session.answer("Answer? ", "3\n");
    await session.see("got 3 from ");
    expect(await session.exited()).toBe(0);
  });

  test("gives a span for each step, over its calls", async () => {
    const collector = receiver();
    const yaml = `steps: [{id: all, foreach: "[1]", do: [${echo("a")}, {id: ask, agent: Go}]}]`;
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.origin };
    await run([...workflow(yaml), ...mcpHttp().args, ...mockModel(["ok"]).args], { env });
    const spans = spansAt(collector);
    const outline = (parent, indent = "") =>
      spans
        .filter((span) => span.parentSpanId === parent)
        .flatMap(({ name, spanId }) => [indent + name, ...outline(spanId, `${indent} `)]);
    expect(outline(undefined)).toEqual([
      "invoke_agent agentd",
      " workflow_step all",
      "  workflow_step all[]",
      "   workflow_step all[]/tool#1",
      "    execute_tool fx.echo",
      "   invoke_agent all[]/ask",
      "    chat mock",
    ]);
  });
});

describe("before any call", () => {
  test("each typical mistake exits 2 with its line, its column and the fix", async () => {
    const mcp = mcpHttp();
    const model = mockModel(["ok"]);
    const servers = Object.entries(TAGS).flatMap(([name, tag]) => [
      "--mcp",
      `${name}=${mcp.url}`,
      "--mcp-tags",
      `${name}=${tag}`,
    ]);
    const connected = [
      ["steps:\n  - tool: web.eco\n", "2:11", "did you mean web.echo?"],
      ["steps:\n  - tool: web.echo\n    with: {text: 1}\n", "3:11", "Its arguments are text"],
      ["steps:\n  - tool: web.echo\n  - tool: web.put\n", "3:11", "policy denies web.put"],
      ["steps:\n  - {tool: web.echo, once: a}\n", "2:5", "add --store"],
    ].map(([text, place, fix]) => ({ text, place, fix }));
    for (const { text, place, fix } of [...MISTAKES, ...connected]) {
      const args = [...workflow(text), ...servers, ...model.args, "--deny-tool", "web.put", "--log-format", "text"];
      const { code, stderr } = await run(args);
      expect([code, stderr]).toEqual([2, expect.stringContaining(`w.yaml:${place}: `)]);
      expect(stderr).toContain(fix);
    }
    expect([mcp.calls, model.requests]).toEqual([[], []]);
  });

  test("the validator gives the most calls, and the file can be drawn", async () => {
    const file = fileOf("steps: [{foreach: '[1]', max: 10, do: [{tool: fx.echo, retry: 1}, {agent: Go}]}]");
    const valid = await run(["--workflow", file, ...mockModel([]).args, "--validate-config"]);
    expect(valid.stdout).toContain("Most calls to tool fx.echo: 20\nMost calls to model mock: 500\n");
    expect((await run(["workflow", "graph", file])).stdout).toStartWith("flowchart TD\n");
    expect(JSON.parse((await run(["--workflow-schema"])).stdout).required).toEqual(["steps"]);
  });
});

describe.each(STORES)("on %s", (_name, makeStore) => {
  test("a question takes only an answer that fits, and a signal may come before its step", async () => {
    const agentd = commandsOn(await makeStore());
    const yaml = `steps:
  - {id: asked, approval: Which?, schema: {enum: [red, green]}}
  - {id: both, foreach: "[1, 2]", do: [{wait: {signal: ci}, timeout: 1h}]}
output: \${{ [asked.answer] + both.map(b, b.value) }}`;
    expect((await agentd.run(...workflow(yaml), "--run-id", "r")).code).toBe(8);
    expect((await agentd.run("run", "signal", "r", "ci", '"early"')).code).toBe(0);
    const [{ approval_id: id, question }] = await agentd.pending();
    expect(question).toBe("Which?");
    for (const answer of [[], ["--answer", '"blue"']])
      expect((await agentd.run("approval", "approve", id, ...answer)).code).toBe(2);

    const worker = await agentd.worker(...workflow(yaml));
    await agentd.json("approval", "approve", id, "--answer", '"red"');
    await worker.event("run.suspended", ({ detail }) => detail === "it waits for the signal ci");
    await agentd.json("run", "signal", "r", "ci", "2");
    expect((await agentd.reaches("r", "completed")).result).toBe('["red","early",2]');
    expect((await agentd.run("run", "signal", "r", "ci")).code).toBe(2);
  });

  test("once holds over runs that overlap, and a lost call is put to an operator", async () => {
    const agentd = commandsOn(await makeStore());
    const mcp = mcpHttp({
      tools: { pay: async (_args, { fixture }) => Bun.sleep(100).then(() => `paid ${++fixture.count}`) },
    });
    const paying = [...workflow("steps: [{tool: fx.pay, once: order-1}]"), ...mcp.args];
    const results = await Promise.all([1, 2, 3].map(() => agentd.run(...paying)));
    expect([results.map(({ stdout }) => stdout), namesOf(mcp)]).toEqual([Array(3).fill("paid 1\n"), ["pay"]]);

    const lost = [...workflow("steps: [{tool: fx.sleep, once: order-2, timeout: 200ms}]"), ...mcp.args];
    expect((await agentd.run(...lost, "--run-id", "first")).code).toBe(8);
    await agentd.json("run", "cancel", "first");
    expect((await agentd.run(...lost, "--run-id", "second")).code).toBe(8);
    const [{ approval_id: id }] = await agentd.pending();
    await agentd.worker(...lost);
    await agentd.json("approval", "approve", id, "--answer", '{"happened": true, "result": "it did"}');
    expect([(await agentd.reaches("second", "completed")).result, namesOf(mcp)]).toEqual(["it did", ["pay", "sleep"]]);
  });

  test("50 items wait with no process, are decided in any order, and end on another worker after the file changed", async () => {
    const agentd = commandsOn(await makeStore());
    const mcp = mcpHttp();
    const file = fileOf(`steps:
  - {id: all, foreach: input, tolerate: 1, do: [{approval: "Send \${{ item }}?"}, ${echo("'old ${{ item }}'")}]}
output: \${{ all.filter(r, r.error != null).map(r, r.error.message) }}`);
    const flags = ["--workflow", file, ...mcp.args, "--agent-name", "sender"];
    const items = Array.from({ length: 50 }, (_, at) => at);
    const { code, stderr } = await agentd.run(...flags, "--run-id", "r", "--input", JSON.stringify(items));
    expect(code, stderr).toBe(8);
    writeFileSync(file, `steps: [${echo("new")}]`);

    const worker = await listening(agentd.start("--mode", "reactive", "--serve", "http://127.0.0.1:0", ...flags));
    const pending = await agentd.pending();
    const [first, last, ...others] = items.map((at) => pending[(at * 17 + 3) % 50]);
    const decide = ({ approval_id: id }, verb) =>
      worker.send(`/v1/approvals/${id}/${verb}`, { json: { reason: "no" } });
    await decide(first, "approve");
    await until(() => mcp.calls.length === 1);
    expect(textsOf(mcp)).toEqual([`old ${/\d+/.exec(first.question)}`]);
    await Promise.all(others.map((each) => decide(each, "approve")));
    await decide(last, "deny");
    expect((await agentd.reaches("r", "completed")).result).toContain("denied it: no");
    expect([mcp.calls.length, new Set(textsOf(mcp)).size]).toEqual([49, 49]);
  });
});

describe("with a store", () => {
  test("a cancel runs finally once, even if that waits, and the run cannot be retried", async () => {
    const agentd = commandsOn();
    const mcp = mcpHttp();
    const yaml = `{steps: [{wait: 1d}], finally: [{approval: Clean up?}, ${echo("'${{ run.status }}'")}]}`;
    expect((await agentd.run(...workflow(yaml), ...mcp.args, "--run-id", "r")).code).toBe(8);
    expect((await agentd.run("run", "cancel", "r")).stdout).toBe("suspended\n");
    const [{ approval_id: id }] = await agentd.pending();
    expect((await agentd.run("approval", "approve", id)).code).toBe(1);
    expect((await agentd.run("run", "retry", "r")).code).toBe(2);
    expect([(await agentd.json("run", "get", "r")).status, textsOf(mcp)]).toEqual(["cancelled", ["cancelled"]]);
  });

  test("a cancel takes the key that finally needs from its environment", async () => {
    const agentd = commandsOn(undefined, { AGENT_INTELLIGENCE_TOKEN: "a-key-for-the-model" });
    const model = mockModel(["tidied"]);
    const yaml = "{steps: [{wait: 1d}], finally: [{agent: Tidy}]}";
    expect((await agentd.run(...workflow(yaml), ...model.args, "--run-id", "r")).code).toBe(8);
    const { stdout, stderr } = await agentd.run("run", "cancel", "r");
    expect([stdout, model.requests.length], stderr).toEqual(["cancelled\n", 1]);
  });

  test("a lost call that an operator confirms counts for --require-tool", async () => {
    const agentd = commandsOn();
    const args = [...workflow("steps: [{tool: fx.sleep, timeout: 200ms}]"), ...mcpHttp().args];
    expect((await agentd.run(...args, "--require-tool", "fx.sleep")).code).toBe(8);
    const [{ approval_id: id }] = await agentd.pending();
    const { code, stderr } = await agentd.run("approval", "approve", id, "--answer", '{"happened": true}');
    expect(code, stderr).toBe(0);
  });

  test("a cancel's flags act in finally, with no warning", async () => {
    const agentd = commandsOn();
    const model = mockModel(["tidied"]);
    const yaml = "{steps: [{wait: 1d}], finally: [{agent: Tidy}]}";
    expect((await agentd.run(...workflow(yaml), ...model.args, "--run-id", "r")).code).toBe(8);
    const { stderr } = await agentd.run("run", "cancel", "r", "--model", "other", "--log-content");
    expect(model.requests.map(({ body }) => body.model)).toEqual(["other"]);
    expect(stderr).toContain("tidied");
    expect(stderr).not.toContain("config.warn");
  });

  test("a retry makes only the failed call again, under a new key", async () => {
    const agentd = commandsOn();
    const flaky = (_args, { fixture }) => ({
      content: [{ type: "text", text: "later" }],
      isError: fixture.count++ === 0,
    });
    const mcp = mcpHttp({ tools: { flaky } });
    expect(
      (await agentd.run(...workflow(`steps: [${echo("a")}, {id: b, tool: fx.flaky}]`), ...mcp.args, "--run-id", "r"))
        .code,
    ).toBe(1);
    expect((await agentd.run("run", "retry", "r")).stdout).toBe("later\n");
    expect(namesOf(mcp)).toEqual(["echo", "flaky", "flaky"]);
    expect(new Set(mcp.calls.map(({ meta }) => JSON.stringify(meta).match(/[\da-f]{32}-\d"/)[0])).size).toBe(3);
    expect((await agentd.run("run", "events", "r")).stdout).toMatch(/b +step\.completed +b failed: fx\.flaky: later/);
  });

  test("policy's denial in an agent step fails that step alone, while another branch is at work", async () => {
    const agentd = commandsOn();
    const mcp = mcpHttp();
    const release = Promise.withResolvers();
    const model = mockModel(({ userText, turn }) =>
      userText.includes("Slow") ? release.promise : turn ? "done" : call("fx_put"),
    );
    const yaml = `steps:
  - parallel:
      a: [{id: put, agent: Write, tools: [fx.put], on_error: continue}, ${echo("'${{ errors.put.status }}'")}]
      b: [{agent: Slow}]`;
    const job = agentd.start(...workflow(yaml), ...mcp.args, ...model.args, "--ask-tool", "fx.put");
    await job.event("approval.requested");
    const [{ approval_id: id }] = await until(async () => (await agentd.pending()).length > 0 && agentd.pending());
    await agentd.json("approval", "deny", id);
    await until(() => mcp.calls.length === 1);
    release.resolve("late");
    expect([(await job.exited).code, job.stdout]).toEqual([0, '{"a":"refused","b":"late"}\n']);
  });
});

test("a daemon takes input through /v1, A2A and MCP, and wakes a run by a timer and by a signal", async () => {
  const yaml = `
input: {type: object, required: [n]}
steps:
  - {if: input.n == 0, wait: 1100ms}
  - {id: sent, if: input.n == 0, wait: {signal: "go-\${{ input.n }}"}, timeout: 1m}
output: \${{ [input.n, sent] }}`;
  const agentd = await listening(start(["--mode", "reactive", "--serve", "http://127.0.0.1:0", ...workflow(yaml)]));
  const post = async (path, json, headers) => (await agentd.send(path, { json, headers })).json();
  const { run_id: id, detail } = await post("/v1/runs?wait=9", { n: 0 });
  expect(detail).toContain("a timer");
  await agentd.event("step.waiting");
  const misspelt = await agentd.send(`/v1/runs/${id}/signals/og-0`, { json: 1 });
  expect([misspelt.status, await misspelt.text()]).toEqual([400, expect.stringContaining("its steps wait for go-*")]);
  await post(`/v1/runs/${id}/signals/go-0`, { ok: true }, { "idempotency-key": "k" });
  expect((await agentd.event("run.completed")).status).toBe("completed");
  expect((await post(`/v1/runs/${id}/signals/go-0`, 2, { "idempotency-key": "k" })).result).toBe('[0,{"ok":true}]');
  expect(await post("/v1/runs?wait=9", {})).toMatchObject({ status: "failed", reason: "input" });

  const rpc = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });
  const message = { messageId: "m", role: "ROLE_USER", parts: [{ data: { n: 1 } }] };
  const task = await post("/a2a", rpc("SendMessage", { message }), { "a2a-version": "1.0" });
  expect(task.result.task.artifacts[0].parts[0].text).toBe("[1,null]");
  expect((await (await mcpClient(MODERN, agentd)).call("start_run", { prompt: '{"n": 2}' })).text).toStartWith(
    "[2,null]",
  );
});

describe("on a worker", () => {
  const startOn = (agentd, yaml, args) =>
    listening(agentd.start("--mode", "reactive", "--serve", "http://127.0.0.1:0", ...workflow(yaml), ...args));

  test("a server that is lost before a tool step queues the run again", async () => {
    const mcp = mcpHttp();
    const model = mockModel(() => mcp.stop().then(() => "answered"));
    const args = [...mcp.args, ...model.args, "--mcp-start-timeout", "1s"];
    const worker = await startOn(commandsOn(), `steps: [{agent: Go}, ${echo("after")}]`, args);
    await worker.send("/v1/runs", { json: {} });
    const left = await until(() => worker.named("run.requeued")[0] ?? worker.named("run.completed")[0]);
    expect(left).toMatchObject({ event: "run.requeued", cause: "outage", reason: "mcp" });
  });

  test("an outage queues the run again, and finally waits for its real end", async () => {
    const mcp = mcpHttp();
    let isDown = true;
    const model = mockModel(() => (isDown ? failing(503) : "answered"));
    const yaml = `{steps: [${echo("first")}, {agent: Go}], finally: [${echo("'${{ run.status }}'")}]}`;
    const worker = await startOn(commandsOn(), yaml, [...mcp.args, ...model.args, "--retry-for", "1ms"]);
    await worker.send("/v1/runs", { json: {} });
    await worker.event("run.requeued");
    isDown = false;
    expect([(await worker.event("run.completed")).status, textsOf(mcp)]).toEqual(["completed", ["first", "completed"]]);
  });

  test("a drain lets the call in flight finish, and another worker does the rest", async () => {
    const agentd = commandsOn();
    const held = Promise.withResolvers();
    const mcp = mcpHttp({ tools: { slow: () => held.promise } });
    const yaml = `{steps: [{id: a, tool: fx.slow}, ${echo("'${{ a }}'")}], finally: [${echo("last")}]}`;
    const first = await startOn(agentd, yaml, mcp.args);
    await first.send("/v1/runs", { json: {} });
    await until(() => mcp.calls.length === 1);
    first.kill("SIGTERM");
    await first.event("drain.started");
    held.resolve("kept");
    expect([(await first.exited).code, namesOf(mcp)]).toEqual([0, ["slow"]]);
    await (await startOn(agentd, yaml, mcp.args)).event("run.completed");
    expect(textsOf(mcp)).toEqual([undefined, "kept", "last"]);
  });
});

test("a held credential reaches no later step, output or stored event", async () => {
  const secret = crypto.randomUUID();
  const agentd = commandsOn(undefined, { AGENT_INTELLIGENCE_TOKEN: secret });
  const mcp = mcpHttp({ tools: { leak: () => structured({ key: secret }) } });
  const args = [
    ...workflow("steps: [{id: a, tool: fx.leak}, {agent: Go, input: '${{ a }}'}, {set: '${{ a }}'}]"),
    ...mcp.args,
  ];
  const model = mockModel(["ok"]);
  const { stdout } = await agentd.run(...args, ...model.args, "--run-id", "r");
  const events = await agentd.run("run", "events", "r", "--json");
  expect(stdout).toContain("credential held");
  expect(stdout + events.stdout + model.requests[0].userText).not.toContain(secret);
});

test("a trigger and an eval run a workflow", async () => {
  const args = workflow("steps: [{set: 'got ${{ input }}'}]");
  const looped = await run([...args, "--mode", "loop", "--max-runs", "2", "--input", "x"]);
  expect(looped.stdout.match(/"result":"got x"/g)).toHaveLength(2);
  const suite = join(tempDir({ "s.yaml": "cases: [{name: a, prompt: hi, expect: {output: got hi}}]" }), "s.yaml");
  expect((await commandsOn().run("eval", "run", suite, ...args)).stdout).toContain("1 passed, 0 failed");
});

describe("workflow.run", () => {
  const write = (steps, output) => call("workflow_run", { workflow: { steps, output } });

  test("gives the model its problems, and then only the output", async () => {
    const mcp = mcpHttp();
    const each = { tool: "fx_echo", with: { text: "secret ${{ item }}" } };
    const script = [
      write([{ wait: "1s" }, { set: "${{ nothing }}" }]),
      write([{ id: "all", foreach: "[1, 2, 3]", do: [each] }], "${{ size(all) }}"),
      "done",
    ];
    const { code, requests } = await job(script, [...mcp.args, "--enable-workflows"]);
    const [problems, output] = requests.at(-1).results;
    expect(problems).toMatch(/steps\[0\]: wait is not available.*steps\[1\]\.set: unknown name nothing/s);
    expect([code, mcp.calls.length, output.includes("3"), output.includes("secret")]).toEqual([0, 3, true, false]);
  });

  test("reads a long text that is nearly an expression at once", async () => {
    const texts = [`{{${"a".repeat(400_000)}`, `\${{${'\\"'.repeat(200_000)}`];
    const args = ["--enable-workflows", "--context-window", "9000000", "--deadline", "20s"];
    const { code, requests } = await job([write(texts.map((set) => ({ set }))), "done"], args);
    expect([code, requests.at(-1).results]).toEqual([0, [expect.stringContaining("is not closed")]]);
  });

  test("waits for a step's approval, and goes on from the journal", async () => {
    const agentd = commandsOn();
    const mcp = mcpHttp();
    const model = mockModel([
      write([{ tool: "fx_counter" }, { tool: "fx_put", with: { uri: "a://b", text: "c" } }]),
      "done",
    ]);
    const flags = ["--instruction", "Go", ...model.args, ...mcp.args, "--enable-workflows", "--ask-tool", "fx.put"];
    expect((await agentd.run(...flags)).code).toBe(8);
    const [{ approval_id: id, agent_path: path, run_id }] = await agentd.pending();
    const signalled = await agentd.run("run", "signal", run_id, "go");
    expect([signalled.code, signalled.stderr]).toEqual([2, expect.stringContaining("no step that waits for one")]);
    expect([path, (await agentd.run("approval", "approve", id)).code]).toEqual(["0/1.1/tool#2", 0]);
    expect([namesOf(mcp), model.requests.length]).toEqual([["counter", "put"], 2]);
  });
});
