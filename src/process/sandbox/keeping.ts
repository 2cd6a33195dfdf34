import { closeSync, fstatSync, writeSync } from "node:fs";
import { fork, statusIfExited } from "../../../ffi/exec.ts";
import { Ruleset } from "../../../ffi/landlock.ts";
import { blockSignals, createMemoryFile, signalGroup, unblockSignals, waitUntilReadable } from "../../../ffi/libc.ts";
import { forkAsInit, forkIntoCgroup } from "../../../ffi/namespaces.ts";
import { socketPair } from "../../../ffi/sockets.ts";
import { messageOf } from "../../util/fault.ts";
import type { Sandbox } from "../command.ts";
import { TRUST_PATHS } from "../environment.ts";
import { type Ending, KEEPER_FD, type Order, readKeeperFile, type Started, writeKeeperFile } from "../keeper-file.ts";
import { hasOneThread } from "../procfs.ts";
import type { Reaper } from "../reaper.ts";
import { GRANTED, type Plan, runConfined } from "./confine.ts";
import { grantFiles } from "./files.ts";
import { proxyEnvironment } from "./hosts.ts";
import { needsSignalCheck } from "./signals.ts";
import { createTempDir, removeTempDir } from "./temp-dir.ts";
import { descendantsOf, memoryOf } from "./usage.ts";

const COUNT_INTERVAL_MS = 100;
/** Reading much more would start the garbage collector's threads before the fork. */
const MAX_ORDER_BYTES = 2 ** 20;
/** A start that hangs must not keep the keeper from killing it. */
const START_WAIT_MS = 1000;

/** Calls `onExcess` with words such as "running over 512 processes". `helpers` are the sandbox's own processes. */
function watchLimits({ processes, memoryBytes }: Sandbox, helpers: number, onExcess: (excess: string) => void): void {
  const count = (): void => {
    const found = descendantsOf(process.pid, processes + helpers);
    if (found.length > processes + helpers) onExcess(`running over ${processes} processes`);
    else if (memoryBytes && found.reduce((sum, each) => sum + memoryOf(each), 0) > memoryBytes) {
      onExcess(`using over ${Math.round(memoryBytes / 2 ** 20)} MiB of memory`);
    }
    // Each thread costs a read, so a large tree is counted less often. This timer also keeps the keeper alive.
    setTimeout(count, COUNT_INTERVAL_MS + found.flatMap(({ threads }) => threads).length / 4);
  };
  setTimeout(count, COUNT_INTERVAL_MS);
}

/** Fills the ruleset while the child makes its namespaces, and says how that went. */
function grant(
  { ruleset, command: { env }, sandbox: { read, write } }: Plan,
  files: readonly string[],
  closedPorts: readonly number[],
): string {
  try {
    const optional = TRUST_PATHS.flatMap((name) => (env[name]?.startsWith("/") ? env[name] : []));
    grantFiles(ruleset, { read, write, optional, hidden: files });
    if (closedPorts.length > 0) ruleset.allowPortsBut(closedPorts);
    return GRANTED;
  } catch (error) {
    return messageOf(error);
  }
}

/**
 * The keeper's part in a sandbox; it stays outside. It forks, since starting the runtime again would take longer than
 * all the rest. So it must be called before the event loop first waits, which is when the runtime starts a thread.
 */
export function startInSandbox({ command, confinement, cgroup }: Order, reaper: Reaper): Started {
  const { sandbox } = command;
  if (!sandbox || !confinement) throw new Error("the order names no sandbox");
  if ([...command.argv, ...Object.values({ ...command.env, ...sandbox.env })].some((word) => word.includes("\0"))) {
    throw new Error("an argument or a variable holds a NUL byte");
  }
  if (fstatSync(KEEPER_FD).size > MAX_ORDER_BYTES) throw new Error("its arguments and variables take over 1 MiB");
  const { kernel, offLimits } = confinement;
  const tempDir = createTempDir(command.env.TMPDIR);
  process.on("exit", () => removeTempDir(tempDir));
  const hosts = typeof sandbox.network === "string" ? undefined : sandbox.network;
  const env = { ...command.env, HOME: tempDir, TMPDIR: tempDir, ...(hosts && proxyEnvironment(hosts)), ...sandbox.env };
  const closedPorts = sandbox.network === "all" ? offLimits.ports : [];
  const [keeperEnd, childEnd] = socketPair();
  const plan: Plan = {
    command: { ...command, env },
    sandbox: { ...sandbox, write: [...sandbox.write, tempDir] },
    kernel,
    keeper: process.pid,
    ruleset: new Ruleset(kernel.landlock, closedPorts.length > 0),
    keeperEnd,
    childEnd,
    statusFile: createMemoryFile("agentd-status"),
  };

  // Many small values start the garbage collector too, and a child would inherit its locks without its threads.
  if (!hasOneThread()) throw new Error("it has too many arguments, variables or paths");
  // The child must run none of the keeper's handlers.
  blockSignals();
  const inCgroup = cgroup === undefined ? undefined : forkIntoCgroup(cgroup, kernel.namespaces);
  const pid = inCgroup ?? (kernel.namespaces ? forkAsInit() : fork());
  if (pid === 0) return runConfined(plan, inCgroup === undefined ? cgroup : undefined);
  writeKeeperFile(KEEPER_FD, { type: "running", pid, tempDir });
  writeSync(keeperEnd, grant(plan, offLimits.files, closedPorts));
  // A TERM that was passed on before the program exists would reach only its parent, and be lost.
  closeSync(childEnd);
  waitUntilReadable(keeperEnd, START_WAIT_MS);
  unblockSignals();

  let description: string | undefined;
  watchLimits(sandbox, Number(kernel.namespaces || needsSignalCheck(kernel)), (excess) => {
    description ??= `was killed for ${excess}`;
    signalGroup(pid, "SIGKILL");
  });
  const wait = async (): Promise<Ending> => {
    for (;;) {
      await reaper.nextExit();
      const status = statusIfExited(pid);
      if (!status) continue;
      const passedOn = readKeeperFile(plan.statusFile);
      return { ...(passedOn?.type === "ended" ? passedOn : status), description };
    }
  };
  return { pid, exited: wait() };
}
