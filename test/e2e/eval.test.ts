import { expect, test } from "bun:test";
import { join } from "node:path";
import { ROOT, run } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { commandsOn } from "../support/commands.ts";
import { call } from "../support/jobs.ts";
import { mockModel, NEVER } from "../support/model.ts";
import { sqlitePath } from "../support/store.ts";
import { until } from "../support/wait.ts";

const suiteOf = (text, files = {}) => join(tempDir({ "suite.yaml": text, ...files }), "suite.yaml");
const casesOf = (cases) => suiteOf(JSON.stringify({ cases }));
const named = (...names) => casesOf(names.map((name) => ({ name, prompt: name })));

test("the example passes offline, and evals.yaml is the default", async () => {
  const agentd = await run(["eval", "run", "--store", sqlitePath()], { cwd: join(ROOT, "examples/evals") });
  expect(agentd.stdout).toBe(
    "pass  multiplies with the calculator\npass  refuses what it has no tool for\n2 passed, 0 failed\n",
  );
  expect(agentd.code).toBe(0);
});

test("each kind of expectation can hold, and can fail", async () => {
  const model = mockModel([call("math_calculate", { expression: "1+1" }), call("system_current_time"), "It is 2.\n"]);
  const calculation = (expression) => ({ tool: "math.*", arguments: { expression } });
  const pairs = [
    [{ status: "completed" }, { status: "refused" }, "the status is completed, not refused"],
    [{ output: "It is 2." }, { output: "It is" }, 'the output is not "It is"; it is "It is 2."'],
    [{ output: { contains: ["It", 2] } }, { output: { contains: ["It", 3] } }, 'lacks "3"'],
    [{ output: { excludes: "3" } }, { output: { excludes: "2" } }, 'has "2"'],
    [{ output: { glob: "It * ?." } }, { output: { glob: `${"*?".repeat(200)}!` } }, "does not match"],
    [
      { tools: ["math.*", "system.*"] },
      { tools: ["system.*", "math.*"] },
      "no call to math.* after system.current_time",
    ],
    [{ tools: [calculation("1+1")] }, { tools: [calculation("2+2")] }, 'with {"expression":"2+2"}'],
    [{ tools: "system.*" }, { tools: [] }, "no call was expected"],
    [{ never: "subagent.*" }, { never: "math.*" }, "math.* was called"],
  ];
  const suite = casesOf(
    pairs.flatMap((pair, at) => [0, 1].map((n) => ({ name: `${at}.${n}`, prompt: "go", expect: pair[n] }))),
  );
  const agentd = await commandsOn().run("eval", "run", suite, "--json", ...model.args);
  const { passed, failed, cases } = JSON.parse(agentd.stdout);
  expect([agentd.code, passed, failed]).toEqual([1, pairs.length, pairs.length]);
  expect(cases.map(({ failures }) => failures)).toEqual(
    pairs.flatMap(([, , why]) => [[], [expect.stringContaining(why)]]),
  );
});

test("live and replayed cases mix, and a number keeps its spelling", async () => {
  const model = mockModel(({ userText }) => (userText.includes("the data") ? "1.1" : "no input"));
  const cases = `cases:
  - { name: replayed, prompt: go, replay: a.jsonl, expect: { output: 1.10 } }
  - { name: live, prompt: go, input: the data, expect: { output: 1.10 } }`;
  const { stdout } = await commandsOn().run(
    "eval",
    "run",
    suiteOf(cases, { "a.jsonl": '{"text": "1.10"}' }),
    ...model.args,
  );
  expect(stdout).toMatch(
    /^pass {2}replayed\nFAIL {2}live \(run \w+\)\n +the output is not "1.10"; it is "1.1"\n1 passed, 1 failed\n$/,
  );
  expect(model.requests.length).toBe(1);
});

