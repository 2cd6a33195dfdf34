import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { parseJson } from "../../src/util/json.ts";
import { withMarkedNumbers } from "../../src/util/marked-numbers.ts";
import { wireMessage } from "../support/a2a.ts";
import { tempDir } from "../support/cleanup.ts";
import { commandsOn, STORES } from "../support/commands.ts";
import { call, job } from "../support/jobs.ts";
import { eventStream, serveLoopback } from "../support/loopback.ts";
import { httpTarget, stdioTarget } from "../support/mcp.ts";
import { mockModel } from "../support/model.ts";
import { sdkPeer } from "../support/peer.ts";
import { served } from "../support/served.ts";
import { rawServer } from "../support/tool-server.ts";
import { until } from "../support/wait.ts";

const ROW = '{"id":1234567890123456789,"total":98765432109876.5432}';
const nested = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;

/** An MCP server as a function from text to text, so that no JSON.parse of the test's touches a number. */
function answer(line, reply) {
  const { id, method } = JSON.parse(line);
  const bodies = {
    initialize: `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"raw","version":"1"}}`,
    "tools/list": '"result":{"tools":[{"name":"row","inputSchema":{"type":"object"}}]}',
    "tools/call": reply.replace("ARGUMENTS", /"arguments":(\{.*?\})/.exec(line)?.[1]),
  };
  return id === undefined
    ? ""
    : `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${bodies[method] ?? '"error":{"code":-32601,"message":"no"}'}}`;
}

function overHttp(respond) {
  return (reply) => {
    const server = serveLoopback(async (request) => {
      if (request.method !== "POST") return new Response(null, { status: 405 });
      const text = answer(await request.text(), reply);
      return text ? respond(text) : new Response(null, { status: 202 });
    });
    return httpTarget("raw", server.url.href);
  };
}

async function* inPieces(text) {
  for (let at = 0; at < text.length; at += Math.max(7, text.length >> 5)) {
    yield text.slice(at, at + Math.max(7, text.length >> 5));
    await Bun.sleep(0);
  }
}

const TRANSPORTS = Object.entries({
  stdio(reply) {
    const source = `const answer = ${answer}; for await (const line of console) if (line) console.log(answer(line, ${JSON.stringify(reply)}));`;
    return stdioTarget("raw", [process.execPath, join(tempDir({ "server.js": source }), "server.js")]);
  },
  "HTTP with JSON": overHttp((text) => new Response(text, { headers: { "content-type": "application/json" } })),
  "HTTP with events": overHttp((text) => eventStream(inPieces(`id: 12345678901234567890\r\ndata: ${text}\r\n\r\n`))),
});

describe.each(TRANSPORTS)("MCP over %s", (_name, serve) => {
  const resultOf = async (reply, args = {}) => {
    const agentd = await job([call("raw_row", args), "done"], serve(reply).args);
    expect(agentd.code).toBe(0);
    return agentd.requests[1].results[0];
  };

  test("arguments keep every digit", async () => {
    expect(await resultOf('"result":{"structuredContent":ARGUMENTS}', ROW)).toBe(ROW);
  });

  test("a result keeps every digit", async () => {
    const reply = `"result":{"content":[{"type":"text","text":"Créé."}],"structuredContent":${ROW}}`;
    expect(await resultOf(reply)).toContain(`Créé.\n${ROW}`);
  });

  test("a result or an error that nests 100,000 deep is an error result", async () => {
    const deep = nested(100_000);
    expect(await resultOf(`"result":{"content":[],"structuredContent":${deep}}`)).toContain("more than 500 levels");
    expect(await resultOf(`"error":{"code":1,"message":"broken","data":${deep}}`)).toContain("MCP error 1: broken");
  });
});

test.each([true, false])(
  "a peer's data keeps every digit, and is bounded in depth (streaming: %p)",
  async (streaming) => {
    const finish = (task) => {
      task.begin();
      task.artifact("a", [{ data: "ROW" }, { data: "DEEP" }]);
      task.status("COMPLETED");
    };
    const intercept = async (_call, respond) => {
      const response = await respond();
      return new Response(
        (await response.text()).replaceAll('"ROW"', ROW).replaceAll('"DEEP"', nested(100_000)),
        response,
      );
    };
    const peer = sdkPeer(finish, { streaming, intercept });
    const script = [call("a2a_delegate", { peer: "p", objective: "Find it." }), "done"];
    const agentd = await job(script, ["--a2a-peer", `p=${peer.url}`]);
    expect(agentd.requests[1].results[0]).toContain(`${ROW}\n[data that nests more than 500 levels deep, not shown]`);
  },
);

const echoing = () => TRANSPORTS[1][1]('"result":{"structuredContent":ARGUMENTS}');

