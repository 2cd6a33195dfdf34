import { expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { version } from "../../package.json";
import { run, start } from "../support/agentd.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { configFile, JOB, MODEL } from "../support/config.ts";
import { mockModel } from "../support/model.ts";
import { certificates } from "../support/tls.ts";
import { until } from "../support/wait.ts";

/** A job whose model counts connections and whose server leaves a mark, in a directory that should stay empty. */
function tripwires() {
  const dir = tempDir();
  let connections = 0;
  const socket = { open: () => void connections++, data() {} };
  const listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket });
  defer(() => listener.stop(true));
  const url = `http://127.0.0.1:${listener.port}`;
  const servers = ["--mcp", `child=touch ${join(dir, "started")}`, "--mcp", `remote=${url}`];
  return {
    args: ["--instruction", "work", "--intelligence", url, "--model", "m", ...servers],
    options: { cwd: dir, env: { HOME: dir } },
    traces: () => ({ connections, files: readdirSync(dir) }),
  };
}

test("a bad config exits 2 with one line that names every problem, and touches nothing", async () => {
  const { args, options, traces } = tripwires();
  const bad = await run([...args, "--store", "a.db", "--max-step", "3", "--deadline", "soon"], options);
  expect([bad.code, bad.stdout, bad.events.length]).toEqual([2, "", 1]);
  expect(bad.named("config.invalid")[0].problems).toEqual([
    "--max-step: unknown flag; did you mean --max-steps?",
    expect.stringContaining('--deadline: "soon"'),
  ]);
  expect(traces()).toEqual({ connections: 0, files: [] });

  start(args, options);
  await until(() => traces().connections > 0 && traces().files.length > 0, "a good config to trip both wires");
});

test.each([
  [["--version"], `agentd ${version}\n`],
  [["--help"], /--instruction[\s\S]*124 {2}the deadline passed/],
  [["--validate-config"], "The configuration is valid.\n"],
  [["--print-config"], '"layer": "flag"'],
  [["--config-schema"], '"mcp_servers"'],
  [["--capabilities"], '"openai-responses"'],
  [["--validate-config", "--mode", "schedule", "--cron", "@yearly"], /Next firing: \d{4}-01-01T00:00:00Z/],
])("%j prints and touches nothing", async (probe, expected) => {
  const { args, options, traces } = tripwires();
  const { code, stdout, events } = await run([...args, "--store", "a.db", "--run-id", "a", ...probe], options);
  expect([code, events]).toEqual([0, []]);
  expect(stdout).toMatch(expected);
  expect(traces()).toEqual({ connections: 0, files: [] });
});

test("every kind of file is read by the binary", async () => {
  const { server, client } = certificates();
  const { args, dir } = configFile(
    `mode: loop
mcp_config: mcp.json
output_schema: schema.json
policy: mine
serve: https://localhost:0
serve_cert: ${server.certFile}
drain_timeout: 40s`,
    {
      "mcp.json": '{"mcpServers": {"a": {"command": "x"}}} // mine',
      "schema.json": '{"type": "array", "items": {"$ref": "#"}}',
      "overlays/policy/mine.yaml": "default: deny",
    },
  );
  const validate = ({ keyFile }) =>
    run([...JOB, ...args, "--serve-key", keyFile, "--validate-config"], {
      env: { AGENT_CONFIG_DIR: join(dir, "overlays") },
    });
  const good = await validate(server);
  expect([good.code, good.named("config.warn").length]).toEqual([0, 1]);
  expect((await validate(client)).stderr).toContain("is not the key of");
});

test("a job takes its settings from a file and its input from stdin, and logs no secret", async () => {
  const model = mockModel(["done"]);
  const { args, dir } = configFile(
    {
      instruction: "@task.md",
      intelligence: [{ endpoint: "${URL}", model: "mock", token_file: "key" }],
      output_file: "out",
    },
    { "task.md": "\uFEFFRésumé of ${HOME}", key: "a-made-up-value\n" },
  );
  const options = { env: { URL: model.url }, stdin: "piped data" };
  const job = await run([...args, "--input", "-", "--log-level", "debug", "--log-content"], options);
  expect(job.code).toBe(0);
  expect(existsSync(join(dir, "out"))).toBe(true);
  const [{ body, headers }] = model.requests;
  expect(headers.get("authorization")).toBe("Bearer a-made-up-value");
  expect(JSON.stringify(body)).toContain("Résumé of ${HOME}");
  expect(JSON.stringify(body)).toContain("piped data");
  expect(job.stderr).not.toContain("a-made-up-value");
});

test("the agents of one config share what a pipe gives", async () => {
  const { args } = configFile({ agents: { a: {}, b: {} } });
  const pipes = `--intelligence-token-file <(echo a-made-up-key) --instruction-file <(echo Work.)
    --mcp-config <(echo '{"mcpServers": {"fs": {"command": "true"}}}') --output-schema <(echo '{"type": "object"}')`;
  const wrapper = ["bash", "-c", `exec "$@" ${pipes.replace("\n", "")}`, "bash"];
  const { code, stdout } = await run(["serve", ...args, ...MODEL, "--store", "memory", "--print-config"], { wrapper });
  expect(code).toBe(0);
  expect(JSON.parse(stdout).agents.b.mcp).toMatchObject([{ value: { name: "fs" } }]);
});

test("stdin that is not UTF-8 is refused", async () => {
  const job = await run([...JOB, "--input", "-"], { stdin: Buffer.from("\uFEFFdata", "utf16le") });
  expect([job.code, job.events[0].problems]).toEqual([2, [expect.stringContaining("stdin is not UTF-8")]]);
});

test("--health-check finds its file in a config that is otherwise bad", async () => {
  const { args } = configFile({ health_file: "health", intelligence_token: "${UNSET}" });
  expect((await run(["--health-check", ...args])).code).toBe(1);
  expect((await run(["--health-check"])).code).toBe(2);
});

test("--version alone prints the same, and fails if it cannot", async () => {
  expect(await run(["--version"])).toMatchObject({ code: 0, stdout: `agentd ${version}\n`, events: [] });
  expect((await run(["--version"], { wrapper: ["sh", "-c", 'exec "$@" >/dev/full', "sh"] })).code).toBe(1);
});
