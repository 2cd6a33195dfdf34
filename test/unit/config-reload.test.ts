import { describe, expect, test } from "bun:test";
import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadPortable } from "../../src/config/portable.ts";
import { reloadConfig } from "../../src/config/reload.ts";
import { watchFiles } from "../../src/config/watch.ts";
import { systemClock } from "../../src/util/system-clock.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { configFile, configOf, inputs, JOB, MODEL } from "../support/config.ts";
import { until } from "../support/wait.ts";

const sameAs = (agent) => ({ ...agent, effective: expect.any(Function), portable: expect.any(Function) });

describe("reload", () => {
  async function reloadWith(before, after, changeMore = () => {}) {
    const base = { mode: "loop", instruction: "@task.md", input: "@data" };
    const { args, path, dir } = configFile({ ...base, ...before }, { "task.md": "old", data: "old", password: "old" });
    const argv = [...MODEL, ...args];
    const current = await configOf(argv);
    writeFileSync(path, JSON.stringify({ ...base, ...after }));
    changeMore(dir);
    return reloadConfig(current, inputs(argv));
  }

  test("applies the instruction, servers, limits and log level, and keeps the inputs", async () => {
    const after = { max_steps: 2, log_level: "debug", mcp: ["a=x"], drain_timeout: 25 };
    const { config } = await reloadWith({}, after, (dir) => {
      writeFileSync(join(dir, "task.md"), "new");
      rmSync(join(dir, "data"));
    });
    expect(config).toMatchObject({
      agents: [{ instruction: "new", limits: { maxSteps: 2 }, servers: [{ name: "a" }], inputs: [{ text: "old" }] }],
      telemetry: { logLevel: "debug" },
    });
  });

  test("names each key that needs a restart", async () => {
    expect(await reloadWith({ allow_http: "a" }, { store: "a.db", max_steps: 2, deny_tool: "a.*" })).toEqual({
      problems: ["store: a change needs a restart", "allow_http: a change needs a restart"],
    });
  });

  test("sees a change behind a reference", async () => {
    const same = { store: "postgres://u:{{secret-file:password}}@db.example" };
    const { problems } = await reloadWith(same, same, (dir) => writeFileSync(join(dir, "password"), "new"));
    expect(problems).toEqual(["store: a change needs a restart"]);
  });

  test.each([
    ["runtime/limits.yaml", "lease_ms"],
    ["serving/limits.yaml", "body_bytes"],
  ])("refuses a change to %s, which is read only at the start", async (file, key) => {
    const env = { AGENT_CONFIG_DIR: tempDir({ [file]: `${key}: 5000` }) };
    const argv = ["serve", ...MODEL, "--store", "memory"];
    const current = await configOf(argv, env);
    writeFileSync(join(env.AGENT_CONFIG_DIR, file), `${key}: 6000`);
    expect(await reloadConfig(current, inputs(argv, env))).toEqual({ problems: [`${file}: a change needs a restart`] });
  });

  test("uses the validator of start-up", async () => {
    expect((await reloadWith({}, { max_steps: 0 })).problems).toEqual([expect.stringContaining("max_steps")]);
  });

  test("keeps an instruction that came from stdin", async () => {
    const current = await configOf(JOB);
    const { config } = await reloadConfig(current, inputs([...MODEL, "--instruction", "-"]));
    expect(config.agents[0].instruction).toBe("work");
  });
});

