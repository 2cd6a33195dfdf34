import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import * as fc from "fast-check";
import { parse } from "yaml";
import { Packer } from "../../src/workflow/packer.ts";
import { ROOT } from "../support/agentd.ts";
import { randomWorkflows } from "../support/random-workflows.ts";
import { World } from "../support/workflow-host.ts";

const gives = (structured, ms) => ({ type: "result", value: { text: JSON.stringify(structured), structured }, ms });
const TOOLS = {
  write: (args) => gives(args, args.ms),
  read: (args) => gives(args, args.ms),
  text: ({ text }) => ({ type: "result", value: { text } }),
  flaky: ({ fails }, call) => (call <= fails ? { type: "error", message: `failure ${call}` } : gives({ call })),
  lost: () => ({ type: "unknown", message: "the connection closed" }),
  read_lost: () => ({ type: "unknown", message: "the connection closed" }),
  down: () => ({ type: "unsent", message: "the server is down" }),
  forbidden: () => ({ type: "denied", message: "denied by policy" }),
  agent: ({ instruction, input }, tries) =>
    ({
      refuse: { status: "refused", detail: "no" },
      spend: { status: "exhausted_tokens", detail: "reached --max-tokens", endsRun: true },
      fail: { status: "failed", reason: "model", detail: "rejected" },
      slow: { status: "completed", ms: 5000 },
      garble: tries > 0 ? undefined : { status: "failed", reason: "output_schema", detail: "garbled" },
    })[instruction] ?? { status: "completed", result: input ?? instruction },
};

for (const [name, tool] of Object.entries(TOOLS)) TOOLS[`fx.${name}`] = tool;

const worldOf = (yaml, options) => new World(parse(yaml), { tools: TOOLS, ...options });
const keysOf = (world) => world.calls.map(({ key }) => key);

async function resultOf(yaml, options) {
  const { value, error } = await worldOf(yaml, options).finish();
  return error ? `${error.status} at ${error.path}: ${error.message}` : value;
}

test.each([
  ["steps: [{id: a, set: 2}, {set: '${{ a * 2 }}'}]", 4],
  ['steps: [{id: a, set: [1]}, {set: \'a is ${{ a }}, ${{ {"k": {"j": "}}"}}.k.j }}\'}]', "a is [1], }}"],
  ["{steps: [{id: a, set: \"${{ '${{ 1 }}' }}\"}], output: '${{ a }}!'}", "${{ 1 }}!"],
  ["{steps: [{id: a, if: 'false', set: 1}], output: ['${{ a }}']}", [null]],
  ["steps: [{switch: [{when: 'false', do: [{set: 1}]}]}]", null],
  ["steps: [{switch: [{when: 'false', do: [{set: 1}]}, {do: [{set: 2}]}]}]", 2],
  ["steps: [{parallel: {a: [{set: 1}], b: [{wait: 1h}, {set: 2}]}}]", { a: 1, b: 2 }],
  ["steps: [{loop: [{id: n, set: '${{ previous == null ? 1 : previous * 2 }}'}], until: n > 5, max: 9}]", 8],
  ["steps: [{id: l, loop: [{set: 1}], until: 'false', max: 3}]", "failed at l: until did not hold after 3 rounds"],
  ["steps: [{tool: text, with: {text: '{\"n\": 1}'}}]", '{"n": 1}'],
  ["steps: [{tool: text, with: {text: '{\"n\": 1}'}, schema: {type: object}}]", { n: 1 }],
  [
    "steps: [{tool: text, with: {text: no}, schema: {type: object}}]",
    expect.stringContaining("does not fit its schema"),
  ],
  ["steps: [{agent: go, input: {n: 1}, schema: {type: object}}]", { n: 1 }],
  ["steps: [{agent: garble, retry: 1}]", "garble"],
  ["steps: [{agent: refuse, retry: 3}]", "refused at agent#1: no"],
  ["steps: [{agent: slow, timeout: 1s}]", "failed at agent#1: the agent took longer than 1s"],
  ["steps: [{agent: spend, on_error: continue}, {set: 1}]", "exhausted_tokens at agent#1: reached --max-tokens"],
  ["steps: [{id: a, tool: forbidden, on_error: continue}, {set: '${{ errors.a.status }}'}]", "refused"],
  ["steps: [{approval: Go?}]", { by: "ann", answer: null }],
  ["steps: [{foreach: '[1]', tolerate: 1, do: [{stop: completed, output: early}]}, {set: late}]", "early"],
  ["steps: [{stop: refused, reason: 'not ${{ 1 }}'}]", "refused at stop#1: not 1"],
  ["steps: [{set: '${{ input.x }}'}]", "failed at set#1: field not found: x, in input.x"],
  [
    "steps: [{foreach: '[1, 2]', max: 1, do: [{set: 1}]}]",
    "failed at foreach#1: the list has 2 items; raise max from 1",
  ],
  ["steps: [{id: t, wait: 1h, timeout: 1m}]", "failed at t: the step took longer than 1m"],
  ["{steps: [{set: 1}], finally: [{stop: failed, reason: dirty}]}", "failed at finally/stop#1: dirty"],
  ["{steps: [{agent: refuse}], finally: [{stop: failed}]}", "refused at agent#1: no"],
])("%s", async (yaml, expected) => expect(await resultOf(yaml)).toEqual(expected));

