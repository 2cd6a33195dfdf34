import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { tempDir } from "../support/cleanup.ts";
import { configFile, configOf, JOB, MODEL, printed, problemsOf } from "../support/config.ts";
import { certificates } from "../support/tls.ts";

const HOME = { HOME: "/home/nobody" };

describe("layers", () => {
  test("a flag beats AGENTD_, which beats AGENT_, which beats the file, key by key", async () => {
    const { args } = configFile({ max_steps: 1, max_tokens: 1, deadline: 1, limits: { max_depth: 1 } });
    const env = { AGENT_MAX_STEPS: "2", AGENT_MAX_TOKENS: "2", AGENTD_MAX_TOKENS: "3", AGENT_DEADLINE: "2" };
    const { agent } = await configOf([...JOB, ...args, "--max-steps", "4"], { ...env, AGENT_MAX_DEPTH: "" });
    expect(agent.limits).toMatchObject({ maxSteps: 4, maxTokens: 3, deadlineMs: 2000, maxDepth: 1 });
  });

  test("a stronger layer's twin replaces the other, and one layer may not hold both", async () => {
    const { args, dir } = configFile({ instruction_file: "task.md" }, { "task.md": "from the file" });
    expect((await configOf([...MODEL, ...args])).agent.instruction).toBe("from the file");
    expect((await configOf([...JOB, ...args])).agent.instruction).toBe("work");
    expect(await problemsOf([...JOB, "--instruction-file", join(dir, "task.md")])).toContain("keep one");
  });

  test("--no-json turns off what a variable turned on", async () => {
    expect((await configOf([...JOB, "--no-json"], { AGENT_JSON: "TRUE" })).json).toBe(false);
  });

  test("what the mode does not use is skipped, unless it is a flag", async () => {
    const { args } = configFile({ cron: "${UNSET}", serve: "nonsense" });
    const env = { AGENT_INTERVAL: "nonsense", AGENT_TOOLSDIRECTORY: "/opt", DATABASE_URL: "postgres://db.example" };
    expect(await configOf([...JOB, ...args], env)).toMatchObject({
      agent: { triggers: [] },
      store: undefined,
      warnings: [],
    });
    expect(await problemsOf([...JOB, "--interval", "5"])).toStartWith("--interval: cannot act in --mode once");
  });

  test("text is never expanded, and may start with a dash or an @", async () => {
    const text = "- ${HOME} {{secret:X}}";
    const { args } = configFile({ input: [text, "@@channel"] });
    const config = await configOf([...MODEL, ...args, "--instruction", text], HOME);
    expect([config.agent.instruction, ...config.agent.inputs.map((input) => input.text)]).toEqual([
      text,
      text,
      "@channel",
    ]);
  });

  test("a reference can give several globs", async () => {
    const { args } = configFile({ deny_tool: "${DENY}" });
    expect((await configOf([...JOB, ...args], { DENY: "a.*,b.*" })).agent.policy.deny).toEqual(["a.*", "b.*"]);
  });

  test("YAML keeps the spelling of versions, and the type of model parameters", async () => {
    const { args } = configFile(
      "mcp_servers: [{name: 007, command: x, args: [1.10], env: {V: 0x10}}]\nmodel_params: {name: {n: 0.50}}",
    );
    const { agent } = await configOf([...JOB, ...args]);
    expect(agent.servers[0]).toMatchObject({ name: "007", transport: { argv: ["x", "1.10"], env: { V: "0x10" } } });
    expect(agent.endpoints[0].spec.params).toEqual({ name: { n: 0.5 } });
  });

  test.each([
    ["a.yaml", "\uFEFF# café\r\n---\r\nlog_level: DEBUG\r\n"],
    ["a.YML", "x-shared: &level Debug\nlog_level: *level\nmcp_servers:\n---\n"],
    ["a.JSON", '\uFEFF{\r\n\t// why\r\n\t"$schema": "s.json", "log_level": "debug",\r\n}'],
    ["a.yaml", "# old Mac line ends\rlog_level: debug\r"],
    ["config", '/* why */ {"log_level": "debug"}'],
  ])("%s is read as people save it", async (name, content) => {
    const path = join(tempDir({ [name]: content }), name);
    expect((await configOf([...JOB, "--config", path])).telemetry.logLevel).toBe("debug");
  });
});

