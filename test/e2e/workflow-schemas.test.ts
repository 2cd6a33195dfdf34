import { expect, test } from "bun:test";
import { join } from "node:path";
import { run } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { commandsOn } from "../support/commands.ts";
import { call, job } from "../support/jobs.ts";
import { mcpHttp } from "../support/mcp.ts";
import { withLimits } from "../support/overlay.ts";
import { listening } from "../support/served.ts";

// The binary's engine matches the usual examples in linear time. It cannot with back-references.
const schema = { type: "string", pattern: String.raw`^ok|^(a*)(a*)(a*)(a*)(a*)(a*)\1\2\3\4\5\6$` };
const HANGS = `${"a".repeat(600)}!`;
const TOO_LONG = "the check took too long";

const fileOf = (document) => join(tempDir({ "file.json": JSON.stringify(document) }), "file.json");
const impatient = () => withLimits({ ping_interval_ms: 50, ping_timeout_ms: 300 });
const echo = (tool, text) => ({ tool, with: { text: JSON.stringify(text) }, schema });

test("a pattern that never ends fails its own check, and the daemon goes on", async () => {
  const steps = [
    { if: "input == 'ok tool'", ...echo("fx.echo", HANGS) },
    { if: "input == 'ok signal'", wait: { signal: "s" }, timeout: "1m", schema },
    { if: "input == 'ok question'", approval: "Which?", schema },
    { set: `\${{ input == 'ok output' ? '${HANGS}' : input }}` },
  ];
  const args = ["--workflow", fileOf({ input: schema, steps }), "--output-schema", fileOf(schema), ...mcpHttp().args];
  const commands = commandsOn(undefined, impatient());
  const agentd = await listening(commands.start("--mode", "reactive", "--serve", "http://127.0.0.1:0", ...args));
  const post = async (path, json) => (await agentd.send(path, { json })).json();
  const submit = async (body) => (await agentd.send("/v1/runs?wait=20", { method: "POST", body })).json();

  const [signalled, asked, ...failed] = await Promise.all(
    ["ok signal", "ok question", HANGS, "ok tool", "ok output"].map(submit),
  );
  const [{ approval_id: id }] = await commands.pending();
  const [refusal] = await Promise.all([
    post(`/v1/approvals/${id}/approve`, { answer: HANGS }),
    post(`/v1/runs/${signalled.run_id}/signals/s`, HANGS),
  ]);
  for (const { status, detail } of [...failed, await commands.reaches(signalled.run_id, "failed")]) {
    expect([status, detail]).toEqual(["failed", expect.stringContaining(TOO_LONG)]);
  }
  expect([asked.status, refusal.error.message]).toEqual(["suspended", expect.stringContaining(TOO_LONG)]);
  expect((await submit("ok")).status).toBe("completed");
  expect((await submit("no")).detail).toContain("does not match pattern");
});

test("so does a reference that doubles the work at each level", async () => {
  const twice = { type: "array", items: { allOf: [{ $ref: "#" }, { $ref: "#" }] } };
  const args = ["--workflow", fileOf({ input: twice, steps: [{ set: 1 }] })];
  const { code, stderr } = await run([...args, "--input", "[".repeat(60) + "]".repeat(60)], { env: impatient() });
  expect([code, stderr]).toEqual([2, expect.stringContaining(TOO_LONG)]);
});

test("a deadline does not wait for a check", async () => {
  const args = ["--workflow", fileOf({ steps: [echo("fx.echo", HANGS)] }), ...mcpHttp().args, "--deadline", "500ms"];
  const { code } = await run(args, { env: withLimits({ ping_timeout_ms: 600_000 }) });
  expect(code).toBe(124);
});

test("a model may write patterns, and neither they nor a server's can hang the run", async () => {
  const inputSchema = { type: "object", properties: { text: schema } };
  const mcp = mcpHttp({ tools: { strict: { inputSchema, run: () => "sent" } } });
  const write = (...steps) => call("workflow_run", { workflow: { steps } });
  const script = [
    write(echo("fx_echo", HANGS)),
    write({ tool: "fx_strict", with: { text: HANGS } }, echo("fx_echo", "ok")),
    "done",
  ];
  const { requests } = await job(script, [...mcp.args, "--enable-workflows"], { env: impatient() });
  expect(requests.at(-1).results).toEqual([expect.stringContaining(TOO_LONG), "ok"]);
});
