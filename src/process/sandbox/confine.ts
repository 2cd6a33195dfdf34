import { closeSync, existsSync, readSync, writeFileSync, writeSync } from "node:fs";
import {
  dropCapabilities,
  exitNow,
  fork,
  keepOnlyStdioOnExec,
  leadOwnSession,
  lowerLimit,
  prepareExec,
  resetSignals,
  waitFor,
} from "../../../ffi/exec.ts";
import type { Ruleset } from "../../../ffi/landlock.ts";
import { ownPid, SystemCallError, setParentDeathSignal, unblockSignals } from "../../../ffi/libc.ts";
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
  /** A pair of sockets, for `GRANTED`. */
  readonly keeperEnd: number;
  readonly childEnd: number;
  /** Where a process that stays as the program's parent writes how it ended. PID 1 cannot die of the same signal. */
  readonly statusFile: number;
}

/** Confines this process, or a child that it stays to wait for, and runs the program there. All signals are blocked. */
export function runConfined(plan: Plan, cgroupToJoin?: string): never {
  const { command, sandbox, kernel, keeper } = plan;
  let why: string;
  try {
    leadOwnSession();
    setParentDeathSignal("SIGKILL");
    // PID 1 has no parent but in the host's /proc.
    if (parentOf("self") !== keeper) exitNow(1);
    closeSync(plan.keeperEnd);
    if (cgroupToJoin) writeFileSync(`${cgroupToJoin}/cgroup.procs`, "0", { flag: "r+" });
    const hasOwnProc = kernel.namespaces && isolate(plan);
    // All that can be is done before the next fork, after which each page that is touched costs a fault again.
    restrict(plan);
    if (kernel.namespaces) stayAsParent(plan);
    else if (needsSignalCheck(kernel)) {
      const listener = installFilter(signalRules(ownPid()));
      stayAsParent(plan, (program) => answerCalls(listener, program, (target) => checkSignal(target, keeper)));
    }
    if (!hasOwnProc) grantHostProc(plan.ruleset);
    enforceRuleset(plan);
    why = exec(command, sandbox);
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

/** Returns in a child, which is to run the program. As PID 1 it would ignore TERM, and get orphans to reap. */
function stayAsParent({ statusFile }: Plan, meanwhile?: (program: number) => void): void {
  const program = fork();
  if (program === 0) return;
  meanwhile?.(program);
  writeKeeperFile(statusFile, { type: "ended", ...waitFor(program) });
  exitNow(0);
}

function restrict({ command: { cwd }, sandbox: { network, processes }, kernel }: Plan): void {
  // Also for an inherited directory, which still lies on the mount that is now read-only.
  process.chdir(cwd ?? process.cwd());
  // Outside a user namespace, this limit would count all of the user's processes.
  if (kernel.namespaces) lowerLimit("RLIMIT_NPROC", processes * THREADS_PER_PROCESS);
  lowerLimit("RLIMIT_CORE", 0);
  keepOnlyStdioOnExec();
  dropCapabilities();
  resetSignals();
  forbidNewPrivileges();
  installFilter(filterRules(kernel, network));
}

function enforceRuleset({ ruleset, childEnd }: Plan): void {
  const buffer = Buffer.alloc(MAX_ANSWER_BYTES);
  const answer = buffer.toString("utf8", 0, readSync(childEnd, buffer));
  if (answer !== GRANTED) throw new Error(answer || "its keeper has died");
  ruleset.enforce();
}

/** Searches PATH as a shell does. Returns only to say why the program did not start. */
function exec({ argv, env }: Command, { memoryBytes }: Sandbox): string {
  const [name = ""] = argv;
  const paths = name.includes("/")
    ? [name]
    : (env.PATH ?? DEFAULT_PATH).split(":").map((dir) => `${dir || "."}/${name}`);
  const execve = prepareExec(argv, env);
  unblockSignals();
  if (memoryBytes) lowerLimit("RLIMIT_DATA", memoryBytes);
  let why = name.includes("/") ? "it does not exist" : "it is not in PATH; install it, or give its full path";
  for (const path of paths) {
    const errno = execve(path);
    if (!Object.values(ERRNO).includes(errno)) return new SystemCallError("execve", errno).message;
    if (!existsSync(path)) continue;
    why =
      errno === ERRNO.EACCES
        ? `${path} or its interpreter is not executable, or lies outside the sandbox; add its directory to read`
        : "its interpreter does not exist; check its #! line, also for a CRLF ending";
  }
  return why;
}