describe("commands", () => {
  test.each([
    [["run", "get", "r1"], { command: "run get", operand: "r1" }],
    [["run", ...MODEL, "--", "get"], { command: "run", operand: "get" }],
    [[...MODEL, "run", "get lunch"], { command: "run", operand: "get lunch" }],
    [["eval", "run"], { command: "eval run" }],
    [["approval", "approve", "a1"], { command: "approval approve", operand: "a1" }],
    [["session", "create"], { command: "session create" }],
    [["api", "--store", "postgres://db.example"], { command: "api" }],
    [["--list-tools", "--ask-tool", "*"], { command: "list-tools" }],
  ])("%j", async (argv, invocation) => {
    expect((await configOf(argv, HOME)).invocation).toMatchObject(invocation);
  });

  test("the store is --store, else DATABASE_URL, else a file in the state directory", async () => {
    const store = async (env, ...args) => (await configOf(["migrate", ...args], { ...HOME, ...env })).store;
    const database = { DATABASE_URL: "postgres://db.example/a" };
    expect((await store({})).path).toBe("/home/nobody/.local/state/agentd/agentd.db");
    expect((await store({ XDG_STATE_HOME: "/state" })).path).toBe("/state/agentd/agentd.db");
    expect((await store(database)).url).toBe(database.DATABASE_URL);
    expect((await store(database, ...configFile({ store: "~/a.db" }).args)).path).toBe("/home/nobody/a.db");
    expect(await problemsOf(["migrate"])).toContain("--store: is needed");
  });

  test("a command that runs no agent warns of the agent's flags", async () => {
    expect((await configOf(["run", "latency", "--model", "m"], HOME)).warnings[0]).toContain("--model: has no effect");
  });

  test("the API on PostgreSQL warns that a limit is the workers' to apply", async () => {
    const args = [
      "api",
      "--store",
      "postgres://db.example/a",
      "--instruction",
      "Triage.",
      "--deny-tool",
      "fs.*",
      "--max-steps",
      "3",
    ];
    expect((await configOf(args)).warnings).toEqual([expect.stringContaining("--max-steps: has no effect here")]);
  });

  const fleet = ["--store", "postgres://db.example/a"];
  test("a cap in a variable is warned of for a run that is only queued, and skipped by api", async () => {
    const warningsOf = async (...argv) => (await configOf([...argv, ...fleet], { AGENTD_MAX_COST: "1" })).warnings;
    expect(await warningsOf("run", "hi")).toEqual([expect.stringContaining("AGENTD_MAX_COST: has no effect here")]);
    expect(await warningsOf("api")).toEqual([]);
  });

  test.each([
    [["run", "get", "r", "--agent-name", "a"]],
    [["run", "events", "r", "--log-content"]],
    [["run", "hi", ...fleet, "--max-depth", "1"]],
    [["run", "hi", ...fleet, "--instruction", "Be brief."]],
    [["api", ...fleet, "--max-concurrent", "2"]],
    [["worker", "--role", "maintenance", "--deny-tool", "fs.*"]],
    [["worker", ...MODEL, "--json"]],
    [["worker", ...MODEL, "--budget-exit-code", "0"]],
    [[...JOB, "--wait-timeout", "5"]],
    [[...JOB, "--serve-public-url", "https://a.example"]],
  ])("%j warns of its last flag", async (argv) => {
    const flag = argv.findLast((word) => word.startsWith("--"));
    expect((await configOf(argv, HOME)).warnings).toEqual([expect.stringContaining(`${flag}: has no effect`)]);
  });

  test("api listens on loopback, and a served daemon needs no instruction", async () => {
    expect((await configOf(["api", ...MODEL], HOME)).serve.url).toBe("http://127.0.0.1:8080");
    expect((await configOf([...MODEL, "--mode", "reactive", "--serve", "http://localhost:0"])).use).toBe("reactive");
  });
});