test.each([
  ["the keys of a list", "{foreach: input, key: 'input.map(n, n)[item]', max: 9999, do: [{set: 1}]}", "operations"],
  [
    "a value that doubles",
    "{loop: [{set: ['${{ previous }}', '${{ previous }}']}], until: 'false', max: 99}",
    "64 MiB",
  ],
  ["one value many times over", "{foreach: input, max: 9999, do: [{set: ['${{ input }}', '${{ input }}']}]}", "64 MiB"],
])("what cannot be afforded fails its step: %s", async (_name, step, message) => {
  const input = Array.from({ length: 3000 }, (_, at) => at);
  expect(await resultOf(`steps: [${step}]`, { input })).toContain(message);
});

describe("a tool call", () => {
  test("that is answered with an error is retried under a new key", async () => {
    const world = worldOf("steps: [{id: a, tool: flaky, with: {fails: 2}, retry: 2}]");
    expect((await world.finish()).value).toEqual({ call: 3 });
    expect(keysOf(world)).toEqual(["a 1", "a 2", "a 3"]);
  });

  test("that failed the run is made again when the run is retried, and the earlier ones are not", async () => {
    const world = worldOf("steps: [{id: a, tool: write}, {id: b, tool: flaky, with: {fails: 1}}]");
    expect((await world.finish()).error.message).toBe("flaky: failure 1");
    world.journal.push({ type: "ended" });
    expect((await world.finish()).value).toEqual({ call: 2 });
    expect(keysOf(world)).toEqual(["a 1", "b 1", "b 2"]);
  });

  test.each(["tool: read_lost", "tool: lost, idempotent: true"])(
    "with %s is sent again under its key",
    async (step) => {
      const world = worldOf(`steps: [{id: a, ${step}}]`);
      expect((await world.finish()).error.reason).toBe("mcp");
      expect([keysOf(world), world.waits.size]).toEqual([["a 1", "a 1", "a 1"], 0]);
    },
  );

  test("with an unknown outcome is sent again only when an operator says that it did not happen", async () => {
    const replies = [{ happened: false }, { happened: true, result: 7 }];
    const answer = (_wait, { calls }) => ({ type: "answered", answer: replies[calls.length - 1] });
    const world = worldOf("steps: [{id: a, tool: lost, retry: 5}]", { answer });
    expect((await world.finish()).value).toBe(7);
    expect(keysOf(world)).toEqual(["a 1", "a 1"]);
  });

  test("that cannot be sent fails as its server's fault", async () =>
    expect((await worldOf("steps: [{tool: down}]").finish()).error.reason).toBe("mcp"));

  test("is made once for a key, and a repeat gets the first result", async () => {
    const world = worldOf("steps: [{foreach: '[1, 2, 3]', do: [{tool: write, with: {n: '${{ item }}'}, once: k}]}]");
    expect((await world.finish()).value.map(({ value }) => value.n)).toEqual([1, 1, 1]);
    expect(world.calls).toHaveLength(1);
  });
});

