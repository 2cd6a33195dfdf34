import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { Validator } from "@cfworker/json-schema";
import * as fc from "fast-check";
import { mostCalls } from "../../src/workflow/bounds.ts";
import { checkWorkflow } from "../../src/workflow/check.ts";
import { readWorkflow, workflowSchema } from "../../src/workflow/format.ts";
import { toMermaid } from "../../src/workflow/graph.ts";
import { loadWorkflow } from "../../src/workflow/load.ts";
import { tempDir } from "../support/cleanup.ts";
import { MISTAKES, TAGS } from "../support/workflow-mistakes.ts";

const OPTIONS = { allowTrifecta: false, tagsOf: (glob) => [TAGS[glob.split(".")[0]] ?? []].flat() };

function load(text, others = {}) {
  const dir = tempDir({ "w.yaml": text, ...others });
  const loaded = loadWorkflow(join(dir, "w.yaml"), OPTIONS);
  return Array.isArray(loaded) ? loaded.map((line) => line.replace(`${dir}/w.yaml:`, "")) : loaded;
}

const EVERY_KIND = `
input: { type: object, properties: { tag: { type: string } } }
steps:
  - { id: queue, tool: desk.search, with: { tag: "\${{ input.tag }}" }, retry: 3 }
  - id: handled
    foreach: queue.tickets
    as: ticket
    max: 10
    do:
      - id: claim
        agent: Say what this customer asks for.
        input: \${{ ticket.body }}
        limits: { max_steps: 2 }
        schema: { type: object, properties: { wants: { enum: [refund, other] }, cents: { type: integer } } }
      - switch:
          - when: claim.wants == "refund"
            do: [{ approval: "Refund \${{ claim.cents }}?" }, { tool: desk.close }, { tool: desk.close }]
          - do: [{ agent: "Explain why \${{ claim.wants }} is no refund.", model: small }, { tool: desk.close }]
  - parallel:
      pause: [{ wait: 1s }]
      poll: [{ loop: [{ id: ci, wait: { signal: ci }, timeout: 1h }], until: ci.ok, max: 3 }]
  - { if: size(handled) == 0, stop: completed }
finally: [{ set: 1 }]
`;

describe("a mistake is reported once, with its line, its column and the fix", () => {
  test.each(MISTAKES)("$fix", ({ text, place, fix }) => {
    for (const saved of [text, `\uFEFF${text.replaceAll("\n", "\r\n")}`]) {
      const problems = load(saved);
      expect(problems).toEqual([expect.stringContaining(fix)]);
      expect(problems[0]).toStartWith(`${place}: `);
    }
  });

  test("all of a file's are named at once, in order", () => {
    const problems = load("output: ${{ c }}\nsteps:\n  - {id: a, tol: x}\n  - {set: '${{ a + b }}', retry: 1}\n");
    expect(problems.map((line) => line.split(": ")[0])).toEqual(["1:13", "3:13", "4:20", "4:27"]);
  });
});

test("an instruction's file becomes part of the document, and a long id keeps its digits", () => {
  const text = "steps: [{agent: '@a.md'}, {agent: '@@ann'}, {set: 12345678901234567890}]";
  const { document, files } = load(text, { "a.md": "Run ${{ run.id }}" });
  expect(JSON.stringify(document.steps)).toBe(
    '[{"agent":"Run ${{ run.id }}"},{"agent":"@ann"},{"set":12345678901234567890}]',
  );
  expect(files.size).toBe(2);
});

