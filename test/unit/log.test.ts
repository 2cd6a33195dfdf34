import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { createLogSink } from "../../src/telemetry/log.ts";
import { printable } from "../../src/util/terminal.ts";
import { steppedClock } from "../support/clocks.ts";
import { capturedOutput, event } from "../support/telemetry.ts";

function logWith(options = {}) {
  const output = capturedOutput();
  const clock = steppedClock();
  const defaults = { format: "json", level: () => "info", content: false, terminal: false, env: {} };
  const sink = createLogSink({ ...defaults, output, clock, ...options });
  const write = (...events) => {
    for (const item of events) sink.write(typeof item === "string" ? event(item) : item);
  };
  const lines = () => output.text.split("\n").slice(0, -1);
  return { sink, write, output, clock, lines, parsed: () => lines().map((line) => JSON.parse(line)) };
}

describe("the JSON log", () => {
  test("has the common fields, and the event's own pid when it has one", () => {
    const log = logWith();
    log.write("model.call.started", "agent.started");
    const [first, second] = log.parsed();
    expect(first).toEqual({ ...event("model.call.started"), ts: "2027-01-15T08:00:00.000Z", pid: process.pid });
    expect(second.pid).toBe(42);
  });

  test.each([false, true])("with content %p", (content) => {
    const log = logWith({ content });
    log.write("run.completed");
    expect(log.parsed().map((line) => line.content)).toEqual([content ? "the result" : undefined]);
  });

  test("lets no quoted text drive a terminal", () => {
    const log = logWith({ terminal: true });
    const detail = "\x9b2J\u202e";
    log.write({ ...event("run.completed"), detail });
    expect([log.lines()[0], log.parsed()[0].detail]).toEqual([expect.stringMatching(/^[ -~]+$/), detail]);
  });

  test("follows a change of level", () => {
    let level = "warn";
    const log = logWith({ level: () => level });
    log.write("run.started", "model.call.failed");
    level = "info";
    log.write("run.completed");
    expect(log.parsed().map((line) => line.event)).toEqual(["model.call.failed", "run.completed"]);
  });

  test("drops lines behind a stuck reader, and says how many once it can", () => {
    const log = logWith();
    log.output.pendingBytes = 5 * 2 ** 20;
    log.write("run.started", "agent.started", event("trigger.pending", { level: "debug" }));
    expect(log.output.text).toBe("");
    log.output.pendingBytes = 0;
    log.write("run.completed");
    expect(log.parsed()).toMatchObject([{ event: "log.dropped", level: "warn", lines: 2 }, { event: "run.completed" }]);
  });
});

describe("the text log", () => {
  const JOB = ["run.started", "agent.started", "message.added", "model.call.started", "model.call.completed"];

  test("is a short flow, with subagents indented and no content", () => {
    const log = logWith({ format: "text" });
    const child = { agent_path: "0.1" };
    log.write(...JOB, "tool.call.started", "tool.call.completed", event("subagent.spawn", { child: "0.1" }));
    log.write(event("model.call.failed", { ...child, retry_in_ms: 1500 }), event("subagent.completed", child));
    log.write(event("run.completed", { status: "exhausted_steps", detail: "50 steps", dur_ms: 61_000 }));
    expect(log.lines()).toEqual([
      "run r1",
      "  step 1: mock (110 tokens, 250ms)",
      "  fs.read (250ms)",
      "  subagent 0.1 started",
      "    step 1: mock failed: HTTP 500; trying again in 1.5s",
      "  subagent 0.1 completed after 250ms (1 model call, 0 tool calls, 110 tokens)",
      "run ran out of steps after 1m01s (1 model call, 0 tool calls, 110 tokens): 50 steps",
    ]);
    expect(log.clock.timers.size).toBe(0);
  });

  test("shows content when asked", () => {
    const log = logWith({ format: "text", content: true });
    log.write(...JOB, "tool.call.started", "tool.call.completed");
    for (const text of ["the prompt", "the arguments", "the tool result"]) expect(log.output.text).toContain(text);
  });

  test("tells runs apart while they overlap, and spells out other events", () => {
    const log = logWith({ format: "text" });
    log.write(
      "run.started",
      event("run.started", { run_id: "r2" }),
      event("mcp.tools.changed", { server: "a b", tools: 3 }),
    );
    expect(log.lines()).toEqual(["run r1", "[r2] run r2", '[r1]   mcp.tools.changed server="a b" tools=3']);
  });

  test("says that a service is ready, and lists why a reload was rejected", () => {
    const log = logWith({ format: "text" });
    const outside = { agent_path: undefined, run_id: undefined };
    const ready = event("proc.ready", outside);
    log.write(ready, event("config.reload", { ...outside, result: "rejected", problems: ["a", "b"] }));
    log.write("run.started", ready);
    expect(log.lines()).toEqual(["ready", "configuration not reloaded:", "  - a", "  - b", "run r1"]);
  });

  test("lets no quoted text drive the terminal or start a line", () => {
    const log = logWith({ format: "text" });
    log.write(event("mcp.failed", { agent_path: undefined, server: "fs", detail: "\x1b[2J\u202e\r\nrun completed" }));
    expect(log.lines()).toEqual(["server fs failed: \\u001b[2J\\u202e\\u000d", "  run completed"]);
  });

  test("says that a run is starting until its first step, and how to cut a drain short", () => {
    const log = logWith({ format: "text", terminal: true, env: { NO_COLOR: "1" } });
    log.write("run.started", event("drain.started", { cause: "SIGINT", timeout_ms: 25_000 }));
    log.clock.advance(600);
    for (const text of ["… starting, 0 tokens", "Ctrl-C again"]) expect(log.output.text).toContain(text);
  });

  test("has a live line on a terminal, only while a run is active", () => {
    const log = logWith({ format: "text", terminal: true, env: { NO_COLOR: "1" } });
    log.write(...JOB, event("model.call.started", { step: 2 }));
    log.clock.advance(1200);
    expect(log.output.text).toContain("… step 2, 110 tokens, 1.2s");
    log.output.text = "";
    log.write("run.suspended");
    expect(log.output.text).toBe("\r\x1b[Krun suspended after 250ms (1 model call, 0 tool calls, 110 tokens)\n");
    expect(log.clock.timers.size).toBe(0);
  });

  test.each([
    [{}, true],
    [{ NO_COLOR: "1" }, false],
    [{ TERM: "dumb" }, false],
  ])("with %p, colour is %p", (env, coloured) => {
    const log = logWith({ format: "text", terminal: true, env });
    log.write("run.completed");
    expect(log.output.text.includes("\x1b[32m")).toBe(coloured);
  });
});

test("printable leaves no control character, and keeps JSON's meaning", async () => {
  const risky = fc.constantFrom(..."\0\x07\x1b\r\x7f\x9b\u061c\u200f\u2028\u202e\u2066");
  const texts = fc.string({ unit: fc.oneof(risky, fc.string({ unit: "grapheme", maxLength: 1 })) });
  const property = fc.property(texts, (text) => {
    expect(printable(text).replace(/[\t\n]/g, "")).not.toMatch(/[\p{Cc}\u2028\u202e\u2066\u061c\u200f]/u);
    expect(JSON.parse(printable(JSON.stringify(text)))).toBe(text);
  });
  await fc.assert(property, { seed: 1 });
  expect(printable("a\tb\nשלום 👩‍💻")).toBe("a\tb\nשלום 👩‍💻");
});
