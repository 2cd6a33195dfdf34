import { expect, test } from "bun:test";
import { sha256 } from "../../src/util/hash.ts";
import { lineSplitter } from "../../src/util/lines.ts";
import { modelSpec, openingFrames, user } from "../support/agent.ts";
import { defer } from "../support/cleanup.ts";
import { serveLoopback } from "../support/loopback.ts";
import { chatStream, mockModel, NEVER } from "../support/model.ts";
import { sse } from "../support/vendors.ts";
import { until } from "../support/wait.ts";

function agentProcess(origin, start, route) {
  const child = Bun.spawn([process.execPath, `${import.meta.dir}/../fixtures/agent-process.ts`], { stdin: "pipe" });
  defer(() => child.kill("SIGKILL"));
  const frames = [];
  const split = lineSplitter(1e9, (line) => frames.push(JSON.parse(line)), expect.unreachable);
  child.stdout.pipeTo(new WritableStream({ write: split }));
  const send = (frame) => child.stdin.write(`${JSON.stringify(frame)}\n`);
  const model = modelSpec("openai-chat", origin, { contextWindow: 1e7 });
  send({ type: "preconnect", route: { url: model.url, headers: {} } });
  for (const frame of openingFrames(start)) send(frame);
  send({
    type: "grant",
    step: 1,
    model,
    route: route ?? { url: model.url, headers: {} },
    tokenAllowance: 1e9,
  });
  return { child, frames, send, next: (type) => until(() => frames.find((frame) => frame.type === type), type) };
}

test("says hello first, answers a ping in mid-request, and exits when stdin closes", async () => {
  const model = mockModel([NEVER]);
  const agent = agentProcess(new URL(model.url).origin);
  await until(() => model.requests.length === 1);
  agent.send({ type: "ping" });
  await agent.next("pong");
  expect(agent.frames).toEqual([{ type: "hello", buildId: "source" }, { type: "pong" }]);
  agent.child.stdin.end();
  expect(await agent.child.exited).toBe(0);
});

test("megabytes go both ways whole, and deltas come in batches before the reply", async () => {
  const piece = "é".repeat(1000);
  const chunks = Array(2000).fill({ choices: [{ delta: { content: piece } }] });
  const model = mockModel(() => sse(chunks, "data: [DONE]\n\n"));
  const input = "世".repeat(1e6);
  const agent = agentProcess(new URL(model.url).origin, { transcript: [user(input)] });
  agent.send({ type: "watch" });
  const reply = await agent.next("reply");
  const deltas = agent.frames.slice(1, -1).map(({ text }) => text);
  expect([model.requests[0].userText, reply.message.text, deltas.join("")].map(sha256)).toEqual(
    [input, piece.repeat(2000), piece.repeat(2000)].map(sha256),
  );
  expect(deltas.length).toBeLessThan(1000);
});

test("an unsigned grant is signed for the exact bytes that are sent", async () => {
  const server = serveLoopback(async (http) =>
    chatStream({ text: `${sha256(await http.bytes()) === http.headers.get("x-signed")}` }),
  );
  const agent = agentProcess(server.url.origin, {}, "unsigned");
  const { bodySha256 } = await agent.next("sign");
  agent.send({ type: "signed", route: { url: server.url.href, headers: { "x-signed": bodySha256 } } });
  expect((await agent.next("reply")).message.text).toBe("true");
  expect(agent.frames.map(({ type }) => type)).toEqual(["hello", "sign", "reply"]);
});
