import { expect, test } from "bun:test";
import { chmodSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { run } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { configFile, configOf, JOB, MODEL, printed, problemsOf } from "../support/config.ts";
import { failing, job } from "../support/jobs.ts";
import { serveLoopback } from "../support/loopback.ts";
import { withLimits } from "../support/overlay.ts";

/** Runs `script` in a shell, where "$@" is the binary and its arguments. */
const inShell = (script, options) => ({ ...options, wrapper: ["bash", "-c", script, "bash"] });

function fifo() {
  const path = join(tempDir(), "fifo");
  Bun.spawnSync(["mkfifo", path]);
  return path;
}

test.each(["--health-file", "--output-file", "--report-file", "--record"])(
  "%s refuses what is no regular file, before any work, and leaves it alone",
  async (flag) => {
    const path = fifo();
    const { code, stderr, requests } = await job(["Done."], [flag, path]);
    expect([code, requests.length, statSync(path).isFIFO()]).toEqual([2, 0, true]);
    expect(stderr).toContain("is a device or a pipe");
  },
);

test("a report may not replace the file that the log goes to", async () => {
  const cwd = tempDir();
  const { code } = await job(["Done."], ["--report-file", "log"], inShell('exec "$@" 2>log', { cwd }));
  expect(code).toBe(2);
  expect(readFileSync(join(cwd, "log"), "utf8")).toContain("is stderr");
});

test("a token and a config can come from pipes", async () => {
  const cwd = tempDir({ "notes.md": "the notes" });
  const script = `exec "$@" --intelligence-token-file <(echo piped-token) --config <(echo 'input: "@notes.md"')`;
  const { code, stderr, requests } = await job(["Done."], [], inShell(script, { cwd }));
  expect(code, stderr).toBe(0);
  expect(requests[0].headers.get("authorization")).toBe("Bearer piped-token");
  expect(requests[0].userText).toContain("the notes");
});

test("a pipe is refused where it would be read again", async () => {
  const path = fifo();
  expect(await problemsOf([...JOB, "--tls-ca", path])).toContain("is read at each use");
  expect(await problemsOf(["--instruction", "x", "--intelligence", `replay:${path}`])).toContain("is read at each use");
  const watching = inShell('exec "$@" --intelligence-token-file <(echo piped-token)');
  const { code, stderr } = await job(["Done."], ["--mode", "loop", "--max-runs", "1", "--watch-config"], watching);
  expect([code, stderr]).toEqual([2, expect.stringContaining("a reload cannot read again")]);
});

test.each([
  ['exec "$@" --input - < .', "cannot read stdin: it is a directory"],
  ['mkdir gone; cd gone; rmdir ../gone; exec "$@"', "the working directory has been removed"],
])("%s is a usage error", async (script, problem) => {
  const agentd = await job(["Done."], [], inShell(script, { cwd: tempDir() }));
  expect([agentd.code, agentd.named("config.invalid")[0]?.problems]).toEqual([2, [expect.stringContaining(problem)]]);
});

const HIDDEN = "hidden-0123456789-hidden";

test.each([
  `remote --header 'Authorization: Bearer ${HIDDEN}'`,
  `remote --header=X-Api-Key:${HIDDEN}`,
  `docker run -e GITHUB_PERSONAL_ACCESS_TOKEN=${HIDDEN} image`,
  `env SIGNING_KEY=${HIDDEN} server`,
  `GITHUB_PAT=${HIDDEN} server`,
  `AUTH_HEADER='Bearer ${HIDDEN}' server`,
  `sh -c 'API_KEY=${HIDDEN} server --db postgres://user:${HIDDEN}2@db.example/a'`,
  `server --key ${HIDDEN}`,
  `server --config '{"apiKey":"${HIDDEN}"}'`,
  `server 'Server=db;Password=${HIDDEN};'`,
  `https://mcp.example/?jwt=${HIDDEN}`,
])("a credential in the server %s is masked", async (target) => {
  const text = await printed([...JOB, "--mcp", `a=${target}`, "--print-config"]);
  expect(text).toContain("[redacted]");
  expect(text).not.toContain(HIDDEN);
});

test("what only sounds like a credential is left alone", async () => {
  const target = `a=server --sort-key customer_number --token $LATER_ON --credentials ${tempDir()}`;
  const args = [...JOB, "--mcp", target, "--model-param", "prompt_cache_key=nightly-digest", "--print-config"];
  expect(await printed(args)).not.toContain("[redacted]");
});

test("a cookie, a key among the model's parameters and a token given as its file are masked", async () => {
  const file = configFile({ mcp_servers: [{ name: "a", url: "https://mcp.example", headers: { Cookie: HIDDEN } }] });
  for (const args of [file.args, ["--model-param", `api_key=${HIDDEN}`]]) {
    expect(await printed([...JOB, ...args, "--print-config"])).not.toContain(HIDDEN);
  }
  expect(await problemsOf([...JOB, "--intelligence-token-file", HIDDEN])).toContain("[redacted]: it does not exist");
});

test("a server that prints its environment gives no proxy's password away", async () => {
  const env = { HTTPS_PROXY: `http://user:${HIDDEN}@proxy.invalid` };
  const { stderr } = await job(["Done."], ["--mcp", "a=sh -c 'echo $HTTPS_PROXY >&2'"], { env });
  expect(stderr).toContain("user:[redacted]@proxy.invalid");
  expect(stderr).not.toContain(HIDDEN);
});

test.each([
  `host=db user=me password=${HIDDEN}`,
  `postgres:/me:${HIDDEN}@db/a`,
  `postgres://me:12/${HIDDEN}@db/a`,
  "file:./dev.db",
])("the store %s is refused, and not quoted", async (DATABASE_URL) => {
  const { code, stderr } = await run(["migrate", "--validate-config"], { env: { DATABASE_URL } });
  expect([code, stderr]).toEqual([2, expect.stringContaining("DATABASE_URL: ")]);
  expect(stderr).not.toContain(HIDDEN);
});

test("a server's address without its scheme is not taken for a command", async () => {
  expect(await problemsOf([...JOB, "--mcp", "fs=localhost:3000/mcp"])).toContain("starts with http:// or https://");
});

test("a token file that Notepad saved works", async () => {
  const cwd = tempDir({ token: "\ufeffsaved-token\r\n" });
  const { requests } = await job(["Done."], ["--intelligence-token-file", "token"], { cwd });
  expect(requests[0].headers.get("authorization")).toBe("Bearer saved-token");
});

test("a value that another option replaces is not read", async () => {
  const env = { DATABASE_URL: "mysql://db.example/app", AGENT_INTELLIGENCE_TOKEN_FILE: "/nowhere" };
  const config = await configOf(["run", "hi", ...MODEL, "--store", "/a.db", "--intelligence-token", "t"], env);
  expect(config.store).toEqual({ type: "sqlite", path: "/a.db" });
});

test("a cluster's gRPC collector only turns traces off", async () => {
  const { telemetry, warnings } = await configOf(JOB, { OTEL_EXPORTER_OTLP_ENDPOINT: "collector:4317" });
  expect([telemetry.otlp, warnings]).toEqual([undefined, [expect.stringContaining("traces are off")]]);
});

test("a SOCKS proxy is a config error where it would be used", async () => {
  const env = { ALL_PROXY: "socks5://proxy.example:1080" };
  expect(await problemsOf(JOB, env)).toContain("ALL_PROXY must be an http:// or https:// URL; unset it");
  expect((await configOf(JOB, { ...env, NO_PROXY: "models.example" })).warnings).toEqual([]);
});

test("flags that a service would ignore are refused or warned of", async () => {
  expect(await problemsOf([...JOB, "--mode", "loop", "--cancel-exit-code", "0"])).toContain("cannot act");
  const api = ["api", ...MODEL, "--store", "postgres://db.example/a"];
  expect(await problemsOf([...api, "--traceparent", `00-${"a".repeat(32)}-${"b".repeat(16)}-01`])).toContain(
    "cannot act",
  );
  expect((await configOf(api)).warnings.join()).toContain("give it to the workers");
});

test.each([
  ["--max-cost", "1"],
  ["--max-tokens", "1000"],
  ["--tree-token-budget", "1000"],
  ["--max-calls", "mail.send=1"],
  ["--daily-cost", "1"],
  ["--monthly-cost", "1"],
])("%s is refused for a run that is only queued, since no worker would keep to it", async (flag, value) => {
  const { code, stderr } = await run(["run", "hi", "--store", "postgres://127.0.0.1:1/a", flag, value]);
  expect(stderr).toContain(`${flag}: cannot act here; give it to the workers`);
  expect(code).toBe(2);
});

test("help takes a command as its topic", async () => {
  expect(await printed(["help", "run", "get"])).toBe(await printed(["run", "get", "--help"]));
});

test.each([
  ["no-such-server", "it is not in PATH"],
  ["./missing.sh", "it does not exist"],
  ["./plain.sh", "it is not an executable file"],
  ["./crlf.sh", "check its #! line"],
  ["echo usage: server DIR", "usage: server DIR"],
])("the server command %s is explained", async (command, why) => {
  const cwd = tempDir({ "plain.sh": "#!/bin/sh\n", "crlf.sh": "#!/bin/sh\r\n" });
  chmodSync(join(cwd, "crlf.sh"), 0o755);
  const agentd = await job(["Done."], ["--mcp", `fs=${command}`], { cwd });
  expect([agentd.code, agentd.named("mcp.failed")[0].detail]).toEqual([6, expect.stringContaining(why)]);
});

test.each([
  [401, "token, headers or oauth"],
  [404, "often /mcp"],
  [200, "often /mcp"],
])("a web server that answers %d in place of an MCP server is explained", async (status, fix) => {
  const page = () => new Response("<p>Hello", { status, headers: { "content-type": "text/html" } });
  const server = serveLoopback(page);
  const agentd = await job(["Done."], ["--mcp", `fs=${server.url}`]);
  expect([agentd.code, agentd.named("mcp.failed")[0].detail]).toEqual([6, expect.stringContaining(fix)]);
});

test("no output may overwrite the store, the config or another output", async () => {
  const { dir, path, args } = configFile({ max_steps: 3 });
  const file = join(dir, "file");
  for (const [flags, rival] of [
    [["--store", file, "--output-file", file], "the store"],
    [["--output-file", file, "--report-file", file], "--output-file"],
    [[...args, "--health-file", path], "the configuration"],
  ]) {
    expect(await problemsOf([...JOB, ...flags])).toContain(`which ${rival} uses`);
  }
  const overInstruction = [...JOB.with(1, `@${path}`), "--output-file", path];
  expect(await problemsOf(overInstruction)).toContain("which the configuration uses");
});

test("servers by name, and a key that is near no other, are explained", async () => {
  const file = configFile({
    mcp_servers: { fs: { command: "x" } },
    intelligence: { endpoint: "https://a.example", api_key: "k" },
  });
  const problems = await problemsOf(["--instruction", "x", "--model", "m", ...file.args]);
  expect(problems).toContain("mcp_servers: expected a list whose entries each have name");
  expect(problems).toMatch(/api_key: unknown key; the keys here are .*token_file/);
});

test.each([
  ["no key was sent", () => failing(401), []],
  ["ends in /v1", () => failing(404), []],
  ["ends in /v1", () => new Response("<p>Hello", { headers: { "content-type": "text/html" } }), []],
  ["correct --context-window", () => "Done.", ["--context-window", "2000", "--input", "word ".repeat(9000)]],
])("a failed model call names its fix: %s", async (fix, answer, args) => {
  const agentd = await job(answer, args, { env: withLimits({ model_retries: 0 }) });
  expect(agentd.named("run.completed")[0].detail).toContain(fix);
});

test("a key that was refused is not said to be missing", async () => {
  const agentd = await job(() => failing(401), ["--intelligence-token", "wrong"]);
  expect(agentd.named("run.completed")[0].detail).toEndWith("HTTP 401: it went wrong");
});
