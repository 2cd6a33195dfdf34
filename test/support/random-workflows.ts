import * as fc from "fast-check";

// Each block starts with the step `v`, which its other steps hand to their calls.
function blockOf(depth) {
  const v = `v${depth}`;
  const args = fc.record({ v: fc.constant(`\${{ ${v} }}`), ms: fc.integer({ min: 1, max: 9 }) });
  const leaves = [
    fc.record({ tool: fc.constantFrom("fx.write", "fx.read"), with: args }),
    fc.record({ tool: fc.constant("fx.write"), with: fc.constant({}), once: fc.constantFrom("a", "b") }),
    fc.record({
      tool: fc.constant("fx.flaky"),
      with: fc.record({ fails: fc.nat(2) }),
      retry: fc.nat(2),
      on_error: fc.constant("continue"),
    }),
    fc.record({
      agent: fc.constantFrom("go", "garble", "fail"),
      input: args,
      tools: fc.constant(["fx.read"]),
      retry: fc.constant(1),
      on_error: fc.constant("continue"),
    }),
    fc.constantFrom({ wait: "20ms" }, { wait: { signal: "s" }, timeout: "1h" }, { approval: `Go \${{ ${v} }}?` }),
    fc.constantFrom({ if: "false", stop: "failed" }, { tool: "fx.forbidden", on_error: "continue" }),
  ];
  const inner = depth < 2 ? blockOf(depth + 1) : undefined;
  const failing = inner?.map((steps) => [...steps, { if: "item == 2", tool: "fx.forbidden" }]);
  const blocks = inner && [
    fc.record({
      foreach: fc.constant("[1, 2, 3]"),
      concurrency: fc.integer({ min: 1, max: 3 }),
      tolerate: fc.constant(1),
      do: failing,
    }),
    fc.record({ parallel: fc.record({ a: inner, b: inner }) }),
    fc.record({
      loop: inner,
      until: fc.constantFrom("true", "previous != null"),
      max: fc.constant(2),
      on_error: fc.constant("continue"),
    }),
    fc.record({ switch: fc.tuple(fc.record({ when: fc.boolean(), do: inner }), fc.record({ do: inner })) }),
  ];
  const first = { id: v, set: depth === 0 ? "start" : `\${{ [v${depth - 1}, ${depth}] }}` };
  return fc
    .array(fc.oneof(...leaves, ...(blocks || [])), { minLength: 1, maxLength: 3 })
    .map((steps) => [first, ...steps]);
}

const last = fc.constantFrom(
  { set: 1 },
  { stop: "completed" },
  { tool: "fx.flaky", with: { fails: 1 } },
  { agent: "spend", on_error: "continue" },
);

export const randomWorkflows = fc
  .record({
    steps: fc.tuple(blockOf(0), last),
    finally: fc.option(fc.constant([{ tool: "fx.write" }, { wait: "10ms" }]), { nil: undefined }),
  })
  .map(({ steps: [steps, end], ...rest }) => {
    const named = steps.map((step, at) => ({ id: `s${at}`, ...step }));
    const all = { tool: "fx.read", with: { all: `\${{ [${named.map(({ id }) => id)}] }}` } };
    return JSON.parse(JSON.stringify({ ...rest, steps: [...named, all, end] }));
  });