describe("a fan-out", () => {
  const over = (list, rest) => `steps: [{id: all, foreach: '${JSON.stringify(list)}', ${rest}}]`;

  test("keeps the list's order and its bound on concurrency", async () => {
    const world = worldOf(over([30, 20, 10, 5], "concurrency: 2, do: [{tool: write, with: {ms: '${{ item }}'}}]"));
    expect((await world.finish()).value.map(({ key, value }) => [key, value.ms]).join(" ")).toBe("0,30 1,20 2,10 3,5");
    expect(world.mostAtOnce).toBe(2);
  });

  test("fails on a repeated key before any item starts", async () => {
    const world = worldOf(over([1, "1"], "key: item, do: [{tool: write}]"));
    expect([(await world.finish()).error.message, world.calls]).toEqual(["two items have the key 1", []]);
  });

  test("gives keys with a path's own marks paths of their own", async () => {
    const world = worldOf(over(["a]/b", "a%5d;/b"], "key: item, do: [{tool: write}]"));
    await world.finish();
    expect(new Set(keysOf(world)).size).toBe(2);
  });

  test("frees the slot of an item that waits", async () => {
    const world = worldOf(over([1, 2, 3], "concurrency: 1, do: [{approval: Go?}, {tool: write}]"));
    expect((await world.attempt()).waitIds).toHaveLength(3);
    world.pending[2].answer = { type: "answered", answer: null };
    expect((await world.attempt()).waitIds).toHaveLength(2);
    expect(keysOf(world)).toEqual(["all[2]/tool#2 1"]);
  });

  test("wakes a branch while another is still at work", async () => {
    const world = worldOf("steps: [{parallel: {a: [{wait: 1s}, {tool: read}], b: [{tool: write, with: {ms: 9000}}]}}]");
    expect((await world.attempt()).type).toBe("value");
    expect(world.now).toBe(9000);
  });

  test("after a failure starts nothing, lets calls finish and withdraws the approvals", async () => {
    const steps = `[{if: item == 0, approval: Go?}, {id: slow, if: item == 1, tool: write, with: {ms: 50}},
      {tool: flaky, with: {fails: 1}}]`;
    const world = worldOf(over([0, 1, 2, 3], `concurrency: 2, do: ${steps}`));
    expect((await world.attempt()).error.path).toBe("all[2]/tool#3");
    expect(keysOf(world)).toEqual(["all[1]/slow 1", "all[2]/tool#3 1"]);
    expect(world.journal.some(({ type, path }) => type === "step_ended" && path === "all[1]/slow")).toBe(true);
    expect(world.pending).toEqual([]);
  });

  test("shows the failures that it tolerates, and fails on one more", async () => {
    const yaml = (list) => over(list, "tolerate: 1, do: [{tool: flaky, with: {fails: '${{ item }}'}}]");
    const error = { step: "all[0]/tool#1", status: "failed", message: "flaky: failure 1" };
    expect((await resultOf(yaml([1, 0])))[0]).toEqual({ key: 0, value: null, error });
    expect(await resultOf(yaml([1, 0, 1]))).toBe("failed at all[2]/tool#1: flaky: failure 1");
  });

  test("times out while it waits, and withdraws what it asked", async () => {
    const world = worldOf(over([1, 2], "timeout: 1h, do: [{approval: Go?}]"), { answer: () => undefined });
    expect((await world.finish()).error.message).toBe("the step took longer than 1h");
    expect([world.now, world.pending]).toEqual([3_600_000, []]);
  });

  test("stores a large value once", async () => {
    const big = { rows: [1, 2, 3].map((n) => ({ body: String(n).repeat(100_000) })) };
    const yaml =
      "steps: [{id: a, tool: big}, {foreach: a.rows, do: [{switch: [{do: [{set: '${{ item.body }}'}]}]}]}, {wait: 1s}]";
    const world = worldOf(yaml, { tools: { big: () => gives(big) } });
    await world.finish();
    expect(JSON.stringify(world.journal).length).toBeLessThan(310_000);
  });
});

describe("finally", () => {
  const yaml =
    "{steps: [{id: a, set: 1}, {approval: Go?}], finally: [{wait: 1s}, {tool: write, with: {was: '${{ [a, run.status] }}'}}]}";

  test("runs after a cancel, and the run stays cancelled", async () => {
    const world = worldOf(yaml);
    await world.attempt();
    world.ending = { status: "cancelled", message: "cancelled" };
    expect((await world.finish()).error.status).toBe("cancelled");
    expect(world.calls.map(({ args }) => args)).toEqual([{ was: [1, "cancelled"] }]);
  });

  test("does not run for a drain", async () => {
    const world = worldOf(yaml);
    world.draining = true;
    expect([await world.attempt(), world.journal]).toEqual([{ type: "interrupted" }, []]);
  });
});