describe("a stored run's settings", () => {
  const APPROVE = ["approval", "approve", "a1", "--store", "/later.db"];
  const restore = (config, env, argv = APPROVE) =>
    loadPortable(JSON.parse(JSON.stringify(config.agent.portable())), { command: "job" }, inputs(argv, env));

  test("give the same agent after the file is gone, whatever the later environment says", async () => {
    const { args, path } = configFile(
      { policy: "careful", mcp_servers: [{ name: "a", endpoint: "https://a.example", token_file: "key" }] },
      { key: "in-a-file" },
    );
    const env = { AGENT_INTELLIGENCE_TOKEN: "first-token", AGENT_MAX_STEPS: "3", OPENAI_API_KEY: "not-in-use" };
    const first = await configOf([...JOB, ...args, "--store", "/first.db"], env);
    rmSync(path);
    const later = { AGENT_INTELLIGENCE_TOKEN: "first-token", AGENT_MODEL: "other", AGENT_ALLOW_TOOL: "*" };
    const { config } = await restore(first, later);
    expect(config.agents).toEqual([sameAs(first.agent)]);
    expect(config.store.path).toBe("/later.db");
  });

  test("start commands in the run's own directory, under any command", async () => {
    const first = await configOf([...JOB, "--mcp", "a=x"]);
    const { config } = await restore(first, { HOME: "/h" }, ["approval", "deny", "a1", "--reason", "no"]);
    expect(config.agents[0].servers[0].transport.cwd).toBe(process.cwd());
  });

  test("say which secret to give again, and take it from any layer", async () => {
    const first = await configOf([...JOB, "--intelligence-token", "literal"]);
    expect((await restore(first, {})).problems).toEqual([
      expect.stringMatching(/^--intelligence-token: .*set it again/),
    ]);
    for (const later of [
      await restore(first, { AGENT_INTELLIGENCE_TOKEN: "literal" }),
      await restore(first, {}, [...APPROVE, "--intelligence-token", "literal"]),
    ]) {
      expect(later.config.agents).toEqual([sameAs(first.agent)]);
    }
  });

  test("are refused when they are not ours", async () => {
    expect((await loadPortable({ cwd: 1 }, { command: "job" }, inputs(APPROVE))).problems).toHaveLength(1);
  });
});

describe("the watch", () => {
  /** `settled` resolves once the watch has looked at the files again. */
  function watching(path) {
    const seen = { changes: 0, looks: 0 };
    const after = (ms, action) =>
      systemClock.after(ms, () => {
        action();
        seen.looks++;
      });
    defer(
      watchFiles({
        paths: [path],
        clock: { ...systemClock, after },
        onChange: () => seen.changes++,
        onProblem: expect.unreachable,
      }),
    );
    return async (change) => {
      const { looks, changes } = seen;
      change();
      await until(() => seen.looks > looks, "the watch to look");
      return seen.changes - changes;
    };
  }

  test("follows plain writes and an editor's rename, and compares content", async () => {
    const path = join(tempDir({ "a.yaml": "0" }), "a.yaml");
    const changesAfter = watching(path);
    const save = (text) => () => {
      writeFileSync(`${path}.tmp`, text);
      renameSync(`${path}.tmp`, path);
    };
    expect(await changesAfter(() => writeFileSync(path, "1"))).toBe(1);
    expect(await changesAfter(save("2"))).toBe(1);
    expect(await changesAfter(save("2"))).toBe(0);
    expect(await changesAfter(() => writeFileSync(path, "3"))).toBe(1);
  });

  test("follows a ConfigMap's swaps", async () => {
    const dir = tempDir({ "..v0/a.yaml": "0" });
    symlinkSync("..v0", join(dir, "..data"));
    symlinkSync("..data/a.yaml", join(dir, "a.yaml"));
    const changesAfter = watching(join(dir, "a.yaml"));
    for (const version of [1, 2, 3]) {
      const swap = () => {
        mkdirSync(join(dir, `..v${version}`));
        writeFileSync(join(dir, `..v${version}/a.yaml`), String(version));
        symlinkSync(`..v${version}`, join(dir, "..data_tmp"));
        renameSync(join(dir, "..data_tmp"), join(dir, "..data"));
        rmSync(join(dir, `..v${version - 1}`), { recursive: true });
      };
      expect(await changesAfter(swap)).toBe(1);
    }
  });

  test("follows a link into another directory, also when that is removed or replaced", async () => {
    const [here, there] = [tempDir(), tempDir({ "conf/a.yaml": "0", "next/a.yaml": "2", "last/a.yaml": "3" })];
    symlinkSync(join(there, "conf/a.yaml"), join(here, "a.yaml"));
    const changesAfter = watching(join(here, "a.yaml"));
    const move = (from, to) => renameSync(join(there, from), join(there, to));
    expect(await changesAfter(() => writeFileSync(join(there, "conf/a.yaml"), "1"))).toBe(1);
    expect(await changesAfter(() => rmSync(join(there, "conf"), { recursive: true }))).toBe(1);
    expect(await changesAfter(() => move("next", "conf"))).toBe(1);
    expect(await changesAfter(() => [move("conf", "old"), move("last", "conf")])).toBe(1);
    expect(await changesAfter(() => writeFileSync(join(there, "conf/a.yaml"), "4"))).toBe(1);
  });
});
