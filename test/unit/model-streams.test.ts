import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { anthropicWire } from "../../src/model/wires/anthropic.ts";
import { httpModel } from "../../src/model/wires/http-model.ts";
import { chatWire } from "../../src/model/wires/openai-chat.ts";
import { responsesWire } from "../../src/model/wires/openai-responses.ts";
import { systemClock } from "../../src/util/system-clock.ts";
import { modelSpec, result, testAgent, user } from "../support/agent.ts";
import { eventStream, serveLoopback } from "../support/loopback.ts";
import { chatStream, NEVER } from "../support/model.ts";
import { anthropicStream, apiError, endpoint, responsesStream, sse } from "../support/vendors.ts";

const WIRES = {
  "openai-chat": [chatWire, chatStream],
  "openai-responses": [responsesWire, responsesStream],
  anthropic: [anthropicWire, anthropicStream],
};
const DONE = "data: [DONE]\n\n";
const chunk = (delta, finish_reason) => ({ choices: [{ index: 0, delta, finish_reason }] });
const frame = (event) => `data: ${JSON.stringify(event)}\n\n`;

function outcomeOf(respond, provider = "openai-chat", spec = {}, start = {}) {
  return testAgent(modelSpec(provider, endpoint(respond).origin, spec), start).grant();
}

/** With no socket between, so that the body arrives in exactly these pieces. */
function outcomeOfPieces(pieces, provider = "openai-chat", clock = systemClock) {
  const dial = async () => new Response(ReadableStream.from(pieces));
  const open = async (spec) => httpModel({ spec, wire: WIRES[provider][0](spec), clock, dial });
  return testAgent(modelSpec(provider, "http://127.0.0.1"), {}, open).grant();
}

/** Sends `first`, and then `filler` until the client hangs up. */
function endless(first, filler) {
  async function* body() {
    yield first;
    for (;;) yield Bun.sleep(10).then(() => filler);
  }
  return eventStream(body());
}

describe("streamed tool calls", () => {
  const calls = fc.array(
    fc.record({
      name: fc.constantFrom("read", "write"),
      arguments: fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 }).map(JSON.stringify),
    }),
    { minLength: 1, maxLength: 4 },
  );
  const habits = fc.record({
    index: fc.constantFrom("counted", "sparse", "zero", "none"),
    id: fc.constantFrom("first", "always", "never"),
    repeatsName: fc.boolean(),
    size: fc.integer({ min: 1, max: 30 }),
    finish: fc.constantFrom("tool_calls", "stop", undefined),
  });
  const callsOf = async (fragments, finish) => {
    const events = [...fragments.map((fragment) => chunk({ tool_calls: [fragment] })), chunk({}, finish)];
    return (await outcomeOfPieces([Buffer.from(events.map(frame).join("") + DONE)])).message.calls;
  };

  test("come out whole whatever a server does with indexes, ids and names", async () => {
    const property = fc.asyncProperty(calls, habits, async (wanted, { index, id, repeatsName, size, finish }) => {
      const fragments = wanted.flatMap((call, at) =>
        ["", ...call.arguments.match(new RegExp(`.{1,${size}}`, "gs"))].map((piece, position) => ({
          index: { counted: at, sparse: 3 + at * 7, zero: 0 }[index],
          id: id === "always" || (id === "first" && position === 0) ? `id${at}` : undefined,
          function: { name: repeatsName || position === 0 ? call.name : undefined, arguments: piece },
        })),
      );
      const got = await callsOf(fragments, finish);
      expect(got).toMatchObject(wanted);
      expect(new Set(got.map((call) => call.id)).size).toBe(wanted.length);
    });
    await fc.assert(property, { seed: 1, numRuns: 400 });
  });

  const piece = (index, id, name, args) => ({ index, id, function: { name, arguments: args } });
  test.each([
    [
      "interleaved",
      [piece(0, "a", "f", '{"x"'), piece(1, "b", "g", '{"y"'), piece(0, "", "", ":1}"), piece(1, "", "", ":2}")],
      ['f {"x":1}', 'g {"y":2}'],
    ],
    ["arguments as an object", [piece(0, "a", "f", { x: 1 })], ['f {"x":1}']],
    ["no arguments", [piece(0, "a", "f", ""), piece(1, "b", "g", null)], ["f {}", "g {}"]],
    ["broken arguments", [piece(0, "a", "f", '{"x":')], ['f {"x":']],
    [
      "one id for two calls",
      [piece(0, "a", "f", '{"x":1}'), piece(1, "a", "f", '{"x":2}')],
      ['f {"x":1}', 'f {"x":2}'],
    ],
    ["a new id on every fragment", [piece(0, "a", "f", '{"x"'), piece(0, "b", "", ":1}")], ['f {"x":1}']],
    ["arguments sent again at the end", [piece(0, "a", "f", '{"x":1}'), piece(0, "a", "f", '{"x":1}')], ['f {"x":1}']],
    ["a placeholder before the arguments", [piece(0, "a", "f", "{}"), piece(0, "", "", '{"x":1}')], ['f {"x":1}']],
    ["a name in pieces", [piece(0, "a", "re", ""), piece(0, "a", "ad", "{}")], ["read {}"]],
  ])("%s", async (_name, fragments, wanted) => {
    const got = await callsOf(fragments);
    expect(got.map((call) => `${call.name} ${call.arguments}`)).toEqual(wanted);
    expect(new Set(got.map((call) => call.id)).size).toBe(wanted.length);
  });
});