test("packed values come back whole, whatever parts they share", () => {
  const large = fc.constantFrom("a".repeat(600), { k: "b".repeat(600) }, ["c".repeat(300), "d".repeat(300)]);
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      large,
      fc.jsonValue({ maxDepth: 1 }),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom("a", "0", "__proto__"), tie("value")),
    ),
  }));
  const roundTrip = (values) => {
    const [writer, reader] = [new Packer(), new Packer()];
    const read = values.map((each) => reader.unpack(JSON.parse(JSON.stringify(writer.pack(each)))));
    expect(JSON.stringify(read)).toBe(JSON.stringify(values));
  };
  fc.assert(fc.property(fc.array(value, { maxLength: 5 }), roundTrip), { seed: 1, numRuns: 300 });
});

describe("killed after any entry and resumed", () => {
  /** An operator who knows what the tools got. */
  function answer({ path, schema }, { calls }) {
    if (!schema) return { type: "answered", by: "ann", answer: "yes" };
    const call = calls.findLast(({ key, answer }) => key.startsWith(`${path} `) && answer.type === "result");
    return { type: "answered", answer: { happened: call !== undefined, result: call?.answer.value.structured } };
  }

  /** A call that has no effect may be sent again under its key. Which step is first to a `once` key depends on timing. */
  function effectsOf({ calls }) {
    const lines = calls.map(({ key, tool, args, answer }) => {
      const line = JSON.stringify([tool === "fx.write" && !args.ms ? "" : key, tool, args]);
      return { line, mayRepeat: tool === "fx.read" || tool === "repo.write_file" || answer?.type === "error" };
    });
    return lines
      .filter(({ line, mayRepeat }, at) => !mayRepeat || lines.findIndex((other) => other.line === line) === at)
      .map(({ line }) => line)
      .sort();
  }

  /** Gives how many kills that took. */
  async function expectSameAfterEachKill(makeWorld, maxEntries = Number.POSITIVE_INFINITY) {
    const unbroken = makeWorld();
    const expected = await unbroken.finish();
    fc.pre(unbroken.journal.length <= maxEntries);
    for (let killAt = 1; killAt <= unbroken.journal.length; killAt++) {
      const world = Object.assign(makeWorld(), { killAt });
      expect(await world.finish()).toEqual(expected);
      expect(effectsOf(world)).toEqual(effectsOf(unbroken));
    }
    return { kills: unbroken.journal.length, ...expected };
  }

  test("a random workflow makes the same calls, and ends the same way", async () => {
    let kills = 0;
    const property = fc.asyncProperty(randomWorkflows, async (document) => {
      kills += (await expectSameAfterEachKill(() => new World(document, { tools: TOOLS, answer }), 120)).kills;
    });
    await fc.assert(property, { seed: 14, numRuns: Number(process.env.AGENTD_TEST_WORKFLOWS ?? 30) });
    expect(kills).toBeGreaterThan(500);
  }, 600_000);

  test.each([
    ["publish", { published: ["a", "b"], unfinished: [], held_back: [] }],
    ["fix-ci", "changed"],
  ])("so does the example %s", async (example, output) => {
    const document = parse(await Bun.file(join(ROOT, "examples", example, "workflow.yaml")).text());
    const tools = {
      "site.list_directory": () => gives({ content: "[FILE] a\n[FILE] b" }),
      "site.read_text_file": () => gives({ content: "A draft" }),
      "site.move_file": TOOLS.write,
      "repo.write_file": TOOLS.write,
      agent: ({ schema }) => ({ status: "completed", result: schema ? '{"finished":true,"summary":"s"}' : "changed" }),
    };
    const build = ({ path }) => ({ type: "answered", answer: { passed: path.includes("[2]"), log: "failed" } });
    const options = {
      tools,
      input: { failure: "f" },
      answer: (wait, world) => (wait.signal ? build : answer)(wait, world),
    };
    expect((await expectSameAfterEachKill(() => new World(document, options))).value).toEqual(output);
  });
});