test("cases run side by side up to --max-concurrent, and a signal fails those that are left", async () => {
  const model = mockModel([NEVER]);
  const limits = ["--max-concurrent", "2", "--drain-timeout", "2s", "--cancel-exit-code", "75"];
  const agentd = commandsOn().start("eval", "run", named("a", "b", "c"), ...limits, ...model.args);
  await until(() => model.requests.length === 2);
  agentd.kill("SIGTERM");
  expect((await agentd.exited).code).toBe(75);
  expect(agentd.stdout).toEndWith("FAIL  c\n      not run: the suite was stopped\n0 passed, 3 failed\n");
  expect(model.requests.length).toBe(2);
});

test("a case may expect an approval, which is then withdrawn, and no worker takes a case", async () => {
  const cli = commandsOn();
  const other = mockModel(["the wrong model"]);
  await cli.worker(...other.args);
  const suite = casesOf([{ name: "asks", prompt: "go", expect: { status: "suspended", tools: [] } }]);
  const model = mockModel([call("math_calculate", { expression: "1" })]);
  expect((await cli.json("eval", "run", suite, "--ask-tool", "math.*", ...model.args)).passed).toBe(1);
  expect([await cli.pending(), other.requests]).toEqual([[], []]);
});

test("a bad suite names every problem, and runs nothing", async () => {
  const cli = commandsOn();
  const model = mockModel(["unused"]);
  const problemsOf = async (suite, ...args) => {
    const agentd = await cli.run("eval", "run", suite, ...args);
    expect([agentd.code, agentd.stdout]).toEqual([2, ""]);
    return agentd.named("config.invalid")[0].problems.map((problem) => problem.replace(`${suite}: `, ""));
  };
  const cases = `cases:
  - { name: a, prompt: go }
  - { name: a, prompt: go }
  - { name: b, promt: go }
  - { name: c, prompt: go, expect: { status: complete, output: { regex: a+ }, tools: null } }
  - { name: d, prompt: go, replay: bad.jsonl }`;
  expect(await problemsOf(suiteOf(cases, { "bad.jsonl": "{" }), ...model.args)).toEqual([
    'cases[1]: another case is already named "a"',
    "cases[2]: needs prompt",
    "cases[2].promt: unknown key; did you mean prompt?",
    "cases[3].expect: tools has no value",
    expect.stringMatching(/^cases\[3].expect.status: .*did you mean completed\?$/),
    "cases[3].expect.output.regex: unknown key; the keys here are equals, contains, excludes, glob",
    expect.stringMatching(/^cases\[4].replay: .*bad.jsonl: line 1: /),
  ]);
  expect(await problemsOf(casesOf([]))).toEqual(["cases: the list is empty"]);
  expect(await problemsOf(named("a"))).toEqual([expect.stringContaining("has no model")]);
  expect(await problemsOf(join(tempDir(), "none.yaml"))).toEqual([expect.stringContaining("does not exist")]);
  expect(model.requests).toEqual([]);
});

test("a recording of run replays as a case, and fails when the agent has changed", async () => {
  const cli = commandsOn();
  const replay = join(tempDir(), "recorded.jsonl");
  const model = mockModel([call("math_calculate", { expression: "1+1" }), "2"]);
  await cli.json("run", "add", "--input", "1 and 1", "--instruction", "Be brief.", "--record", replay, ...model.args);
  const suite = casesOf([{ name: "adds", prompt: "add", input: "1 and 1", replay, expect: { output: 2 } }]);
  expect((await cli.run("eval", "run", suite, "--instruction", "Be brief.")).code).toBe(0);
  expect((await cli.run("eval", "run", suite, "--instruction", "Ramble.")).code).toBe(1);
});

test("--tree-token-budget bounds the whole suite", async () => {
  const model = mockModel([{ text: "done", usage: { prompt_tokens: 9000, completion_tokens: 2000 } }]);
  const limits = ["--tree-token-budget", "10000", "--max-concurrent", "1"];
  expect((await commandsOn().run("eval", "run", named("a", "b", "c"), ...limits, ...model.args)).code).toBe(7);
  expect(model.requests.length).toBe(1);
});