describe("problems", () => {
  test("all are named at once, each with its origin", async () => {
    const { args, path } = configFile("max_step: 3\nmcp_servers:\n  - {name: a, comand: x, optional: maybe}");
    const problems = await problemsOf([...JOB, ...args, "--dedline", "5", "--log-level=wran"], {
      AGENT_MAX_DEPTH: "x",
    });
    expect(problems.split("\n").sort()).toEqual([
      "--dedline: unknown flag; did you mean --deadline?",
      '--log-level: "wran" is not one of debug, info, warn, error; did you mean warn?',
      `${path}: max_step: unknown key; did you mean max_steps?`,
      `${path}: mcp_servers[0].comand: unknown key; did you mean command?`,
      `${path}: mcp_servers[0].optional: "maybe" is not true or false`,
      'AGENT_MAX_DEPTH: "x" is not a whole number from 0 to 16',
    ]);
  });

  test("a file that cannot be parsed is not also said to lack what it may hold", async () => {
    const { args, path } = configFile("instruction: work\nlimits:\n\tmax_steps: 1");
    expect(await problemsOf(args)).toBe(`${path}: line 3: Tabs are not allowed as indentation`);
  });

  const tagged = ["--mcp", "a=x", "--mcp-tags", "a=untrusted_input,sensitive"];
  const served = (url) => ["--mode", "loop", "--serve", url];
  test.each([
    [["--model", "--json"], "--model: needs a value"],
    [["stray"], "neither a command nor a flag's value"],
    [["aproval", "list"], "did you mean approval?"],
    [["approval"], "expected one of approval list, approval approve, approval deny"],
    [["run"], "run: needs PROMPT"],
    [["run", "event", "r1"], "did you mean run events?"],
    [["run", "- a list item"], "goes after --"],
    [["chat", "--instruction", "-"], "stdin has another reader"],
    [["--instruction", "-", "--input", "-", "--validate-config"], "stdin has another reader"],
    [["--instruction", " "], "the instruction is empty"],
    [["--input", "@/dev/zero"], "larger than 32 MiB"],
    [["--input", "@/nowhere"], "cannot read /nowhere: it does not exist"],
    [["--allow-tool", ","], "names no glob"],
    [["--config", "https://a.example/a.yaml"], "never a URL"],
    [["--no-secrets"], "cannot act without --validate-config"],
    [["--print-config", "--capabilities"], "give one at a time"],
    [["--run-id", "a b"], "is not an id"],
    [["--mode", "loop", "--run-id", "a"], "--run-id: cannot act in --mode loop"],
    [["--mode", "schedule"], "needs --interval or --cron"],
    [["--mode", "schedule", "--interval", "0"], "must be above 0"],
    [["--mode", "schedule", "--interval", "1", "--cron", "@daily"], "keep one"],
    [["--mode", "schedule", "--cron", "0 0 30 2 *"], "never fires"],
    [["--mode", "reactive"], "needs --subscribe, --continue or --serve"],
    [["--mode", "reactive", "--subscribe", "x://a"], "no server to subscribe to"],
    [["--mode", "reactive", "--mcp", "files=x", "--subscribe", "file=x://a"], "did you mean files?"],
    [["--pod-grace", "25"], "must be below the grace of 25s"],
    [["--mode", "loop", "--record", "run.jsonl"], "--record: cannot act in --mode loop"],
    [["--input", "text", "--input-encoding", "latin1"], "cannot act without an --input from a file"],
    [["--mode", "reactive", "--serve", "http://localhost:1", "--debounce", "1s"], "cannot act without a subscription"],
    [["--mode", "reactive", "--serve", "http://localhost:1", "--max-runs", "1"], "cannot act without a trigger"],
    [["--mode", "loop", "--description", "Sorts"], "cannot act without --serve"],
    [["--cgroup-pids-max", "5"], "cannot act without --cgroup"],
    [["--mode", "loop", "--serve-bearer", "t"], "cannot act without --serve"],
    [served("http://0.0.0.0:1"), "off loopback needs token auth"],
    [served("https://localhost:1"), "needs --serve-cert and --serve-key"],
    [[...served("http://localhost:1"), "--auth-mode", "token"], "token needs --serve-bearer"],
    [[...served("http://localhost:1"), "--deployment-mode", "production"], "production refuses dev auth"],
    [["--enable-exec", "/bin/sh", "--deployment-mode", "production"], "production mode refuses it"],
    [["--enable-exec", "sh"], "not an absolute path"],
    [["--ask-tool", "*"], "need --store or a terminal"],
    [["--policy", "careful"], "need --store or a terminal"],
    [["--policy", "carefull"], "did you mean careful?"],
    [[...tagged, "--enable-exec", "/bin/sh"], "egress (exec.run)"],
    [[...tagged, "--a2a-peer", "p=https://p.example", "--mcp-tags", "p=egress"], "--allow-trifecta"],
    [["--mcp-tags", "a=egress"], "no server is named a"],
    [["--max-cost", "1"], "m has no known price"],
    [["--mcp", "a=http://mcp.example"], "add --allow-http mcp.example"],
    [["--mcp", "a=x", "--mcp", "a=y"], "used twice"],
    [["--mcp", "a=x | y"], "no shell runs the command"],
    [["--model-param", "stop=[oops"], "the value of stop is not JSON"],
    [["--output-file", "/nowhere/out"], "cannot write in /nowhere: it does not exist"],
    [["--report-file", "/"], "is a directory"],
    [["--intelligence", "replay:/nowhere"], "cannot read /nowhere"],
    [["--store", "mysql://db.example"], "expected a SQLite file's path or postgres://"],
    [["--tls-ca", `${import.meta.dir}/../../package.json`], "holds no PEM certificate"],
  ])("%j", async (args, problem) => {
    expect(await problemsOf([...JOB, ...args], HOME)).toContain(problem);
  });

  test("a terminal can give approvals, --input is no tag, and a long drain only warns", async () => {
    const terminal = { stdinIsTerminal: true, stderrIsTerminal: true };
    const args = ["--ask-tool", "*", "--mcp", "a=x", "--mcp-tags", "a=sensitive,egress", "--input", "x"];
    const config = await configOf([...JOB, ...args, "--drain-timeout", "30"], {}, terminal);
    expect(config.warnings).toEqual([expect.stringContaining("set --pod-grace")]);
    expect(config.telemetry.logFormat).toBe("text");
  });

  test("a key must be its certificate's", async () => {
    const { server, client } = certificates();
    const tls = ["--serve-cert", server.certFile, "--serve-key", client.keyFile];
    expect(await problemsOf([...JOB, ...served("https://localhost:1"), ...tls])).toContain("is not the key of");
  });

  test.each([
    ['{"type":"objekt"}', "type: "],
    ['{"type":"object","properties":{"a":{"required":true}}}', "properties.a.required: "],
    ['{"type":"array","items":{"$ref":"#/$defs/gone"}}', "$ref #/$defs/gone points at nothing"],
    ['{"type":"string","pattern":"("}', "not a valid regular expression"],
    ['{"type":"object","type":"array"}', 'line 1: the key "type" is repeated'],
    ["", "is empty"],
    ["[]", "expected a mapping"],
  ])("the output schema %s", async (schema, problem) => {
    const path = join(tempDir({ "s.json": schema }), "s.json");
    expect(await problemsOf([...JOB, "--output-schema", path])).toContain(problem);
  });

  test("an output schema may refer to itself, and name properties as keywords are named", async () => {
    const node = { type: ["object", "null"], properties: { type: true, $ref: {}, next: { $ref: "#/$defs/node" } } };
    const schema = { $ref: "#/$defs/node", $defs: { node } };
    const path = join(tempDir({ "s.json": JSON.stringify(schema) }), "s.json");
    expect((await configOf([...JOB, "--output-schema", path])).agent.outputSchema).toEqual(schema);
  });

  test.each([
    [Buffer.from("\uFEFFmodel: m", "utf16le"), "save it as UTF-8"],
    ["#".repeat(2 ** 20 + 1), "larger than 1 MiB"],
    ["max_steps: 1\nlimits: {max_steps: 2}", "says the same as"],
    ["mcpServers: {}", "a list for --mcp-config"],
    ["model: ${UNSET}", "model: the environment variable UNSET is not set"],
    ["\ncron: */5 * * * *", /line 2: .*needs "quotes"/],
    ["cron: @daily", 'needs "quotes"'],
    ["deny_tool: [*.delete]", 'needs "quotes"'],
    ["serve_bearer: {{secret:X}}", 'needs "quotes"'],
  ])("file %#", async (content, problem) => {
    const path = join(tempDir({ "a.yaml": content }), "a.yaml");
    const problems = await problemsOf(["--config", path], { INSTRUCTION: "work", INTELLIGENCE: "https://a.example" });
    expect(problems).toMatch(problem);
  });
});

