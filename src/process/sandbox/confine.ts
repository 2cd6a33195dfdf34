import { existsSync, writeSync } from "node:fs";
import {
  blockSignals,
  dropCapabilities,
  exitAs,
  exitNow,
  fork,
  keepOnlyStdioOnExec,
  lowerLimit,
  prepareExec,
  resetSignals,
  sleepForever,
  waitFor,
} from "../../../ffi/exec.ts";
import { Ruleset } from "../../../ffi/landlock.ts";
import {
  SystemCallError,
  setDisposition,
  setNotDumpable,
  setParentDeathSignal,
  signalProcess,
} from "../../../ffi/libc.ts";
import { enterNamespaces, makeReadOnlyBut, mountMemory, mountProc } from "../../../ffi/namespaces.ts";
import { answerCalls, forbidNewPrivileges, installFilter } from "../../../ffi/seccomp.ts";
import { listenOnLoopback, raiseLoopback, sendDescriptor } from "../../../ffi/sockets.ts";
import { BUILD_ID } from "../../build-info.ts";
import { messageOf } from "../../util/fault.ts";
import { isOrphaned } from "../child.ts";
import type { Command, Sandbox } from "../command.ts";
import { TRUST_PATHS } from "../environment.ts";
import { CANNOT_START, type Confinement, KEEPER_FD, PROXY_FD, readKeeperFile } from "../keeper-file.ts";
import { grantFiles } from "./files.ts";
import { filterRules } from "./filter.ts";
import { PROXY_PORT } from "./hosts.ts";
import { checkSignal, needsSignalCheck, signalRules } from "./signals.ts";

const STDERR_FD = 2;
const SHARED_MEMORY = "/dev/shm";
const SHARED_MEMORY_BYTES = 256 * 2 ** 20;
const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";
/** The keeper counts processes. The kernel's limit counts threads, and only has to stop a fork bomb between counts. */
const THREADS_PER_PROCESS = 16;
const ERRNO = { ENOENT: 2, EACCES: 13, ENOTDIR: 20 };

/** Confines this process, or a child that it stays to wait for, and runs the keeper's program there. */
export function runConfined(args: readonly string[]): never {
  const order = readKeeperFile(KEEPER_FD);
  if (order?.type !== "order" || order.buildId !== BUILD_ID) return fail("the agentd binary was replaced");
  const { command, confinement } = order;
  const { sandbox } = command;
  if (!sandbox || !confinement) return fail("the order names no sandbox");
  try {
    setParentDeathSignal("SIGKILL");
    if (isOrphaned(args)) return exitNow(1);
    forbidNewPrivileges();
    if (confinement.kernel.namespaces) forkIntoNamespaces(sandbox);
    else if (needsSignalCheck(confinement.kernel)) forkUnderSignalCheck(Number(args[0]));
    restrict(command, sandbox, confinement);
    return fail(`cannot start ${command.argv[0]}: ${exec(command, sandbox)}`);
  } catch (error) {
    return fail(`cannot start ${command.argv[0]}: ${messageOf(error)}`);
  }
}

function fail(message: string): never {
  writeSync(STDERR_FD, `${message}\n`);
  return exitNow(CANNOT_START);
}

/** Returns in the process that is to run the program. That is not PID 1, which would ignore TERM. */
function forkIntoNamespaces({ network, write }: Sandbox): void {
  enterNamespaces(network !== "all");
  setNotDumpable();
  makeReadOnlyBut(write);
  if (network !== "all") raiseLoopback();
  if (typeof network !== "string") sendDescriptor(PROXY_FD, listenOnLoopback(PROXY_PORT));
  // The keeper signals the whole group, and means only the program.
  blockSignals();
  const init = fork();
  if (init === 0) {
    // When PID 1 dies, the kernel kills all that is in its namespace. Until then it reaps the orphans there.
    setParentDeathSignal("SIGKILL");
    setDisposition("SIGCHLD", "ignore");
    sleepForever();
  }
  const program = fork();
  if (program === 0) return;
  const status = waitFor(program);
  signalProcess(init, "SIGKILL");
  exitAs(status);
}

/** Returns in the process that is to run the program. */
function forkUnderSignalCheck(keeper: number): void {
  setNotDumpable();
  blockSignals();
  const listener = installFilter(signalRules(process.pid));
  const program = fork();
  if (program === 0) return;
  answerCalls(listener, program, (target) => checkSignal(target, keeper));
  exitAs(waitFor(program));
}

function restrict({ env, cwd }: Command, sandbox: Sandbox, { kernel, offLimits }: Confinement): void {
  const { network, read, write, memoryBytes = SHARED_MEMORY_BYTES } = sandbox;
  const hasSharedMemory = kernel.namespaces && mountMemory(SHARED_MEMORY, memoryBytes);
  const ruleset = new Ruleset(kernel.landlock, network === "all" ? offLimits.ports : []);
  grantFiles(ruleset, {
    read,
    write: hasSharedMemory ? [...write, SHARED_MEMORY] : write,
    optional: TRUST_PATHS.flatMap((name) => (env[name]?.startsWith("/") ? env[name] : [])),
    hasOwnProc: kernel.namespaces && mountProc(),
    hidden: offLimits.files,
  });
  // Also for an inherited directory, which still lies on the mount that is now read-only.
  process.chdir(cwd ?? process.cwd());
  // Outside a user namespace, this limit would count all of the user's processes.
  if (kernel.namespaces) lowerLimit("RLIMIT_NPROC", sandbox.processes * THREADS_PER_PROCESS);
  lowerLimit("RLIMIT_CORE", 0);
  keepOnlyStdioOnExec();
  dropCapabilities();
  ruleset.enforce();
  installFilter(filterRules(kernel, network));
}

/** Searches PATH as a shell does. Returns only to say why the program did not start. */
function exec({ argv, env }: Command, { memoryBytes }: Sandbox): string {
  const [name = ""] = argv;
  const paths = name.includes("/")
    ? [name]
    : (env.PATH ?? DEFAULT_PATH).split(":").map((dir) => `${dir || "."}/${name}`);
  const run = prepareExec(argv, env);
  resetSignals();
  if (memoryBytes) lowerLimit("RLIMIT_DATA", memoryBytes);
  let why = name.includes("/") ? "it does not exist" : "it is not in PATH; install it, or give its full path";
  for (const path of paths) {
    const errno = run(path);
    if (!Object.values(ERRNO).includes(errno)) return new SystemCallError("execve", errno).message;
    if (!existsSync(path)) continue;
    why =
      errno === ERRNO.EACCES
        ? `${path} or its interpreter is not executable, or lies outside the sandbox; add its directory to read`
        : "its interpreter does not exist; check its #! line, also for a CRLF ending";
  }
  return why;
}
