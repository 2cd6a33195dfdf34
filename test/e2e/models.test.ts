import { describe, expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { LLMock } from "@copilotkit/aimock";
import { run } from "../support/agentd.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { job } from "../support/jobs.ts";
import { filesystemServer, mcpHttp } from "../support/mcp.ts";
import { chatStream, mockModel, NEVER } from "../support/model.ts";
import { certificates } from "../support/tls.ts";
import { apiError, endpoint, sse, strictHost, strictVendor } from "../support/vendors.ts";
import { until } from "../support/wait.ts";

const TASK = ["--instruction", "Do the task."];
const reasons = (agentd) => agentd.named("model.call.failed").map(({ reason }) => reason);

/** A model that gives these answers to its requests in turn, and the last one from then on. */
function inTurn(...answers) {
  const model = mockModel(() => answers[Math.min(model.requests.length, answers.length) - 1]);
  return model;
}

test.each(["openai-chat", "openai-responses", "anthropic", "local"])(
  "a job with a tool runs on %s",
  async (provider) => {
    const mock = new LLMock({ port: 0, host: "127.0.0.1" });
    mock.on({ hasToolResult: true, toolResultContains: "42" }, { content: "It is 42." });
    mock.onMessage("Do the task.", { toolCalls: [{ name: "math_calculate", arguments: '{"expression":"6*7"}' }] });
    await mock.start();
    defer(() => mock.stop());
    const agentd = await run([...TASK, "--intelligence", `${mock.url}/v1`, "--provider", provider, "--model", "mock"]);
    expect([agentd.code, agentd.stdout]).toEqual([0, "It is 42.\n"]);
    expect(agentd.named("model.call.completed")).toMatchObject([{ provider }, { provider }]);
  },
);

test.each([
  [{ text: '<tool_call>{"name": "math_calculate", "arguments": {}}</tool_call>' }, 4, ""],
  [{ text: "Half an", finish: "sensitive" }, 5, ""],
  [{ text: "<think>Six sevens.</think>42" }, 0, "42\n"],
])("the reply %j exits %d", async (reply, code, stdout) => {
  expect(await run([...TASK, ...mockModel([reply]).args])).toMatchObject({ code, stdout });
});

test("a job sums up on a host that refuses a notice straight after a result", async () => {
  const calls = [["math_calculate", { expression: "6*7" }]];
  const host = endpoint(strictHost("mistral", ({ tool_choice }) => (tool_choice ? { text: "42 so far." } : { calls })));
  const agentd = await run([...TASK, "--intelligence", host.origin, "--model", "mock", "--max-steps", "4"]);
  expect([agentd.code, agentd.stdout, reasons(agentd)]).toEqual([3, "42 so far.\n", ["adapted", "adapted"]]);
});

test("Azure OpenAI falls back to Anthropic in mid-run, each with its own key", async () => {
  const seen = [];
  const note = ({ url, headers }) => seen.push([new URL(url).search, headers.get("api-key"), headers.get("x-api-key")]);
  const azure = strictVendor((body, http) => {
    note(http);
    return body.messages.length === 2
      ? { calls: [["fx_image"], ["fx_echo", { text: "from before" }]] }
      : apiError(503, "Down");
  });
  const anthropic = strictVendor((body, http) => {
    note(http);
    return body.messages.length === 3 ? { thinks: true, calls: [["fx_echo", { text: "after" }]] } : { text: "Done." };
  });
  const intelligence = [
    {
      endpoint: `${azure.origin}/openai/deployments/main/chat/completions?api-version=2024-10-21`,
      model: "main",
      headers: { "api-key": "${FIRST}" },
    },
    { endpoint: `${anthropic.origin}/v1`, provider: "anthropic", model: "claude-sonnet-5", token_file: "second" },
  ];
  const cwd = tempDir({ "agent.json": JSON.stringify({ intelligence }), second: "for-the-second\n" });
  const agentd = await run([...TASK, "--config", "agent.json", ...mcpHttp().args], {
    cwd,
    env: { FIRST: "for-the-first" },
  });
  expect([agentd.code, agentd.stdout, azure.refusals, anthropic.refusals]).toEqual([0, "Done.\n", [], []]);
  expect([...new Set(seen.map(String))]).toEqual(["?api-version=2024-10-21,for-the-first,", ",,for-the-second"]);
  expect(JSON.stringify(anthropic.bodies.at(-1))).toMatch(/"type":"image".*from before.*"thinking".*after/);
});

test("the TLS connection that is opened while servers start is the one that every step uses", async () => {
  const { server, caFile } = certificates();
  const model = mockModel([{ calls: [["fx_echo"]] }, "Done."], { tls: server });
  const sockets = [];
  const relay = createServer((socket) => {
    sockets.push(socket);
    socket
      .on("error", () => {})
      .pipe(connect(model.port, "127.0.0.1").on("error", () => {}))
      .pipe(socket);
  });
  await new Promise((resolve) => relay.listen(0, "127.0.0.1", resolve));
  defer(() => void relay.close());
  // The client's second flight ends the handshake.
  const flights = [];
  relay.on("connection", (socket) => socket.on("data", (data) => flights.push(data)));
  const mcp = mcpHttp({ intercept: async () => void (await until(() => flights.length > 1, "the handshake")) });
  const endpoint = ["--intelligence", `https://127.0.0.1:${relay.address().port}/v1`, "--model", "mock"];
  const agentd = await run([...TASK, ...endpoint, ...mcp.args], { env: { SSL_CERT_FILE: caFile } });
  expect([agentd.code, sockets.length]).toEqual([0, 1]);
});

describe("faults", () => {
  test("a cut stream is tried again, and none of its calls run", async () => {
    const call = { index: 0, id: "c", function: { name: "fx_counter", arguments: "{}" } };
    const model = inTurn(sse([{ choices: [{ delta: { tool_calls: [call] } }] }]), "Done.");
    const mcp = mcpHttp();
    const agentd = await run([...TASK, ...model.args, ...mcp.args]);
    expect([agentd.code, reasons(agentd), mcp.calls]).toEqual([0, ["bad_stream"], []]);
  });

  test("silence is tried again", async () => {
    const agentd = await run([...TASK, ...inTurn(NEVER, "Done.").args, "--model-timeout", "1s"]);
    expect([agentd.code, agentd.stdout, reasons(agentd)[0]]).toEqual([0, "Done.\n", "timeout"]);
  });

  test("broken arguments go back to the model as an error", async () => {
    const model = inTurn({ calls: [["math_calculate", '{"expression":']] }, "Done.");
    const agentd = await run([...TASK, ...model.args]);
    expect([agentd.code, model.requests[1].results]).toEqual([0, [expect.stringContaining("JSON")]]);
  });

  test.each([
    ["an exhausted quota", apiError(429, { code: "insufficient_quota", message: "Pay up" }), 4, "Pay up"],
    ["a bad key", apiError(401, "Wrong key"), 4, "Wrong key"],
    ["a content filter", chatStream({ finish: "content_filter" }), 5, "refused"],
    ["a window that the task overflows", apiError(400, "maximum context length is 10 tokens"), 7, "10 tokens"],
  ])("%s ends the job at once", async (_name, answer, code, words) => {
    const model = inTurn(answer);
    const agentd = await run([...TASK, ...model.args]);
    expect([agentd.code, agentd.stdout, model.requests.length]).toEqual([code, "", 1]);
    expect(agentd.named("run.completed")[0].detail).toContain(words);
  });
});

describe("Retry-After", () => {
  test.each([
    ["seconds", () => "1"],
    ["a date", () => new Date(Date.now() + 2000).toUTCString()],
  ])("in %s is waited for", async (_form, header) => {
    const times = [];
    const model = mockModel(() =>
      times.push(Date.now()) > 1 ? "Done." : apiError(429, "Wait", { "retry-after": header() }),
    );
    expect((await run([...TASK, ...model.args])).code).toBe(0);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(990);
  });

  const forDays = () => inTurn(apiError(429, "Wait", { "retry-after": "259200" }));

  test("of days fails now", async () => {
    const model = forDays();
    expect([(await run([...TASK, ...model.args])).code, model.requests.length]).toEqual([4, 1]);
  });

  test("of days fails over", async () => {
    const agentd = await run([...TASK, "--intelligence", `${forDays().url},${inTurn("Done.").url}`, "--model", "mock"]);
    expect([agentd.code, agentd.stdout]).toEqual([0, "Done.\n"]);
  });
});

describe("--output-schema", () => {
  const schema = {
    type: "object",
    required: ["count"],
    properties: { count: { type: "integer" }, note: { type: "string" } },
  };
  const runWith = (model, given = schema) =>
    run([...TASK, ...model.args, "--output-schema", "schema.json"], {
      cwd: tempDir({ "schema.json": JSON.stringify(given) }),
    });

  test("the model is told its errors, and stdout is the JSON alone", async () => {
    const model = inTurn('{"count": "two"}', '```json\n{"count": 2, "note": null}\n```');
    const agentd = await runWith(model);
    expect([agentd.code, agentd.stdout]).toEqual([0, '{"count":2}\n']);
    expect(model.requests[1].userText).toContain("#/count");
  });

  test("output that never fits is never printed", async () => {
    const model = inTurn("Two, I think.");
    const agentd = await runWith(model);
    expect([agentd.code, agentd.stdout, model.requests.length]).toEqual([1, "", 3]);
  });
});

test("a recorded run replays with no model, and says where a changed one differs", async () => {
  const cwd = tempDir({ "notes.md": "milk and eggs" });
  const job = [...TASK, ...filesystemServer(cwd).args];
  const model = mockModel([
    { calls: [["system_current_time"], ["fs_read_text_file", { path: "notes.md" }]] },
    "Shopping.",
  ]);
  expect((await run([...job, ...model.args, "--record", "run.jsonl"], { cwd })).code).toBe(0);
  expect(readFileSync(`${cwd}/run.jsonl`, "utf8").trim().split("\n")).toHaveLength(2);

  const replay = () => run([...job, "--intelligence", "replay:run.jsonl"], { cwd });
  expect(await replay()).toMatchObject({ code: 0, stdout: "Shopping.\n" });
  writeFileSync(`${cwd}/notes.md`, "milk and ham");
  const changed = await replay();
  expect([changed.code, model.requests.length]).toEqual([4, 2]);
  expect(changed.named("run.completed")[0].detail).toMatch(/step 2 .*result of fs_read_text_file.*eggs.*ham/);
});

test("a recording holds each subagent's replies under its own path", async () => {
  const spawn = (instruction) => ["subagent_spawn", { instruction }];
  const model = mockModel(({ userText, results }) => {
    if (!userText.includes("Do the task.")) return userText.includes("left") ? "L" : "R";
    return results.length > 0 ? results.join("+") : { calls: [spawn("Go left."), spawn("Go right.")] };
  });
  const cwd = tempDir();
  const recorded = await run([...TASK, ...model.args, "--record", "run.jsonl"], { cwd });
  expect(recorded.stdout).toMatch(/L.*\+.*R/s);
  const replayed = await run([...TASK, "--intelligence", "replay:run.jsonl"], { cwd });
  expect([replayed.code, replayed.stdout]).toEqual([0, recorded.stdout]);
});

test("an error that is cut short within the key that it quotes shows no part of it", async () => {
  const key = `key-${"0123456789".repeat(40)}`;
  const refusal = () => Response.json({ error: { message: `Invalid token: ${key}` } }, { status: 401 });
  const agentd = await job(refusal, ["--intelligence-token", key]);
  expect(agentd.named("model.call.failed")[0].detail).toBe("HTTP 401: Invalid token: …");
});
