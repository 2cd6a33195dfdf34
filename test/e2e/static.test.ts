import { describe, expect, test } from "bun:test";
import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readExecutable, SEGMENT } from "../../scripts/static-link/elf.ts";
import { AGENTD, run } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { mcpHttp } from "../support/mcp.ts";
import { mockModel } from "../support/model.ts";
import { certificates } from "../support/tls.ts";

const AS_PID_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"];
const namespacesPermitted = Bun.which("unshare") && Bun.spawnSync([...AS_PID_1, "true"]).success;
if (!namespacesPermitted) console.warn("Left out: the tests in an empty root. This user may not make namespaces.");

function httpsModel(host, script) {
  const { ca, server } = certificates([host]);
  const tls = { cert: server.cert, key: server.key };
  const model = mockModel(script, { tls });
  const args = ["--instruction", "Echo.", "--intelligence", `https://${host}:${model.port}/v1`, "--model", "mock"];
  return { ...model, ca, tls, args };
}

test("the binary asks for no loader and no library", () => {
  const needsLoader = (path) =>
    readExecutable(readFileSync(path)).segments.some(
      ({ type }) => type === SEGMENT.interpreter || type === SEGMENT.dynamic,
    );
  expect(needsLoader(AGENTD)).toBe(false);
  expect(needsLoader(process.execPath)).toBe(true);
});

describe.skipIf(!namespacesPermitted)("as PID 1 in a root with no libraries, /proc or /dev", () => {
  test.each([
    ["localhost", {}],
    ["model.test", { "etc/hosts": "127.0.0.1 model.test\n", "etc/nsswitch.conf": "hosts: mdns4 [NOTFOUND=return]\n" }],
  ])("it completes a job over HTTPS to %s", async (host, files) => {
    const model = httpsModel(host, [{ calls: [["fx_echo", { text: "from the root" }]] }, "Echoed."]);
    const mcp = mcpHttp({ serve: { tls: model.tls } });
    const root = tempDir({ ...files, "ca.pem": model.ca });
    copyFileSync(AGENTD, join(root, "agentd"));
    const before = readdirSync(root);

    const job = await run([...model.args, "--mcp", `fx=https://${host}:${mcp.port}/mcp`, "--tls-ca", "/ca.pem"], {
      wrapper: [...AS_PID_1, `--root=${root}`],
      binary: "/agentd",
      env: { HOME: undefined },
    });

    expect({ code: job.code, stdout: job.stdout }, job.stderr).toEqual({ code: 0, stdout: "Echoed.\n" });
    expect(job.named("proc.ready")).toMatchObject([{ pid: 1 }]);
    expect(model.requests.at(-1).results.join()).toContain("from the root");
    expect(readdirSync(root)).toEqual(before);
  });
});

describe("what steers Bun does not steer agentd", () => {
  test("BUN_* variables, a .env and a bunfig.toml change nothing", async () => {
    const model = mockModel(["Done."]);
    const cwd = tempDir({
      ".env": "AGENT_MAX_STEPS=nonsense\n",
      "bunfig.toml": 'preload = ["./preload.js"]\n',
      "preload.js": 'console.log("preloaded");',
    });
    const env = { BUN_BE_BUN: "1", BUN_OPTIONS: "--preload ./preload.js stray", BUN_CONFIG_VERBOSE_FETCH: "curl" };
    const job = await run(["--instruction", "Finish.", ...model.args], { cwd, env });
    expect({ code: job.code, stdout: job.stdout }, job.stderr).toEqual({ code: 0, stdout: "Done.\n" });
    expect(job.stderr).not.toContain("curl");
  });

  test("NODE_TLS_REJECT_UNAUTHORIZED=0 does not turn certificate checks off", async () => {
    const model = httpsModel("localhost", ["Done."]);
    const job = await run(model.args, { env: { NODE_TLS_REJECT_UNAUTHORIZED: "0" } });
    expect(job.code).toBe(4);
    expect(model.requests).toEqual([]);
  });
});
