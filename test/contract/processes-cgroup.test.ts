import { expect, test } from "bun:test";
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { newCgroup, subgroupsOf, V2, writableCgroup } from "../support/cgroups.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { descendantsOf } from "../support/process-table.ts";
import { LITTER, litteredTree, startHost } from "../support/tree-host.ts";

const MEMORY_LIMIT = 128 * 2 ** 20;
// It holds all of its input, which ends, so a limit that failed to apply would not harm the machine.
const HOG = ["sh", "-c", `head -c ${2 * MEMORY_LIMIT} /dev/zero | tail >/dev/null`];

const V1_MEMORY = writableCgroup("memory", ["/sys/fs/cgroup/memory"], "memory.oom_control");
const HAS_V2_MEMORY = Boolean(V2) && readFileSync(join(V2, "cgroup.subtree_control"), "utf8").includes("memory");

test("a path that is no cgroup is a warning that names each limit, and programs still run", async () => {
  const path = tempDir();
  const host = await startHost({ cgroup: { path, pidsMax: 50 } });
  expect(host.named("cgroup.unavailable")).toMatchObject([
    { level: "warn", detail: expect.stringMatching(/--cgroup-pids-max will have no effect: .* not a cgroup v2/) },
  ]);
  expect((await (await host.program(["true"])).exited()).code).toBe(0);
  expect(readdirSync(path)).toEqual([]);
});

test.if(Boolean(V2))("children go in a cgroup, keepers stay out, and it is removed at the end", async () => {
  const { dir, wrapper } = newCgroup(V2);
  const host = await startHost({ wrapper, cgroup: { path: "auto" } });
  const [{ path }] = host.named("cgroup.created");
  const members = (group) => readFileSync(join(group, "cgroup.procs"), "utf8").trim().split("\n").map(Number);
  const agent = await host.agent();
  const program = await host.program([LITTER, "cat"]);
  await litteredTree(host.pid);
  expect(members(path)).toEqual([agent.pid]);
  expect(members(subgroupsOf(path)[0])).toContain(descendantsOf(program.pid)[0].pid);
  expect(members(dir)).toContain(program.pid);
  await host.stopAll(1000);
  expect(subgroupsOf(dir)).toEqual([]);
});

test.if(Boolean(V2))("cgroup.kill ends a program's process that is no descendant", async () => {
  const host = await startHost({ cgroup: { path: newCgroup(V2).dir } });
  const program = await host.program(["cat"]);
  const outsider = Bun.spawn(["sleep", "600"], { cgroup: subgroupsOf(host.named("cgroup.created")[0].path)[0] });
  defer(() => outsider.kill("SIGKILL"));
  await program.stop(2000);
  await outsider.exited;
  expect(outsider.signalCode).toBe("SIGKILL");
});

test.if(Boolean(V2) && !HAS_V2_MEMORY)("a limit whose controller is not delegated is a warning", async () => {
  const host = await startHost({ cgroup: { path: newCgroup(V2).dir, memoryMaxBytes: MEMORY_LIMIT } });
  expect(host.named("cgroup.unavailable")[0].detail).toMatch(/^--cgroup-memory-max .* controller is not delegated/);
  expect(host.named("cgroup.created")).toHaveLength(1);
});

test.if(Boolean(V2))("a cgroup that a shell shares gets no limit, with a warning, and programs still run", async () => {
  const { dir } = newCgroup(V2);
  const shell = Bun.spawn(["sleep", "600"], { cgroup: dir });
  defer(() => shell.kill("SIGKILL"));
  const host = await startHost({ cgroup: { path: dir, pidsMax: 50 } });
  expect(host.named("cgroup.unavailable")[0].detail).toMatch(/^--cgroup-pids-max .* other processes share/);
  expect((await (await host.program(["true"])).exited()).code).toBe(0);
});

test.if(Boolean(V2))("a threaded subtree is a warning, and programs still run", async () => {
  const { dir } = newCgroup(V2);
  writeFileSync(join(mkdtempSync(join(dir, "threads-")), "cgroup.type"), "threaded");
  const host = await startHost({ cgroup: { path: dir } });
  expect(host.named("cgroup.unavailable")[0].detail).toContain("threaded subtree");
  expect((await (await host.program(["true"])).exited()).code).toBe(0);
});

test.if(HAS_V2_MEMORY)("a program over --cgroup-memory-max is reported as out of memory", async () => {
  const { wrapper } = newCgroup(V2);
  const host = await startHost({ wrapper, cgroup: { path: "auto", memoryMaxBytes: MEMORY_LIMIT } });
  expect(host.named("cgroup.unavailable")).toEqual([]);
  expect((await (await host.program(HOG)).exited()).description).toBe("was killed for running out of memory");
});

test.if(Boolean(V1_MEMORY))("a kill under a container's own limit is told from any other KILL", async () => {
  const { dir, wrapper } = newCgroup(V1_MEMORY);
  writeFileSync(join(dir, "memory.limit_in_bytes"), String(MEMORY_LIMIT));
  writeFileSync(join(dir, "memory.swappiness"), "0");
  const host = await startHost({ wrapper });
  expect((await (await host.program(HOG)).exited()).description).toBe("was killed for running out of memory");
  expect((await (await host.program(["sh", "-c", "kill -9 $$"])).exited()).description).toBe("was killed by SIGKILL");
});