describe("overlays", () => {
  const overlays = (files) => ({ ...HOME, AGENT_CONFIG_DIR: tempDir(files) });

  test("replace top-level keys and add profiles and models", async () => {
    const env = overlays({
      "..2030_01_01/junk": "",
      "policy/strict.yml": "default: Deny\nrules: [{decision: allow, tool: fs.read_*}]",
      "models/catalog.yaml": "m: {context_window: 9000, price: {input: 1, output: 2}}",
      "context/plan.yaml": "prefix_max_tools: 5",
    });
    expect(await configOf([...JOB, "--policy", "strict", "--max-cost", "1"], env)).toMatchObject({
      plan: { prefix_max_tools: 5, prefix_max_tokens: 22000 },
      agent: {
        policy: { profile: { default: "deny", rules: [{ tool: "fs.read_*" }] } },
        endpoints: [{ spec: { contextWindow: 9000 }, price: { input: 1 } }],
      },
    });
  });

  test.each([
    ["policy/hardline.yaml", "", "cannot be changed"],
    ["context/plans.yaml", "", "did you mean context/plan.yaml?"],
    ["policy/default.yaml", "default: ${DECISION}", "never changes a rule"],
    ["policy/default.yaml", "rules: [{decision: deny, tools: x}]", "rules.0.tools: unknown key; did you mean tool?"],
    ["policy/new.yaml", "rules: []", "default: is missing"],
    ["runtime/limits.yaml", "spawn_burst: -1", "spawn_burst: "],
  ])("%s with %j is refused", async (name, content, problem) => {
    expect(await problemsOf(JOB, overlays({ [name]: content }))).toContain(problem);
  });
});

