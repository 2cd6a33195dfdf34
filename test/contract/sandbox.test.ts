// The binary's keeper, given orders directly. An order says what the kernel offers, so older kernels can be played.
import { describe, expect, test } from "bun:test";
import { closeSync, existsSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { machineNamed } from "../../scripts/static-link/machines.ts";
import { readKeeperFile, writeKeeperFile } from "../../src/process/keeper-file.ts";
import { KEEPER_ROLE, PROBE_ROLE } from "../../src/process/roles.ts";
import { AGENTD } from "../support/agentd.ts";
import { newCgroup, V2 } from "../support/cgroups.ts";
import { defer } from "../support/cleanup.ts";
import { AS_NON_ROOT, descendantsOf, isRunning, refusing } from "../support/process-table.ts";
import { HARMLESS, scene, stage } from "../support/sandbox.ts";
import { until } from "../support/wait.ts";

const HOST = JSON.parse(Bun.spawnSync([AGENTD, PROBE_ROLE]).stdout.toString());
const BUILD_ID = readFileSync(join(AGENTD, "..", machineNamed(process.arch).name, "build-id"), "utf8").trim();
const ENOSYS = 38;
const canPlay = ({ landlock, namespaces }) => HOST.landlock >= landlock && (HOST.namespaces || !namespaces);

function keep(dir, argv, { kernel, sandbox, offLimits, cgroup, tmp = join(dir, "tmp"), wrapper = AS_NON_ROOT } = {}) {
  const fd = openSync(join(dir, "order"), "w+");
  const limits = { write: [join(dir, "work")], read: [], network: "none", env: {}, processes: 512, ...sandbox };
  const env = { PATH: "/usr/bin:/bin", TMPDIR: tmp };
  writeKeeperFile(fd, {
    type: "order",
    buildId: BUILD_ID,
    command: { argv, env, cwd: join(dir, "work"), sandbox: kernel && limits },
    cgroup,
    confinement: kernel && { kernel: { ...HOST, ...kernel }, offLimits: { files: [], ports: [], ...offLimits } },
  });
  const keeper = Bun.spawn([...wrapper, join(dir, "bin/agentd"), KEEPER_ROLE, String(process.pid)], {
    cwd: dir,
    stdio: ["ignore", "pipe", "pipe", fd],
  });
  defer(async () => {
    keeper.kill("SIGUSR2");
    await ended;
    closeSync(fd);
  });
  const ended = Promise.all([keeper.stdout.text(), keeper.stderr.text(), keeper.exited]).then(([stdout, stderr]) => ({
    ...readKeeperFile(fd),
    output: stdout + stderr,
  }));
  return { keeper, ended };
}

async function attempt(options) {
  const set = await scene({ "readable/runs.db": "", "readable/runs.db-wal": "" });
  const { ended } = keep(set.dir, set.argv, {
    ...options,
    sandbox: { read: [set.bin, set.readable], ...options.sandbox },
    offLimits: { files: [set.secret, set.store], ports: options.closesPort ? [set.tcp] : [] },
  });
  await set.begin(process.pid);
  return set.verdict((await ended).output);
}

test("with no sandbox every attempt works, but for tracing the keeper, which is not dumpable", async () => {
  expect((await attempt({})).failed).toEqual(["trace its keeper"]);
});

// Landlock has no say in a file's mode. A read-only mount has.
const harmless = ({ namespaces }) => (namespaces ? HARMLESS : ["change a mode outside", ...HARMLESS]);

for (const kernel of [1, 2, 4, 6, 9].flatMap((landlock) =>
  [true, false].map((namespaces) => ({ landlock, namespaces })),
)) {
  test.if(canPlay(kernel))(`only what is granted works, with ${JSON.stringify(kernel)}`, async () => {
    expect((await attempt({ kernel })).worked).toEqual(harmless(kernel));
  });
}

test.if(HOST.namespaces)("only what is granted works, with a memory limit too", async () => {
  const { worked } = await attempt({ kernel: HOST, sandbox: { memoryBytes: 2 ** 36 } });
  expect(worked).toEqual(HARMLESS);
});

const MODES = [
  { landlock: HOST.landlock, namespaces: true },
  { landlock: HOST.landlock, namespaces: false },
  { landlock: 4, namespaces: false },
];

describe.each(MODES.filter(canPlay))("with %j", (kernel) => {
  const shell = (script, sandbox, dir = stage()) => ({ dir, ...keep(dir, ["sh", "-c", script], { kernel, sandbox }) });

  test("network: all reaches TCP and UDP, but no closed port and no Unix socket", async () => {
    const gained = async (closesPort) =>
      (await attempt({ kernel, sandbox: { network: "all" }, closesPort })).worked.filter(
        (name) => !harmless(kernel).includes(name),
      );
    expect(await gained(false)).toEqual(["connect by TCP", "send by UDP"]);
    expect(await gained(true)).toEqual(["send by UDP"]);
  });

  test("a program's exit code or signal is the keeper's report", async () => {
    expect(await shell("exit 3").ended).toMatchObject({ code: 3, signal: null });
    expect(await shell("kill -SEGV $$").ended).toMatchObject({ code: null, signal: "SIGSEGV" });
    expect(await shell("timeout 0.01 sleep 600").ended).toMatchObject({ code: 124 });
  });

  test("a program starts with three descriptors, default signals and no capability", async () => {
    const script = `exec grep -E '^(SigBlk|SigIgn|CapEff|CapPrm)' /proc/self/status`;
    for (const sandbox of [{}, { memoryBytes: 2 ** 30 }]) {
      const { output } = await keep(stage(), ["sh", "-c", script], { kernel, sandbox, wrapper: ["env"] }).ended;
      expect(output.match(/\t0+$/gm)).toHaveLength(4);
      expect((await shell("exec ls /proc/self/fd", sandbox).ended).output).toBe("0\n1\n2\n3\n");
    }
  });

  test("TERM reaches the program, and its daemons and its temporary directory end with it", async () => {
    const script = `mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; setsid sleep 600 & trap 'exit 7' TERM; : >ready; wait`;
    const { dir, keeper, ended } = shell(script);
    await until(() => existsSync(join(dir, "work/ready")));
    const tree = descendantsOf(keeper.pid);
    keeper.kill("SIGTERM");
    expect(await ended).toMatchObject({ code: 7 });
    expect(tree.filter(isRunning)).toEqual([]);
    expect(readdirSync(join(dir, "tmp"))).toEqual([".keep"]);
  });

  test("a TERM that comes while the sandbox is being made reaches the program", async () => {
    // Closing a port takes a rule for each other port, which draws the start out.
    for (const memoryBytes of [undefined, 2 ** 30]) {
      const dir = stage();
      const options = { kernel, sandbox: { network: "all", memoryBytes }, offLimits: { ports: [1] } };
      const { keeper, ended } = keep(dir, ["sleep", "10"], options);
      while (!readFileSync(join(dir, "order"), "utf8").includes('"pid"') && keeper.exitCode === null)
        await Bun.sleep(1);
      keeper.kill("SIGTERM");
      expect(await ended).toMatchObject({ signal: "SIGTERM" });
    }
  });

  test("too many processes, or too much memory between them, end the program", async () => {
    const many = shell("for i in 1 2 3 4 5 6 7 8; do sleep 600 & done; wait", { processes: 8 });
    const few = shell("for i in 1 2 3 4 5 6 7; do sleep 0.3 & done; wait", { processes: 8 });
    const hold = "head -c 24000000 /dev/zero | tail -c 24000000 | sleep 600";
    const large = shell(`${hold} & ${hold} & ${hold} & wait`, { memoryBytes: 48 * 2 ** 20 });
    const single = shell("dd if=/dev/zero of=/dev/null bs=100M count=1", { memoryBytes: 48 * 2 ** 20 });
    expect((await many.ended).description).toBe("was killed for running over 8 processes");
    expect((await few.ended).code).toBe(0);
    expect((await large.ended).description).toBe("was killed for using over 48 MiB of memory");
    expect((await single.ended).output).toContain("memory exhausted");
  });

  test("a granted directory that became a link is not followed", async () => {
    const dir = stage({ "outside/file": "" });
    symlinkSync(join(dir, "outside"), join(dir, "link"));
    for (const access of ["read", "write"]) {
      expect(await shell("echo ran", { [access]: [join(dir, "link")] }, dir).ended).toMatchObject({
        code: 127,
        output: expect.stringMatching(/^cannot start sh: .*symbolic links/),
      });
    }
  });

  test("without openat2, as under systemd's DynamicUser, grants hold and a link is still not followed", async () => {
    const wrapper = [...refusing({ x64: 437, arm64: 437 }, ENOSYS), ...AS_NON_ROOT];
    expect((await attempt({ kernel, wrapper })).worked).toEqual(harmless(kernel));
    const dir = stage({ "outside/file": "" });
    symlinkSync(join(dir, "outside"), join(dir, "link"));
    const { output } = await keep(dir, ["true"], { kernel, wrapper, sandbox: { read: [join(dir, "link/file")] } })
      .ended;
    expect(output).toMatch(/^cannot start true: .*openat failed: .*symbolic links/);
  });

  test.if(Boolean(V2))("a program starts in its cgroup, also where clone3 is refused", async () => {
    for (const wrapper of [["env"], refusing({ x64: 435, arm64: 435 }, ENOSYS)]) {
      const cgroup = newCgroup(V2).dir;
      const { output } = await keep(stage(), ["cat", "/proc/self/cgroup"], { kernel, cgroup, wrapper }).ended;
      expect(output).toContain(basename(cgroup));
    }
  });

  test("a directory under /dev/shm can be granted, and a hidden file there stops nothing", async () => {
    const tmp = mkdtempSync("/dev/shm/agentd-test-");
    defer(() => rmSync(tmp, { recursive: true }));
    for (const options of [{ tmp }, { offLimits: { files: [join(tmp, "secret")] } }]) {
      const dir = stage();
      Bun.spawnSync(["chown", "-R", String(process.getuid()), join(dir, "tmp")]);
      const { ended } = keep(dir, ["sh", "-c", "echo a >$TMPDIR/a"], { kernel, wrapper: ["env"], ...options });
      expect(await ended).toMatchObject({ code: 0, output: "" });
    }
  });

  test("a program cannot read its parent's memory or descriptors", async () => {
    const script = "for part in environ maps fd/3; do cat /proc/$PPID/$part && exit; done; exit 5";
    for (const wrapper of [AS_NON_ROOT, ["env"]]) {
      expect(await keep(stage(), ["sh", "-c", script], { kernel, wrapper }).ended).toMatchObject({ code: 5 });
    }
  });

  test("the keeper forks while it has one thread, up to the limit on a command's size", async () => {
    const words = (count) => Array(count).fill(`€${"x".repeat(100_000)}`);
    const dir = stage();
    const { keeper } = keep(dir, ["sh", "-c", ": >ready; sleep 600", ...words(10)], { kernel });
    await until(() => existsSync(join(dir, "work/ready")));
    // Ids are given out in order, round a circle.
    const circle = Number(readFileSync("/proc/sys/kernel/pid_max", "utf8"));
    const age = (id) => (id - keeper.pid + circle) % circle;
    const [child] = descendantsOf(keeper.pid);
    const threads = readdirSync(`/proc/${keeper.pid}/task`).map(Number);
    expect(threads.filter((id) => age(id) < age(child.pid))).toEqual([keeper.pid]);
    expect((await keep(stage(), ["true", ...words(11)], { kernel }).ended).output).toContain("take over 1 MiB");
    const env = Object.fromEntries(Array.from({ length: 80_000 }, (_, index) => [`V${index}`, ""]));
    expect((await keep(stage(), ["true"], { kernel, sandbox: { env } }).ended).output).toContain("too many arguments");
  });

  test("a program that cannot start says why", async () => {
    const dir = stage();
    const why = async (program) => (await keep(dir, [program], { kernel }).ended).output;
    expect(await why("no-such-program")).toContain("it is not in PATH");
    expect(await why(join(dir, "bin/bun"))).toContain("add its directory to read");
  });
});
