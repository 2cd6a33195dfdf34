import { closeSync, existsSync, readFileSync, writeSync } from "node:fs";
import { exitNow, fork } from "../../../ffi/exec.ts";
import { landlockVersion } from "../../../ffi/landlock.ts";
import { reapBlocking, signalProcess, waitUntilReadable } from "../../../ffi/libc.ts";
import { enterNamespaces, makeReadOnlyBut, unshareAsInit } from "../../../ffi/namespaces.ts";
import { forbidNewPrivileges, installFilter } from "../../../ffi/seccomp.ts";
import { raiseLoopback, socketPair } from "../../../ffi/sockets.ts";
import { hasOneThread, hasOwnProc } from "../procfs.ts";

const STDOUT_FD = 1;

/** What this kernel lets this user enforce. */
export interface Kernel {
  /** Its version, or 0. */
  readonly landlock: number;
  readonly seccomp: boolean;
  /** User, mount, PID, IPC and network namespaces, all together. */
  readonly namespaces: boolean;
  /** /proc lists each process's children. */
  readonly procfs: boolean;
}

function works(...steps: readonly (() => unknown)[]): boolean {
  try {
    for (const step of steps) step();
    return true;
  } catch {
    return false;
  }
}

/** Prints a `Kernel`. The trials leave this process fit for nothing else. */
export function runProbe(fd = STDOUT_FD): never {
  const kernel: Kernel = {
    landlock: works(landlockVersion) ? landlockVersion() : 0,
    procfs: hasOwnProc() && existsSync("/proc/thread-self/children"),
    namespaces: works(
      unshareAsInit,
      () => enterNamespaces(true),
      () => makeReadOnlyBut(["/proc"]),
      raiseLoopback,
    ),
    seccomp: works(forbidNewPrivileges, () => installFilter([])),
  };
  return exitNow(works(() => writeSync(fd, JSON.stringify(kernel))) ? 0 : 1);
}

/** What `runProbe` prints in a fork, which is quicker than a new runtime. Empty if it failed, or a fork is not safe. */
export function probeInFork(timeoutMs: number): string {
  if (!hasOneThread()) return "";
  const [ours, theirs] = socketPair();
  const pid = fork();
  if (pid === 0) runProbe(theirs);
  closeSync(theirs);
  waitUntilReadable(ours, timeoutMs);
  signalProcess(pid, "SIGKILL");
  reapBlocking(pid);
  const printed = readFileSync(ours, "utf8");
  closeSync(ours);
  return printed;
}
