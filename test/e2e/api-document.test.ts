import { expect, test } from "bun:test";
import { join } from "node:path";
import { Validator as SchemaValidator } from "@cfworker/json-schema";
import { Validator } from "@seriousme/openapi-schema-validator";
import { generateApi } from "swagger-typescript-api";
import { tempDir } from "../support/cleanup.ts";
import { eventsOf, served } from "../support/served.ts";

test("the OpenAPI document is valid, and each of its operations answers as it says", async () => {
  const calls = [
    ["memory_save", { key: "sum", text: "2" }],
    ["schedule_create", { prompt: "Add.", cron: "@yearly" }],
  ];
  const script = ({ turn, userText }) => (turn > 0 || userText.includes("Greet.") ? "2" : { calls });
  const command = ["api", "--store", join(tempDir(), "runs.db")];
  const { send, url } = await served(script, ["--memory", "--enable-schedules"], { command });
  const document = await (await send("/v1/openapi.json")).json();
  const validator = new Validator();
  expect(await validator.validate(structuredClone(document))).toEqual({ valid: true });
  expect([validator.version, document.servers]).toEqual(["3.1", [{ url }]]);
  expect((await validator.validate({ ...document, paths: { "/v1/runs": { fetch: {} } } })).valid).toBe(false);

  const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
  );
  const untried = new Set(operations.map(({ operationId }) => operationId));
  // Closed, so that a field which the document leaves out fails too.
  const components = JSON.parse(JSON.stringify(document.components), (_key, value) =>
    value?.properties ? { ...value, additionalProperties: false } : value,
  );
  const ids = {};
  async function perform(name, status, query = "", json = undefined) {
    untried.delete(name);
    const { path, method, responses } = operations.find(({ operationId }) => operationId === name);
    const filled = path.replace(/\{(\w+)\}/g, (_, id) => encodeURIComponent(ids[id]));
    const response = await send(filled + query, { method, json });
    if (status === 204) return expect([response.status, responses[204].content]).toEqual([204, undefined]);
    const [[type, content]] = Object.entries((status < 400 ? responses[status] : responses.default).content);
    expect([name, response.status, response.headers.get("content-type").split(";")[0]]).toEqual([name, status, type]);
    const schema = content["x-oai-itemSchema"] ?? content.schema;
    if (!schema) return response.text();
    const isStream = type === "text/event-stream";
    const bodies = isStream ? await Array.fromAsync(eventsOf(response), ({ data }) => data) : [await response.json()];
    const check = new SchemaValidator(
      { ...schema, components: isStream ? document.components : components },
      "2020-12",
    );
    for (const body of bodies) expect(check.validate(body).errors).toEqual([]);
    return bodies[0];
  }

  Object.assign(ids, await perform("createSession", 201));
  Object.assign(ids, await perform("sendMessage", 200, "?wait=30", { content: "Add." }));
  Object.assign(ids, (await perform("listApprovals", 200)).approvals[0]);
  await perform("deleteSession", 409);
  await perform("login", 401);
  await perform("approve", 200, "", { reason: "fine" });
  await perform("deny", 409);
  await perform("getUsage", 200, "?by=day,agent,owner,model");
  await perform("followRun", 200);
  await perform("retryRun", 409);
  Object.assign(ids, (await perform("listArtifacts", 200)).artifacts[0]);
  Object.assign(ids, { note_id: (await perform("listNotes", 200)).notes[0].note_id });
  Object.assign(ids, { schedule_id: (await perform("listSchedules", 200)).schedules[0].schedule_id });
  await perform("editNote", 200, "", { text: "two" });
  for (const name of ["getNote", "deleteNote", "pauseSchedule", "resumeSchedule", "cancelSchedule"]) {
    await perform(name, 200);
  }
  await perform("startRun", 202, "", { alert: "disk" });
  ids.name = "agentd";
  await perform("startAgentRun", 202, "", { alert: "disk" });
  await perform("completeChat", 200, "", { model: "agentd", messages: [{ role: "user", content: "Greet." }] });
  await perform("completeChat", 400, "", { model: "agentd", messages: [] });
  await perform("listModels", 200);
  ids.name = "agentd";
  await perform("getModel", 200);
  await perform("signalRun", 409);
  for (const name of [
    "getMe",
    "listSessions",
    "listAgents",
    "getRun",
    "cancelRun",
    "listRuns",
    "getArtifact",
    "getSession",
    "listMessages",
    "describeApi",
  ]) {
    await perform(name, 200);
  }
  await perform("listApprovals", 200, "?all=true");
  await perform("logout", 204);
  expect([...untried]).toEqual([]);
});

test("a client generated from the document starts a run and follows it", async () => {
  const token = "the-token";
  const agentd = await served(["391"], ["--instruction", "Multiply.", "--serve-bearer", token]);
  const spec = await (await agentd.send("/v1/openapi.json", { token })).json();
  const output = tempDir();
  await generateApi({ spec, output, fileName: "client.ts", silent: true });
  const { Api } = await import(join(output, "client.ts"));
  const { v1 } = new Api({ securityWorker: () => ({ headers: { authorization: `Bearer ${token}` } }) });

  const { data: started } = await v1.startRun({ question: "17 * 23" });
  // With no format, the client leaves the stream unread.
  const events = await Array.fromAsync(eventsOf(await v1.followRun(started.run_id, {}, { format: undefined })));
  expect(events.at(-1).data).toMatchObject({ event: "run.completed", content: "391" });
  expect((await v1.getRun(started.run_id, { wait: 30 })).data).toMatchObject({ status: "completed", result: "391" });
  expect((await v1.listRuns({ status: ["failed", "completed"] })).data.runs).toMatchObject([
    { run_id: started.run_id },
  ]);
  expect(agentd.requests[0].userText).toContain('{"question":"17 * 23"}');
});
