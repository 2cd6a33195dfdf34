import { closeSync, existsSync, readSync, writeFileSync, writeSync } from "node:fs";
import {
  dropCapabilities,
  exitNow,
  fork,
  Invocation,
  keepOnlyStdioOnExec,
  leadOwnSession,
  lowerLimit,
  resetSignals,
  waitFor,
} from "../../../ffi/exec.ts";
import type { Ruleset } from "../../../ffi/landlock.ts";
import { ownPid, SystemCallError, setParentDeathSignal } from "../../../ffi/libc.ts";
import { enterNamespaces, makeReadOnlyBut, mountMemory, mountProc } from "../../../ffi/namespaces.ts";
import { answerCalls, forbidNewPrivileges, installFilter } from "../../../ffi/seccomp.ts";
import { listenOnLoopback, raiseLoopback, sendDescriptor } from "../../../ffi/sockets.ts";
import { messageOf } from "../../util/fault.ts";
import type { Command, Sandbox } from "../command.ts";
import { CANNOT_START, PROXY_FD, writeKeeperFile } from "../keeper-file.ts";
import { grantHostProc } from "./files.ts";
import { filterRules } from "./filter.ts";
import { PROXY_PORT } from "./hosts.ts";
import { isWithin } from "./paths.ts";
import type { Kernel } from "./probe.ts";
import { checkSignal, needsSignalCheck, signalRules } from "./signals.ts";
import { parentOf } from "./usage.ts";

const STDERR_FD = 2;
const SHARED_MEMORY = "/dev/shm";
const SHARED_MEMORY_BYTES = 256 * 2 ** 20;
const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";
/** The keeper counts processes. The kernel's limit counts threads, and only has to stop a fork bomb between counts. */
const THREADS_PER_PROCESS = 16;
const ERRNO = { ENOENT: 2, EACCES: 13, ENOTDIR: 20 };
const MAX_ANSWER_BYTES = 4096;
/** What the keeper sends once the ruleset is whole. Anything else is why it is not. */
export const GRANTED = "granted";

/** What a keeper hands to the child that it forks. */
export interface Plan {
  readonly command: Command;
  readonly sandbox: Sandbox;
  readonly kernel: Kernel;
  readonly keeper: number;
  readonly ruleset: Ruleset;
  /** A pair of sockets, for `GRANTED`. The child's end closes once the program has started. */
  readonly keeperEnd: number;
  readonly childEnd: number;
  /** Where a process that stays as the program's parent writes the signal that ended it, as PID 1 cannot die of one. */
  readonly statusFile: number;
}

/** Confines this process, or a child that it stays to wait for, and runs the program there. All signals are blocked. */
export function runConfined(plan: Plan, cgroupToJoin?: string): never {
  const { command, sandbox, kernel, keeper } = plan;
  let why: string;
  try {
    leadOwnSession();
    setParentDeathSignal("SIGKILL");
    // getppid gives 0 in a new PID namespace, so this asks the host's /proc.
    if (parentOf("self") !== keeper) exitNow(1);
    closeSync(plan.keeperEnd);
    if (cgroupToJoin) writeFileSync(`${cgroupToJoin}/cgroup.procs`, "0", { flag: "r+" });
    const hasOwnProc = kernel.namespaces && isolate(plan);
    restrict(plan);
    // A spawn is quicker than a fork, but leaves no moment to grant the program's /proc/self or to limit its data.
    why = hasOwnProc && !sandbox.memoryBytes ? spawnProgram(plan) : execProgram(plan, hasOwnProc);
  } catch (error) {
    why = messageOf(error);
  }
  try {
    writeSync(STDERR_FD, `cannot start ${command.argv[0]}: ${why}\n`);
  } catch {}
  return exitNow(CANNOT_START);
}