describe.each(Object.keys(WIRES))("%s", (provider) => {
  const answer = { text: "Grüße 🌍", thinks: true, calls: [["read", { path: "世界" }]] };
  const streamText = () => WIRES[provider][1](answer).text();
  const whole = { text: answer.text, calls: [{ name: "read", arguments: '{"path":"世界"}' }] };

  test("reads the same reply however the bytes are split, with either line ending", async () => {
    const text = await streamText();
    const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
    const property = fc.asyncProperty(sizes, fc.constantFrom("\n", "\r\n"), async (cuts, ending) => {
      const bytes = Buffer.from(`: hello\n\n${text}`.replaceAll("\n", ending));
      const pieces = [];
      for (let at = 0; at < bytes.length; at += pieces.at(-1).length) {
        pieces.push(bytes.subarray(at, at + cuts[pieces.length % cuts.length]));
      }
      expect(await outcomeOfPieces(pieces, provider)).toMatchObject({ message: whole, usage: { input_tokens: 100 } });
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test("a stream that is cut anywhere gives the whole reply or none", async () => {
    const bytes = Buffer.from(await streamText());
    const kinds = new Set();
    for (let end = 1; end <= bytes.length; end += 3) {
      const outcome = await outcomeOfPieces([bytes.subarray(0, end)], provider);
      expect(outcome).toMatchObject(outcome.type === "reply" ? { message: whole } : { kind: "bad_stream" });
      kinds.add(outcome.type);
    }
    expect(kinds.size).toBe(2);
  });

  test.each([undefined, " \n"])("a reply of %j is no success", async (text) => {
    const failure = await outcomeOf(() => WIRES[provider][1]({ text }), provider);
    expect(failure).toMatchObject({ kind: "bad_stream", detail: "the reply is empty", usage: { input_tokens: 100 } });
  });

  test("any JSON in a stream gives an outcome, not an exception", async () => {
    const events = (await streamText()).match(/^data: \{.*/gm).map((line) => line.slice(6));
    const property = fc.asyncProperty(fc.nat(60), fc.jsonValue({ maxDepth: 1 }), async (place, junk) => {
      let seen = 0;
      const damaged = events.map((event) => JSON.parse(event, (_key, value) => (seen++ === place ? junk : value)));
      const outcome = await outcomeOfPieces([Buffer.from(damaged.map(frame).join("") + DONE)], provider);
      expect(typeof (outcome.detail ?? outcome.message.text)).toBe("string");
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe("streams that end badly", () => {
  test.each(
    [
      ["no answer", () => NEVER],
      ["only comments", () => endless("", ": keep-alive\n\n")],
      ["only empty chunks", () => endless(frame(chunk({ content: "Hi" })), frame(chunk({ content: "" })))],
      ["only pings", () => endless("", frame({ type: "ping" })), "anthropic"],
    ].map(([name, respond, provider]) => [name, respond, provider]),
  )("%s is silence", async (_name, respond, provider) => {
    expect(await outcomeOf(respond, provider, { silenceTimeoutMs: 100 })).toMatchObject({ kind: "timeout" });
  });

  const block = (type) => ({ type: "content_block_start", index: 0, content_block: { type } });
  const item = (stage, type) => ({ type: `response.output_item.${stage}`, output_index: 0, item: { type } });
  const PING = ": ping\n\n";
  test.each([
    ["openai-chat", [], frame(chunk({ reasoning: "Hmm" })), true],
    ["openai-chat", [], frame(chunk({ content: [{ type: "thinking", thinking: [{ text: "Hmm" }] }] })), true],
    ["openai-chat", [], PING, false],
    ["anthropic", [block("thinking")], PING, true],
    ["anthropic", [block("tool_use")], PING, true],
    ["anthropic", [block("text")], PING, false],
    ["anthropic", [block("thinking"), { type: "content_block_stop", index: 0 }], PING, false],
    ["openai-responses", [item("added", "reasoning")], PING, true],
    ["openai-responses", [item("added", "reasoning"), item("done", "reasoning")], PING, false],
  ])("on %s after %j, %j is progress: %p", async (provider, events, piece, isProgress) => {
    const timersArmedBy = async (pieces) => {
      let armed = 0;
      const after = (ms) => {
        if (ms === 30_000) armed++;
        return () => {};
      };
      await outcomeOfPieces(
        pieces.map((text) => Buffer.from(text)),
        provider,
        { after },
      );
      return armed;
    };
    const before = events.map(frame);
    expect((await timersArmedBy([...before, piece])) > (await timersArmedBy(before))).toBe(isProgress);
  });

  test("a stream that stays open after its end does not hold the reply", async () => {
    const reply = await outcomeOf(() => endless(frame(chunk({ content: "Hi" })) + DONE, ":\n\n"));
    expect(reply).toMatchObject({ message: { text: "Hi" }, usageEstimated: true });
  });

  test("a broken stream reports what it had cost", async () => {
    const failure = await outcomeOf(() => sse([chunk({ content: "word ".repeat(100) })]));
    expect(failure).toMatchObject({ kind: "bad_stream", usage: { output_tokens: 143 } });
    expect(failure.usage.input_tokens).toBeGreaterThan(0);
  });

  test("a reply with no end is bounded", async () => {
    const piece = Buffer.from(frame(chunk({ content: "x".repeat(1 << 20) })));
    const failure = await outcomeOfPieces(Array(10).fill(piece));
    expect(failure).toMatchObject({ kind: "bad_stream", detail: "the reply is larger than 8 MiB" });
  });

  test.each([
    ["openai-chat", [chunk({ content: "Hi" }), { error: { message: "upstream died" } }], "bad_stream", "upstream died"],
    ["openai-chat", [chunk({ content: "Hi" }, "error")], "bad_stream", 'finished with "error"'],
    [
      "anthropic",
      [{ type: "error", error: { type: "overloaded_error", message: "Overloaded" } }],
      "server_error",
      "Overloaded",
    ],
    ["openai-responses", [{ type: "error", code: "server_is_overloaded", message: "Busy" }], "server_error", "Busy"],
    [
      "openai-responses",
      [{ type: "error", code: "rate_limit_exceeded", message: "Slow down" }],
      "rate_limited",
      "Slow down",
    ],
    [
      "openai-responses",
      [{ type: "response.failed", response: { error: { code: "context_length_exceeded", message: "Long" } } }],
      "context_overflow",
      "Long",
    ],
  ])("an error inside a 200 on %s", async (provider, events, kind, words) => {
    const failure = await outcomeOf(() => sse(events, DONE), provider);
    expect(failure).toMatchObject({ kind, detail: expect.stringContaining(words) });
  });

  test("a web page is quoted", async () => {
    const failure = await outcomeOf(() => new Response("<html>Sign in</html>"));
    expect(failure).toMatchObject({ kind: "bad_stream", detail: expect.stringContaining("Sign in") });
  });

  test.each([
    [
      "openai-chat",
      { choices: [{ message: { content: "Hi", tool_calls: [{ function: { name: "read", arguments: "{}" } }] } }] },
    ],
    [
      "openai-responses",
      {
        error: null,
        output: [
          { type: "message", content: [{ type: "output_text", text: "Hi" }] },
          { type: "function_call", name: "read" },
        ],
      },
    ],
    [
      "anthropic",
      {
        content: [
          { type: "text", text: "Hi" },
          { type: "tool_use", id: "t", name: "read", input: {} },
        ],
      },
    ],
  ])("plain JSON is read on %s", async (provider, body) => {
    const reply = await outcomeOf(() => Response.json(body), provider);
    expect(reply.message).toMatchObject({ text: "Hi", calls: [{ name: "read", arguments: "{}" }] });
  });
});

test.each([
  [429, "Slow down", "rate_limited"],
  [429, { code: "insufficient_quota", message: "Check your plan" }, "rejected"],
  [401, "Bad key", "unauthorized"],
  [403, "No access", "unauthorized"],
  [404, "No such model", "rejected"],
  [408, "Too slow", "server_error"],
  [529, "Overloaded", "server_error"],
  [307, "Moved", "rejected"],
  [400, "prompt is too long: 9000 tokens > 8000 maximum", "context_overflow"],
])("HTTP %d %j is %s, with its status and headers", async (status, error, kind) => {
  expect(await outcomeOf(() => apiError(status, error, { "retry-after": "7" }))).toMatchObject({
    kind,
    detail: `HTTP ${status}: ${error.message ?? error}`,
    response: { status, headers: { "retry-after": "7" } },
  });
});

test("a long error is quoted briefly, on one line", async () => {
  const { detail } = await outcomeOf(() => new Response("Bad\ngateway ".repeat(100_000), { status: 502 }));
  expect(detail).toMatch(/^HTTP 502: Bad gateway .{0,300}$/);
});

test.each([
  ["openai-chat", () => sse([chunk({ refusal: "No." }, "stop")])],
  ["openai-chat", () => sse([chunk({}, "content_filter")])],
  ["openai-chat", () => apiError(400, { code: "content_filter", message: "Filtered." })],
  ["anthropic", () => anthropicStream({ calls: [["read"]], finish: "refusal" })],
  [
    "openai-responses",
    () => Response.json({ output: [{ type: "message", content: [{ type: "refusal", refusal: "No." }] }] }),
  ],
])("a provider's refusal on %s is a refusal", async (provider, respond) => {
  expect(await outcomeOf(respond, provider)).toMatchObject({ finish: "refusal", message: { calls: [] } });
});

test("steps share one connection", async () => {
  const ports = new Set();
  const server = serveLoopback((http) => {
    ports.add(server.requestIP(http).port);
    return chatStream({ calls: [["read"]] });
  });
  const agent = testAgent(modelSpec("openai-chat", server.url.origin));
  for (let step = 0; step < 5; step++) await agent.grant([result("call_0", "r")]);
  await server.stop(true);
  expect(ports.size).toBe(1);
});

describe("a local server", () => {
  const counting = (prompt_tokens) => () => chatStream({ text: "ok", usage: { prompt_tokens, completion_tokens: 1 } });

  test("that cut the prompt without saying so is refused, with the fix", async () => {
    const failure = await outcomeOf(counting(4096), "local", {}, { transcript: [user("some word ".repeat(5000))] });
    expect(failure).toMatchObject({ kind: "rejected", detail: expect.stringMatching(/4096 tokens.*--context-window/) });
  });

  test("is believed when the text merely packs well", async () => {
    const transcript = [user(`word${" ".repeat(60)}`.repeat(2000))];
    expect(await outcomeOf(counting(4096), "local", {}, { transcript })).toMatchObject({ type: "reply" });
  });

  test("has its thinking tags taken out of the answer", async () => {
    const reply = await outcomeOf(() => chatStream({ text: "<think>\nHmm.\n</think>\n\n4" }), "local");
    expect(reply.message.text).toBe("4");
  });
});
