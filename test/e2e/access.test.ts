import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { rpc, wireMessage } from "../support/a2a.ts";
import { ROOT } from "../support/agentd.ts";
import { listen } from "../support/auth-servers.ts";
import { mcpClient, OLD } from "../support/mcp-clients.ts";
import { as, json, PEOPLE, team } from "../support/people.ts";

// Every route and method, against every role and agent. What is asked about belongs to the caller `app`.
// "ok": it is done or shown. "no": it is forbidden. "--": it looks as if it did not exist.

const COLUMNS = ["app", "billing-app", "on-call", "billing-lead", "admin", "billing-admin"];
const access = (billing, support) => ({ billing, support });
const ANYONE = access("ok ok ok ok ok ok", "ok ok ok ok ok ok");
const OF_AGENT = access("ok ok ok ok ok ok", "ok -- ok -- ok --");
const STARTS = access("ok ok no no ok ok", "ok -- no -- ok --");
/** The role is checked before the agent that the request names. */
const STARTS_NAMED = access("ok ok no no ok ok", "ok -- no no ok --");
const READS = access("ok -- ok ok ok ok", "ok -- ok -- ok --");
const OWNS = access("ok -- no no ok ok", "ok -- no no ok --");
/** The run is looked up before the role is checked. */
const OWNS_FOUND = access("ok -- no no ok ok", "ok -- no -- ok --");
const DECIDES = access("no no ok ok ok ok", "no no ok -- ok --");
const DECIDES_FOUND = access("no -- ok ok ok ok", "no -- ok -- ok --");
const OPERATES = access("no no no no ok ok", "no no no no ok --");
const STEERS = access("no no no no ok no", "no no no no ok no");

/** `lists` names what a listing must hold to count as shown. `destroys` has the records made anew after it. */
const ROUTES = {
  getMe: [ANYONE],
  login: [ANYONE],
  logout: [ANYONE],
  describeApi: [ANYONE],
  listAgents: [OF_AGENT, { lists: "name" }],
  listModels: [OF_AGENT, { lists: "name" }],
  getModel: [OF_AGENT],
  completeChat: [
    STARTS_NAMED,
    { json: ({ name }) => ({ model: name, messages: [{ role: "user", content: "hello" }] }) },
  ],
  startRun: [STARTS, { underAgent: true }],
  startAgentRun: [STARTS_NAMED],
  listRuns: [READS, { lists: "run_id", query: "?limit=200" }],
  getRun: [READS],
  followRun: [READS],
  listArtifacts: [READS],
  getArtifact: [READS],
  cancelRun: [OWNS],
  retryRun: [OWNS],
  signalRun: [OWNS],
  createSession: [STARTS, { underAgent: true }],
  listSessions: [OWNS, { lists: "session_id", query: "?limit=200" }],
  getSession: [OWNS],
  listMessages: [OWNS],
  sendMessage: [OWNS, { json: { content: "hello" }, query: "?wait=30" }],
  deleteSession: [OWNS, { destroys: true }],
  listApprovals: [DECIDES, { lists: "approval_id", query: "?all=true" }],
  approve: [DECIDES],
  deny: [DECIDES],
  getUsage: [OWNS, { lists: "owner", query: "?by=owner" }],
  listNotes: [OWNS, { lists: "note_id" }],
  getNote: [OWNS],
  editNote: [OWNS, { json: { text: "edited" } }],
  deleteNote: [OWNS, { destroys: true }],
  listSchedules: [OWNS, { lists: "schedule_id" }],
  pauseSchedule: [OWNS],
  resumeSchedule: [OWNS],
  cancelSchedule: [OWNS, { destroys: true }],
};

