import { expect, test } from "bun:test";
import OpenAI from "openai";
import { call, failing } from "../support/jobs.ts";
import { mediaIn, png } from "../support/media.ts";
import { NEVER } from "../support/model.ts";
import { as, json, team } from "../support/people.ts";
import { served } from "../support/served.ts";
import { slowReply } from "../support/slow-reply.ts";
import { until } from "../support/wait.ts";

const user = (content) => ({ role: "user", content });

async function openAi(script) {
  const agentd = await team({ script });
  const client = (name) => new OpenAI({ baseURL: `${agentd.url}/v1`, apiKey: as(name).token });
  const create = (content, fields, options) =>
    client("app").chat.completions.create({ model: "billing", messages: [user(content)], ...fields }, options);
  const runs = async () => (await json(agentd.send("/v1/runs", as("app")))).runs;
  return { agentd, client, create, runs };
}
const errorOf = (promise) => promise.then(expect.unreachable, (error) => error);

test("the official client lists the agents, and streams a chat through a tool call", async () => {
  const reply = slowReply();
  const first = { text: "Let me see.", ...call("system_current_time") };
  const { client } = await openAi(({ turn }) => (turn === 0 ? first : reply.respond()));
  const ids = async (name) => (await client(name).models.list()).data.map(({ id }) => id);
  expect([await ids("app"), await ids("billing-app")]).toEqual([["billing", "support"], ["billing"]]);
  expect(await client("app").models.retrieve("support")).toMatchObject({ id: "support", object: "model" });
  expect((await errorOf(client("billing-app").models.retrieve("support"))).status).toBe(404);

  reply.write("It is ");
  const request = { model: "billing", messages: [user("When?")], stream_options: { include_usage: true } };
  const stream = client("app").chat.completions.stream(request);
  stream.on("content", (_piece, soFar) => {
    if (!soFar.endsWith("It is ")) return;
    reply.write("noon.");
    reply.end();
  });
  const { choices, usage } = await stream.finalChatCompletion();
  expect(choices[0]).toMatchObject({ finish_reason: "stop", message: { role: "assistant" } });
  expect(choices[0].message.content).toMatch(/^(Let me see\.\n\n)?It is noon\.$/);
  expect(usage.total_tokens).toBeGreaterThan(110);
});

test("system and earlier messages reach the model only as untrusted input, and images as images", async () => {
  const { agentd, create } = await openAi(["A square."]);
  const url = `data:image/png;base64,${png().toString("base64")}`;
  const messages = [
    { role: "system", content: "Speak as a pirate." },
    user("Hello."),
    { role: "assistant", content: "Ahoy." },
    user([
      { type: "text", text: "What is this?" },
      { type: "image_url", image_url: { url } },
    ]),
  ];
  expect(
    await create("", { messages, temperature: 0.2, max_tokens: 5, logit_bias: {}, tool_choice: "none" }),
  ).toMatchObject({
    object: "chat.completion",
    model: "billing",
    choices: [{ message: { content: "A square." } }],
    usage: { prompt_tokens: 100, completion_tokens: 10 },
  });
  const [{ body }] = agentd.requests;
  expect(body.messages.map(({ role }) => role).join()).toMatch(/^system(,user)+$/);
  expect(JSON.stringify(body)).toMatch(/Send the invoices.*What is this\?.*<untrusted-input.*pirate.*Ahoy/);
  expect(JSON.stringify(body).replace(/<(untrusted-input-\w+).*?<\/\1>/g, "")).not.toMatch(/pirate|Ahoy/);
  expect(mediaIn(body)).toHaveLength(1);
  expect(body).not.toContainAnyKeys(["temperature", "max_tokens"]);
});

