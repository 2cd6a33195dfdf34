import { createMemoryFile } from "../../../ffi/libc.ts";
import type { Sandbox } from "../command.ts";
import { keeperEnvironment } from "../environment.ts";
import { type Order, PROXY_FD, writeKeeperFile } from "../keeper-file.ts";
import { ownCommand, SANDBOX_ROLE } from "../roles.ts";
import { proxyEnvironment } from "./hosts.ts";
import type { Kernel } from "./kernel.ts";
import { needsSignalCheck } from "./signals.ts";
import { createTempDir, removeTempDir } from "./temp-dir.ts";
import { descendantsOf, memoryOf } from "./usage.ts";

const COUNT_INTERVAL_MS = 100;

/** The keeper's part in a sandbox. The keeper itself stays outside. */
interface KeptSandbox {
  /** Removed when the keeper exits. */
  readonly tempDir: string;
  spawn(): Bun.Subprocess;
  /** Calls `onExcess` once, with words such as "running over 512 processes". */
  watchLimits(onExcess: (excess: string) => void): void;
}

function watchLimits({ processes, memoryBytes }: Sandbox, kernel: Kernel, onExcess: (excess: string) => void): void {
  const ownProcesses = kernel.namespaces ? 2 : Number(needsSignalCheck(kernel));
  const count = (): void => {
    const found = descendantsOf(process.pid, processes + ownProcesses);
    if (found.length > processes + ownProcesses) onExcess(`running over ${processes} processes`);
    else if (memoryBytes && found.reduce((sum, each) => sum + memoryOf(each), 0) > memoryBytes) {
      onExcess(`using over ${Math.round(memoryBytes / 2 ** 20)} MiB of memory`);
    } else {
      // Each thread costs a read, so a large tree is counted less often.
      setTimeout(count, COUNT_INTERVAL_MS + found.flatMap(({ threads }) => threads).length / 4);
    }
  };
  setTimeout(count, COUNT_INTERVAL_MS);
}

export function prepareSandbox(order: Order): KeptSandbox {
  const { command, confinement, cgroup } = order;
  const { sandbox } = command;
  if (!sandbox || !confinement) throw new Error("the order names no sandbox");
  if ([...command.argv, ...Object.values({ ...command.env, ...sandbox.env })].some((word) => word.includes("\0"))) {
    throw new Error("an argument or a variable holds a NUL byte");
  }
  const tempDir = createTempDir(command.env.TMPDIR);
  process.on("exit", () => removeTempDir(tempDir));
  const hosts = typeof sandbox.network === "string" ? undefined : sandbox.network;
  const env = { ...command.env, HOME: tempDir, TMPDIR: tempDir, ...(hosts && proxyEnvironment(hosts)), ...sandbox.env };
  return {
    tempDir,
    spawn() {
      const fd = createMemoryFile("agentd-sandbox");
      const write = [...sandbox.write, tempDir];
      writeKeeperFile(fd, { ...order, command: { ...command, env, sandbox: { ...sandbox, write } } });
      return Bun.spawn([...ownCommand(), SANDBOX_ROLE, String(process.pid)], {
        env: keeperEnvironment(process.env),
        cwd: command.cwd,
        cgroup,
        detached: true,
        stdio: ["inherit", "inherit", "inherit", fd, ...(hosts ? [PROXY_FD] : [])],
      });
    },
    watchLimits: (onExcess) => watchLimits(sandbox, confinement.kernel, onExcess),
  };
}