test.each(STORES)("on %s an approval shows every digit, and the approved call has them", async (_name, makeStore) => {
  const store = await makeStore();
  const posts = [];
  const hook = serveLoopback(async (request) => new Response(String(posts.push(await request.text()))));
  const config = JSON.stringify({ notify: [{ url: hook.url.href, events: ["approval.requested"] }] });
  const args = [
    ...echoing().args,
    "--ask-tool",
    "raw.row",
    "--store",
    store,
    "--config",
    join(tempDir({ "c.json": config }), "c.json"),
  ];
  const agentd = await served([call("raw_row", ROW), "done"], args);
  const textOf = async (path, options) => (await agentd.send(path, options)).text();
  const { run_id } = JSON.parse(await textOf("/v1/runs?wait=30", { json: {} }));
  const listed = await textOf("/v1/approvals");
  const commands = commandsOn(store);
  const shown = [listed, await until(() => posts[0]), (await commands.run("approval", "list", "--json")).stdout];
  shown.push(
    await textOf("/a2a", {
      json: { jsonrpc: "2.0", id: 1, method: "GetTask", params: { id: run_id } },
      headers: { "a2a-version": "1.0" },
    }),
  );
  await agentd.send(`/v1/approvals/${JSON.parse(listed).approvals[0].approval_id}/approve`, { json: {} });
  shown.push(await textOf(`/v1/runs/${run_id}/events`), (await commands.run("run", "export", run_id, "--json")).stdout);
  for (const text of shown) expect(text).toContain(ROW);
  expect(agentd.requests[1].results).toEqual([ROW]);
});

test("ids that one double would stand for have their own keys and their own rules", async () => {
  const [denied, ...others] = ["9007199254740993", "9007199254740992", "9007199254740992.5"];
  const profile = `default: allow\nrules: [{ decision: deny, arguments: { id: "${denied}" } }]`;
  const calls = [denied, ...others].map((id) => ["raw_row", `{"id":${id}}`]);
  const env = { AGENT_CONFIG_DIR: tempDir({ "policy/mine.yaml": profile }) };
  const agentd = await job([{ calls }, "done"], [...echoing().args, "--policy", "mine"], { env });
  expect(agentd.requests[1].results).toEqual([
    expect.stringContaining("Denied"),
    ...others.map((id) => `{"id":${id}}`),
  ]);
  const keys = agentd.named("tool.call.started").map(({ idempotency_key }) => idempotency_key.split("-")[0]);
  expect(new Set(keys).size).toBe(2);
});

test.each(["yaml", "json"])("an eval in %s compares every digit", async (type) => {
  const expecting = (id) =>
    `{"name": "${id}", "prompt": "go", "expect": {"tools": [{"tool": "raw.row", "arguments": {"id": ${id}}}]}}`;
  const suite = `{"cases": [${expecting("1234567890123456789")}, ${expecting("1234567890123456788")}]}`;
  const file = join(tempDir({ [`suite.${type}`]: suite }), `suite.${type}`);
  const model = mockModel([call("raw_row", ROW), "done"]);
  const { stdout } = await commandsOn().run("eval", "run", file, "--json", ...model.args, ...echoing().args);
  expect(JSON.parse(stdout).cases.map(({ passed }) => passed)).toEqual([true, false]);
});

test("data from an A2A caller reaches the model with every digit", async () => {
  const agentd = await served(["done"]);
  const json = {
    jsonrpc: "2.0",
    id: 1,
    method: "SendMessage",
    params: { message: wireMessage([{ text: "Go." }, { data: parseJson(ROW) }]) },
  };
  await agentd.send("/a2a", { json, headers: { "a2a-version": "1.0" } });
  expect(agentd.requests[0].userText).toContain(ROW);
});

test("a server's instructions reach the model as its words, bounded, and only with its tools", async () => {
  const speaking = (instructions) => {
    const initialize = () => ({
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "raw", version: "1" },
      instructions,
    });
    return rawServer({ initialize, "tools/list": () => ({ tools: [{ name: "row" }] }) }).args;
  };
  const systemOf = async (args) => (await job(["done"], args)).requests[0].body.messages[0].content;
  expect(await systemOf(speaking("Ask by id."))).toMatch(/<server-notes-\w+ source="raw">\nAsk by id.\n<\//);
  expect((await systemOf(speaking("word ".repeat(1e5)))).length).toBeLessThan(6000);
  expect(await systemOf([...speaking("Ask by id."), "--deny-tool", "raw.*"])).not.toContain("Ask by id.");
});

test("a session id in the old transport's endpoint event is not taken for a number", async () => {
  const endpoint = "event: endpoint\ndata: /message?sessionId=9f17-b4a65e300932\n\n";
  const stream = new Response(`${endpoint}data: {"n":\ndata: 65e300932}\n\n`, {
    headers: { "content-type": "text/event-stream" },
  });
  expect(await withMarkedNumbers(stream).text()).toBe(`${endpoint}data: {"n":\ndata: "\\ufdd065e300932"}\n\n`);
});