const task = ({ run_id }) => ({ id: run_id });
const webhook = ({ run_id, hookUrl }) => ({ taskId: run_id, id: "hook", url: hookUrl });
const hello = () => ({ message: wireMessage("hello") });
/** In the order that they are tried. Those of A2A 0.3 and of the REST binding are other names for these. */
const A2A = {
  SendMessage: [STARTS, hello, { underAgent: true }],
  "SendMessage (a decision)": [
    DECIDES_FOUND,
    ({ run_id, approval_id }) => ({ message: wireMessage(`approve ${approval_id}`, { taskId: run_id }) }),
  ],
  SendStreamingMessage: [STARTS, hello, { underAgent: true }],
  GetTask: [READS, task],
  SubscribeToTask: [READS, task],
  ListTasks: [READS, () => ({ pageSize: 100 }), { lists: "run_id" }],
  CancelTask: [OWNS_FOUND, task],
  CreateTaskPushNotificationConfig: [OWNS, webhook],
  GetTaskPushNotificationConfig: [OWNS, webhook],
  ListTaskPushNotificationConfigs: [OWNS, webhook],
  DeleteTaskPushNotificationConfig: [OWNS, webhook],
  GetExtendedAgentCard: [ANYONE, () => ({})],
  "a2a.Cancel": [OPERATES, ({ run_id }) => ({ run_id })],
  "a2a.Pause": [STEERS, () => ({})],
  "a2a.LameDuck": [STEERS, () => ({})],
  "a2a.Resume": [STEERS, () => ({})],
  // A wrong parameter, which is checked after the role, keeps the process up.
  "a2a.Drain": [STEERS, () => ({ now: true })],
};

/** A tool that a role may not use is not offered to it. */
const unoffered = (table) => access(table.billing.replaceAll("no", "--"), table.support.replaceAll("no", "--"));
const runUri = ({ run_id }) => ({ uri: `agent://run/${run_id}` });
const calling = async (mcp, name, args) => expect((await mcp.call(name, args)).error).toBeUndefined();
const MCP = {
  "tools/list": [ANYONE, ({ client }) => client.listTools()],
  "tools/call start": [
    unoffered(STARTS),
    (mcp, { name }, who) =>
      calling(mcp, PEOPLE[who].agents?.[0] === name ? "start_run" : `start_${name}`, { prompt: "hello" }),
  ],
  "tools/call await": [READS, (mcp, { run_id }) => calling(mcp, "await_run", { run_id })],
  "tools/call continue": [
    unoffered(OWNS),
    (mcp, { run_id }) => calling(mcp, "continue_run", { run_id, prompt: "hello" }),
  ],
  "tools/call cancel": [unoffered(OWNS), (mcp, { run_id }) => calling(mcp, "cancel_run", { run_id })],
  "resources/list": [ANYONE, ({ client }) => client.listResources()],
  "resources/templates/list": [ANYONE, ({ client }) => client.listResourceTemplates()],
  "resources/read": [READS, ({ client }, ids) => client.readResource(runUri(ids))],
  "resources/read (the config)": [
    unoffered(OPERATES),
    async (mcp, { name }) => expect(JSON.stringify(await mcp.read("agent://config/effective"))).toContain(`"${name}"`),
  ],
  // Another's run looks like one that does not exist yet, to which anyone may subscribe.
  "resources/subscribe": [ANYONE, ({ client }, ids) => client.subscribeResource(runUri(ids))],
  "resources/unsubscribe": [ANYONE, ({ client }, ids) => client.unsubscribeResource(runUri(ids))],
};

const namesIn = (path, pattern) =>
  [...readFileSync(join(ROOT, "src", path), "utf8").matchAll(pattern)].map(([, name]) => name);
const rowsOf = (table) => [...new Set(Object.keys(table).map((row) => row.split(" ")[0]))].sort();

async function setUp() {
  const calls = [
    ["memory_save", { key: "sum", text: "2" }],
    ["schedule_create", { prompt: "Add.", cron: "@yearly" }],
  ];
  const agentd = await team({
    script: ({ userText, turn }) => (userText.includes("make records") && turn === 0 ? { calls } : "done"),
    config: {
      memory: true,
      enable_schedules: true,
      serve_push_notifications: true,
      allow_http: "127.0.0.1",
      serve_rate: 100_000,
    },
  });
  const hookUrl = listen().origin;
  const get = (path) => json(agentd.send(path, as("app")));
  async function recordsOf(name) {
    const run = await agentd.ask("app", name, "make records");
    await agentd.send(`/v1/approvals/${run.approval_id}/approve`, { ...as("on-call"), json: {} });
    await get(`/v1/runs/${run.run_id}?wait=30`);
    const [{ artifact_id }] = (await get(`/v1/runs/${run.run_id}/artifacts`)).artifacts;
    const [{ note_id }] = (await get(`/agents/${name}/v1/memory`)).notes;
    const [{ schedule_id }] = (await get(`/agents/${name}/v1/schedules`)).schedules;
    return { ...run, name, artifact_id, note_id, schedule_id, hookUrl };
  }
  const records = { billing: await recordsOf("billing"), support: await recordsOf("support") };

  /** Checks one row. `attempt` gives a cell, for a caller and an agent's records. */
  async function check(row, expected, attempt, destroys) {
    const found = {};
    for (const agent of Object.keys(records)) {
      const cells = [];
      for (const who of COLUMNS) {
        cells.push(await attempt(who, records[agent]));
        if (destroys && cells.at(-1) === "ok") records[agent] = await recordsOf(agent);
      }
      found[agent] = cells.join(" ");
    }
    expect({ row, ...found }).toEqual({ row, ...expected });
  }
  return { agentd, records, check };
}