describe("probes", () => {
  test("--print-config gives each value's layer", async () => {
    const { args, path } = configFile({ deadline: 90 });
    expect(JSON.parse(await printed([...JOB, ...args, "--print-config"], { AGENT_MAX_STEPS: "3" }))).toMatchObject({
      model: { value: "m", layer: "flag", source: "--model" },
      max_steps: { value: 3, layer: "environment", source: "AGENT_MAX_STEPS" },
      deadline: { value: "1m30s", layer: "file", source: `${path}: deadline` },
      max_depth: { value: 4, layer: "default" },
    });
  });

  test("--no-secrets resolves nothing and still finds mistakes", async () => {
    const content = {
      instruction: "work",
      intelligence: [{ endpoint: "${URL}", model: "${MODEL}", token_file: "/run/secrets/key" }],
      max_cost: "${COST}",
      pod_grace: "${GRACE}",
      policy: "${POLICY}",
      output_schema: "${SCHEMA}",
      store: "postgres://u:{{secret-file:/run/secrets/db}}@db.example",
      notify: [{ url: "{{secret:HOOK}}" }],
      mcp_servers: [{ name: "a", command: "x ${ARG}", env: { API_KEY: "{{secret:KEY}}" } }],
    };
    const lint = ["--validate-config", "--no-secrets"];
    expect(await printed([...configFile(content).args, ...lint])).toContain("is valid");
    expect(await problemsOf([...configFile(content).args, "--validate-config"])).toContain("URL is not set");
    expect(await problemsOf([...configFile({ ...content, max_steps: 0 }).args, ...lint])).toContain("max_steps");
  });

  test("--validate-config shows a cron's next firings", async () => {
    const text = await printed([...JOB, "--mode", "schedule", "--cron", "30 6 * * MON", "--validate-config"]);
    expect(text).toContain("Next firing: 2030-01-07T06:30:00Z\nNext firing: 2030-01-14T06:30:00Z");
  });

  test("a command's help shows its own options", async () => {
    const help = await printed(["run", "events", "--help"]);
    expect(help).toContain("--follow");
    expect(help).not.toContain("--cron");
  });
});