/** Sets up the namespaces, as their PID 1. Returns whether they have a /proc of their own. */
function isolate({ sandbox: { network, read, write, memoryBytes = SHARED_MEMORY_BYTES }, ruleset }: Plan): boolean {
  enterNamespaces(network !== "all");
  makeReadOnlyBut(write);
  if (network !== "all") raiseLoopback();
  if (typeof network !== "string") sendDescriptor(PROXY_FD, listenOnLoopback(PROXY_PORT));
  const wouldCoverGrant = [...read, ...write].some((path) => isWithin(path, SHARED_MEMORY));
  if (!wouldCoverGrant && mountMemory(SHARED_MEMORY, memoryBytes)) ruleset.allow(SHARED_MEMORY, "write", true);
  const hasOwnProc = mountProc();
  if (hasOwnProc) ruleset.allow("/proc", "read", true);
  return hasOwnProc;
}

function restrict({ command: { cwd }, sandbox: { network, processes }, kernel }: Plan): void {
  // Also for an inherited directory, which still lies on the mount that is now read-only.
  process.chdir(cwd ?? process.cwd());
  // Outside a user namespace, this limit would count all of the user's processes.
  if (kernel.namespaces) lowerLimit("RLIMIT_NPROC", processes * THREADS_PER_PROCESS);
  lowerLimit("RLIMIT_CORE", 0);
  keepOnlyStdioOnExec();
  dropCapabilities();
  forbidNewPrivileges();
  installFilter(filterRules(kernel, network));
}

function enforceRuleset({ ruleset, childEnd }: Plan): void {
  const buffer = Buffer.alloc(MAX_ANSWER_BYTES);
  const answer = buffer.toString("utf8", 0, readSync(childEnd, buffer));
  if (answer !== GRANTED) throw new Error(answer || "its keeper has died");
  ruleset.enforce();
}

/** Runs the program as a child of PID 1, which would itself ignore TERM. Returns only to say why it did not start. */
function spawnProgram(plan: Plan): string {
  const invocation = new Invocation(plan.command.argv, plan.command.env);
  enforceRuleset(plan);
  return searchPath(plan.command, (path) => {
    const { pid, errno } = invocation.spawn(path);
    if (errno) return errno;
    closeSync(plan.childEnd);
    return exitAfter(pid, plan);
  });
}

/** Forks if a process must stay as the program's parent. Returns only to say why the program did not start. */
function execProgram(plan: Plan, hasOwnProc: boolean): string {
  const { command, sandbox, kernel, keeper, ruleset } = plan;
  const listener = needsSignalCheck(kernel) ? installFilter(signalRules(ownPid())) : undefined;
  const program = kernel.namespaces || listener !== undefined ? fork() : 0;
  if (program !== 0) {
    closeSync(plan.childEnd);
    if (listener !== undefined) answerCalls(listener, program, (target) => checkSignal(target, keeper));
    exitAfter(program, plan);
  }
  if (!hasOwnProc) grantHostProc(ruleset);
  enforceRuleset(plan);
  const invocation = new Invocation(command.argv, command.env);
  resetSignals();
  if (sandbox.memoryBytes) lowerLimit("RLIMIT_DATA", sandbox.memoryBytes);
  return searchPath(command, (path) => invocation.exec(path));
}

function exitAfter(program: number, { statusFile }: Plan): never {
  const status = waitFor(program);
  if (status.signal) writeKeeperFile(statusFile, { type: "ended", ...status });
  return exitNow(status.code ?? 1);
}

/** Searches PATH as a shell does, and says why nothing started. `start` returns only with an errno. */
function searchPath({ argv: [name = ""], env }: Command, start: (path: string) => number): string {
  const paths = name.includes("/")
    ? [name]
    : (env.PATH ?? DEFAULT_PATH).split(":").map((dir) => `${dir || "."}/${name}`);
  let why = name.includes("/") ? "it does not exist" : "it is not in PATH; install it, or give its full path";
  for (const path of paths) {
    const errno = start(path);
    if (!Object.values(ERRNO).includes(errno)) return new SystemCallError("execve", errno).message;
    if (!existsSync(path)) continue;
    why =
      errno === ERRNO.EACCES
        ? `${path} or its interpreter is not executable, or lies outside the sandbox; add its directory to read`
        : "its interpreter does not exist; check its #! line, also for a CRLF ending";
  }
  return why;
}