async function cellOf(response, listed) {
  const text = await response.text();
  if (response.status === 401 || response.status >= 429) return String(response.status);
  if (response.status === 403) return "no";
  const isHidden =
    response.status === 404 || text.includes('"code":-32001') || (listed && !text.includes(`"${listed}"`));
  return isHidden ? "--" : "ok";
}

test("every route of /v1 answers each role and agent as the table says", async () => {
  const { agentd, records, check } = await setUp();
  const { paths } = await json(agentd.send("/v1/openapi.json", as("app")));
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { operationId }]) => [operationId, { path, method }]),
  );
  expect(operations.map(([name]) => name).sort()).toEqual(rowsOf(ROUTES));

  for (const [name, [expected, { lists, query = "", underAgent, destroys, json } = {}]] of Object.entries(ROUTES)) {
    const { path, method } = Object.fromEntries(operations)[name];
    const request = (credential, ids) => {
      const filled = path.replace(/\{(\w+)\}/g, (_, id) => encodeURIComponent(ids[id]));
      return agentd.send(`${underAgent ? `/agents/${ids.name}` : ""}${filled}${query}`, {
        ...credential,
        method,
        json: typeof json === "function" ? json(ids) : json,
      });
    };
    expect([name, (await request({}, records.billing)).status]).toEqual([name, 401]);
    await check(name, expected, async (who, ids) => cellOf(await request(as(who), ids), ids[lists]), destroys);
  }
});

test("every A2A method answers each role and agent as the table says", async () => {
  const { agentd, records, check } = await setUp();
  const methods = [
    ...namesIn("server/a2a/bindings.ts", /["`], "([A-Z]\w+)"\]/g),
    ...namesIn("server/a2a/operator.ts", /"(a2a\.[A-Z]\w+)"/g),
  ];
  expect([...new Set(methods)].sort()).toEqual(rowsOf(A2A));

  for (const [row, [expected, paramsOf, { lists, underAgent } = {}]] of Object.entries(A2A)) {
    const [method] = row.split(" ");
    expect([row, (await rpc(agentd, method, paramsOf(records.billing))).status]).toEqual([row, 401]);
    await check(row, expected, async (who, ids) => {
      const json = { jsonrpc: "2.0", id: 1, method, params: paramsOf(ids) };
      return cellOf(
        await agentd.send(`${underAgent ? `/agents/${ids.name}` : ""}/a2a`, { ...as(who), json }),
        ids[lists],
      );
    });
  }
});

test("every MCP method and tool answers each role and agent as the table says", async () => {
  const { agentd, check } = await setUp();
  const clients = {};
  for (const who of COLUMNS) clients[who] = await mcpClient(OLD, agentd, as(who).token);
  expect(namesIn("server/mcp/server.ts", /setRequestHandler\("(.+?)"/g).sort()).toEqual(rowsOf(MCP));
  const { tools } = await clients["billing-admin"].client.listTools();
  const toolRows = Object.keys(MCP).filter((row) => row.startsWith("tools/call"));
  expect(tools.map(({ name }) => `tools/call ${name.replace(/_run$/, "")}`)).toEqual(toolRows);
  await expect(mcpClient(OLD, agentd)).rejects.toThrow("unauthorized");

  for (const [row, [expected, attempt]] of Object.entries(MCP)) {
    await check(row, expected, (who, ids) =>
      attempt(clients[who], ids, who).then(
        () => "ok",
        () => "--",
      ),
    );
  }
});