describe("what flows into an agent step", () => {
  const verdict = "{type: object, properties: {spam: {type: boolean}, why: {type: string}}}";
  const start = `steps:\n- {id: page, tool: web.get}\n- {id: judged, agent: Judge, input: '\${{ page }}', schema: ${verdict}}\n`;
  const armed = (input) => `{agent: Act, tools: [files.read, mail.send], input: '\${{ ${input} }}'}`;

  test.each([
    [`- ${armed("judged.spam")}`, false],
    [`- ${armed("size(page)")}`, false],
    [`- ${armed("judged.why")}`, true],
    [`- {id: kept, set: {a: '\${{ page }}', b: 1}}\n- ${armed("kept.b")}`, false],
    [`- {id: kept, set: {a: '\${{ page }}', b: 1}}\n- ${armed("kept")}`, true],
    [`- {foreach: page.links, do: [${armed("item")}]}`, true],
    [`- {loop: [${armed("previous")}, {tool: web.get}], until: 'true', max: 2}`, true],
    [`- {id: got, tool: web.get, on_error: continue}\n- ${armed("errors.got")}`, true],
  ])("%s", (rest, isRefused) => {
    const loaded = load(start + rest);
    expect(Array.isArray(loaded) ? loaded : []).toEqual(isRefused ? [expect.stringContaining("a way out")] : []);
  });

  test("a tool step that sends both kinds of data out is named as unproven", () => {
    const rest =
      "- {id: file, tool: files.read}\n- {id: out, tool: mail.send, with: {to: '${{ page }}', body: '${{ file }}'}}";
    expect(load(start + rest).unproven.map(({ id }) => id)).toEqual(["out"]);
  });
});

test("the most calls count retries, items and the costliest arm", () => {
  const counts = mostCalls(load(EVERY_KIND).workflow, { model: "big", maxSteps: 50 });
  expect(Object.fromEntries(counts)).toEqual({
    "tool desk.search": 4,
    "model big": 20,
    "tool desk.close": 20,
    "model small": 500,
  });
});

test("the editors' schema takes every kind of step, and refuses unknown keys and missing bounds", () => {
  const validator = new Validator(workflowSchema(), "2020-12");
  expect(validator.validate(load(EVERY_KIND).document).errors).toEqual([]);
  for (const step of [{ tol: "a" }, { tool: "a", agent: "b" }, { loop: [{ set: 1 }], until: "true" }]) {
    expect(validator.validate({ steps: [{ foreach: "a", do: [step] }] }).valid).toBe(false);
  }
});

test.each(["direction TB", "\\n", "$$", "fa:fa-user"])("the graph breaks up %s, which Mermaid would act on", (set) => {
  const graph = toMermaid(load(JSON.stringify({ steps: [{ set }] })).workflow);
  const shown = graph.replace(/#(\d+);/g, (_all, code) => String.fromCodePoint(code));
  expect([shown.includes(set), shown.replaceAll("\u2060", "").includes(set)]).toEqual([false, true]);
});

test("the graph has a node for each step, and keeps text out of its syntax", () => {
  const text = `steps:\n- {id: a, approval: 'Say "hi" <b>'}\n- loop: [{wait: 1m}]\n  until: a.by == "x"\n  max: 2`;
  expect(toMermaid(load(text).workflow)).toBe(`flowchart TD
  n0(("start"))
  n1{{"a<br>approval Say #34;hi#34; #60;b#62;"}}
  n2[["loop, at most 2 times"]]
  subgraph g3["one round"]
  n4[/"wait 1m"/]
  end
  n6{"a.by == #34;x#34;"}
  n7(("done"))
  n0 --> n1
  n1 --> n2
  n2 --> n4
  n4 --> n6
  n6 -->|"no"| n2
  n6 -->|"yes"| n7
`);
});

test("any document is read and checked without a crash", () => {
  const keys =
    "steps finally id agent tool set switch when do foreach as parallel loop until max wait signal approval schema with constructor";
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 6 },
      fc.constantFrom(null, 1, true, "a", "${{ a.b }}", "${{", "previous", "1s"),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom(...keys.split(" ")), tie("value"), { maxKeys: 3 }),
    ),
  }));
  const reads = (steps) => {
    const problems = [];
    const workflow = readWorkflow({ steps }, problems);
    checkWorkflow(workflow, OPTIONS, problems);
    expect(problems.length > 0 || toMermaid(workflow).includes("done")).toBe(true);
  };
  fc.assert(fc.property(fc.array(value, { maxLength: 3 }), reads), { seed: 1, numRuns: 1000 });
});

test.each([
  ["```yaml\nsteps: [{wait: 1s}]\n```\n", "remove the ``` lines"],
  ["steps:\n  - id:\u00a0pause\n    wait: 1s\n", "no-break spaces"],
])("a pasted file that is no YAML is told why: %j", (text, hint) => {
  expect(load(text).join()).toContain(hint);
});