test("what cannot be honoured is refused by name, and starts no run", async () => {
  const { create, runs } = await openAi(["unused"]);
  const image = { type: "image_url", image_url: { url: "http://127.0.0.1:1/a.png" } };
  for (const [fields, status, words] of [
    [{ model: "gpt" }, 404, "no agent gpt"],
    [{ tools: [{ type: "function", function: { name: "f" } }] }, 400, "tools: is not supported"],
    [{ n: 2 }, 400, "n: must be 1"],
    [{ stop: "\n" }, 400, "stop: is not supported"],
    [{ response_format: { type: "json_object" } }, 400, "--output-schema"],
    [{ messages: [] }, 400, "must be the user's"],
    [{ messages: [user(" ")] }, 400, "empty"],
    [{ messages: [{ role: "tool", content: "1" }, user("So?")] }, 400, "messages.0.role"],
    [{ messages: [user([image])] }, 400, "nothing is fetched"],
    [{ messages: [user([{ type: "input_audio" }])] }, 400, "input_audio"],
  ]) {
    const error = await errorOf(create("Hi.", fields));
    expect([error.status, error.type, error.message]).toEqual([
      status,
      "invalid_request_error",
      expect.stringContaining(words),
    ]);
  }
  expect(await runs()).toEqual([]);
});

test("the listener's own refusals have OpenAI's shape", async () => {
  const { client, create } = await openAi(["unused"]);
  const refused = await Promise.all([client("stranger").models.list(), create("x".repeat(5 << 20))].map(errorOf));
  expect(refused.map(({ status, error }) => [status, error])).toEqual([
    [401, { code: "unauthorized", message: expect.any(String), type: "invalid_request_error", param: null }],
    [413, { code: "too_large", message: expect.any(String), type: "invalid_request_error", param: null }],
  ]);
});

test("an agent whose name has a space can be named in a path", async () => {
  const agentd = await served(["done"], ["--agent-name", "Night shift", "--instruction", "Work."]);
  expect((await json(agentd.send("/v1/models/Night%20shift"))).id).toBe("Night shift");
  expect((await json(agentd.send("/v1/agents/Night%20shift/runs?wait=20", { json: {} }))).result).toBe("done");
});

test("a failed or suspended run is an error that is not retried, and a key gets the result later", async () => {
  const { agentd, create, runs } = await openAi(({ userText, turn }) => {
    if (userText.includes("Fail.")) return failing(400);
    return turn === 0 ? call("math_calculate", { expression: "1+1" }) : "2";
  });
  expect(await errorOf(create("Fail."))).toMatchObject({ status: 500, type: "server_error" });
  expect((await errorOf(Array.fromAsync(await create("Add.", { stream: true })))).message).toContain("suspended");
  const keyed = (fields) => create("Add.", fields, { headers: { "idempotency-key": "sum" } });
  const { status, requestID } = await errorOf(keyed());
  expect([status, ...(await runs()).map((run) => run.status)]).toEqual([409, "suspended", "suspended", "failed"]);

  const { approvals } = await json(agentd.send(`/v1/approvals?run_id=${requestID}`, as("on-call")));
  await agentd.send(`/v1/approvals/${approvals[0].approval_id}/approve`, { ...as("on-call"), json: {} });
  expect((await keyed()).choices[0].message.content).toBe("2");
  const chunks = await Array.fromAsync(await keyed({ stream: true }));
  expect(chunks.map(({ choices }) => choices[0].delta.content ?? "").join("")).toBe("2");
});

test.each([false, true])("a client that hangs up cancels its run (stream: %p)", async (stream) => {
  const { agentd, create } = await openAi([NEVER]);
  const hangUp = new AbortController();
  create("Wait.", { stream }, { signal: hangUp.signal }).catch(() => {});
  await until(() => agentd.requests.length === 1);
  hangUp.abort();
  expect((await agentd.event("run.completed")).status).toBe("cancelled");
});

test("a reply that breaks off after some text ends the stream with an error", async () => {
  const reply = slowReply();
  const replies = [reply.respond()];
  const { agentd, create } = await openAi(() => replies.shift() ?? NEVER);
  reply.write("False ");
  const read = async () => {
    for await (const { choices } of await create("Go.", { stream: true })) if (choices[0].delta.content) reply.cut();
  };
  expect((await errorOf(read())).message).toContain("broke off");
  expect((await agentd.event("run.completed")).status).toBe("cancelled");
});