test("the top level's key goes to an agent's own endpoint only at the same origin", async () => {
  const agents = {
    near: { intelligence: "https://one.example/other/v1" },
    far: { intelligence: "https://two.example/v1" },
    own: { intelligence: "https://two.example/v1", intelligence_token: "{{secret:OWN}}" },
  };
  const { args } = configFile({ intelligence: "https://one.example/v1", model: "m", store: "runs.db", agents });
  const config = await configOf(["serve", ...args], { AGENT_INTELLIGENCE_TOKEN: "shared", OWN: "own" });
  const keys = config.agents.map(({ endpoints }) => endpoints[0].credentials.headers.authorization?.join(""));
  expect(keys).toEqual(["Bearer shared", undefined, "Bearer own"]);
});

test("an agent's own server gets no credential from the top level's of that name", async () => {
  const desk = { name: "desk", endpoint: "https://one.example/mcp", token: "${DESK}" };
  const agents = {
    same: { mcp_servers: [{ name: "desk", optional: true }] },
    other: { mcp_servers: [{ name: "desk", endpoint: "https://two.example/mcp" }] },
  };
  const { args } = configFile({ store: "runs.db", mcp_servers: [desk], agents });
  const config = await configOf(["serve", ...args, ...MODEL], { DESK: "shared" });
  const keys = config.agents.map(({ servers }) => servers[0].transport.credentials.headers.authorization?.join(""));
  expect(keys).toEqual(["Bearer shared", undefined]);
});

test.each([
  ["adds a token to its own list's", { mcp_config: "top.json", mcp_servers: [{ name: "desk", token: "${DESK}" }] }],
  ["writes out", { mcp_servers: [{ name: "desk", endpoint: "https://one.example/mcp", token: "${DESK}" }] }],
])("nor does one in an agent's own list, from a server that the top level %s", async (_how, top) => {
  const list = (url, headers) => JSON.stringify({ mcpServers: { desk: { url, headers } } });
  const { args } = configFile(
    { store: "runs.db", ...top, agents: { same: {}, other: { mcp_config: "own.json" } } },
    { "top.json": list("https://one.example/mcp"), "own.json": list("https://two.example/mcp", { "x-key": "own" }) },
  );
  const config = await configOf(["serve", ...args, ...MODEL], { DESK: "shared" });
  const reached = config.agents.map(({ servers: [{ transport }] }) => [
    transport.url,
    Object.keys(transport.credentials.headers),
  ]);
  expect(reached).toEqual([
    ["https://one.example/mcp", ["authorization"]],
    ["https://two.example/mcp", ["x-key"]],
  ]);
});

test("a server that the top level disables stays off in an agent's own list, unless the agent enables it", async () => {
  const own = { mcp_config: "own.json" };
  const { args } = configFile(
    {
      store: "runs.db",
      mcp_servers: [{ name: "desk", disabled: true, token: "${DESK}" }],
      agents: { off: own, enabled: { ...own, mcp_servers: [{ name: "desk", disabled: false }] } },
    },
    { "own.json": JSON.stringify({ mcpServers: { desk: { url: "https://two.example/mcp" } } }) },
  );
  const { agents } = await configOf(["serve", ...args, ...MODEL], { DESK: "shared" });
  expect(agents.map(({ servers }) => servers.map(({ transport }) => transport.credentials.headers))).toEqual([
    [],
    [{}],
  ]);
});

test("a command that reads no config refuses the options that it would ignore", async () => {
  expect(await problemsOf(["init", "--model", "m"])).toBe("--model: cannot act, as agentd init takes no options");
  expect(await problemsOf(["workflow", "graph", "w.yaml", "--json"])).toContain("--json: cannot act");
});

test("--debounce is the default of a listed subscription", async () => {
  const triggers = [{ subscribe: "x://a" }, { subscribe: "x://b", debounce: "1s" }];
  const { args } = configFile({ store: "runs.db", mcp_servers: [{ name: "x", command: "server" }], triggers });
  const { agent } = await configOf(["serve", ...JOB, ...args, "--debounce", "5s"]);
  expect(agent.triggers.map(({ debounceMs }) => debounceMs)).toEqual([5000, 1000]);
});

test("a workflow's steps are not offered workflow.run", async () => {
  const { args } = configFile({ workflow: "w.yaml", enable_workflows: true }, { "w.yaml": "steps: [{set: 1}]" });
  expect((await configOf(args)).agent.offersWorkflows).toBe(false);
});
