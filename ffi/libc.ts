import { dlopen, type Pointer, read } from "bun:ffi";
import { LIBC_SYMBOLS } from "./symbols.ts";

// Opening the library is the whole cost; a symbol adds microseconds. So every role binds them all.
export const libc = dlopen("libc.so.6", LIBC_SYMBOLS).symbols;

// Linux's numbers and glibc's layouts, which x86-64 and arm64 share.
// biome-ignore format: in order from 1, ten to a line
const SIGNALS = [
  "SIGHUP", "SIGINT", "SIGQUIT", "SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGUSR1",
  "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM", "SIGSTKFLT", "SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP",
  "SIGTTIN", "SIGTTOU", "SIGURG", "SIGXCPU", "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO", "SIGPWR",
  "SIGSYS",
] as const;
export type Signal = (typeof SIGNALS)[number];

const numberOf = (signal: Signal): number => SIGNALS.indexOf(signal) + 1;
export const signalName = (number: number): string => SIGNALS[number - 1] ?? `signal ${number}`;

const PR_SET_PDEATHSIG = 1;
const PR_SET_DUMPABLE = 4;
const PR_SET_CHILD_SUBREAPER = 36;
const DISPOSITIONS = { default: 0n, ignore: 1n } as const;
const SIGACTION_WORDS = 19;
const SIGSET_INTS = 32;
const SIG_SETMASK = 2;
const P_ALL = 0;
const P_PID = 1;
export const WNOHANG = 1;
const WEXITED = 4;
const WNOWAIT = 0x1000000;
const SIGINFO_INTS = 32;
const SI_PID_INDEX = 4;
const MFD_CLOEXEC = 1;
export const POLLIN = 1;
const POLLOUT = 4;
const TCIFLUSH = 0;

/** The kernel refused a call that one of agentd's promises rests on. */
export class SystemCallError extends Error {
  constructor(
    readonly call: string,
    readonly errno: number,
  ) {
    super(`${call} failed: ${libc.strerror(errno)}`);
  }
}

/** Why the last libc call failed. */
export function lastErrno(): number {
  return read.i32(libc.__errno_location() as Pointer);
}

export function checked(call: string, result: number): number {
  if (result < 0) throw new SystemCallError(call, lastErrno());
  return result;
}

/** Unlike `process.pid`, still correct after a fork. */
export function ownPid(): number {
  return libc.getpid();
}

/** Unlike `process.ppid`, never cached. */
export function parentPid(): number {
  return libc.getppid();
}

export function leadOwnGroup(): void {
  checked("setpgid", libc.setpgid(0, 0));
}

export function setParentDeathSignal(signal: Signal): void {
  checked("prctl(PR_SET_PDEATHSIG)", libc.prctl(PR_SET_PDEATHSIG, numberOf(signal), 0, 0, 0));
}

export function setDumpable(isDumpable: boolean): void {
  checked("prctl(PR_SET_DUMPABLE)", libc.prctl(PR_SET_DUMPABLE, Number(isDumpable), 0, 0, 0));
}

export function becomeSubreaper(): void {
  checked("prctl(PR_SET_CHILD_SUBREAPER)", libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0));
}

/** Whether it was sent. Pids under 2 are refused, since the kernel reads 0 and -1 as "many". */
export function signalProcess(pid: number, signal: Signal): boolean {
  return pid > 1 && libc.kill(pid, numberOf(signal)) === 0;
}

export function signalGroup(leader: number, signal: Signal): boolean {
  return leader > 1 && libc.killpg(leader, numberOf(signal)) === 0;
}

export function setDisposition(signal: Signal, disposition: keyof typeof DISPOSITIONS): void {
  const action = new BigUint64Array(SIGACTION_WORDS);
  action[0] = DISPOSITIONS[disposition];
  checked("sigaction", libc.sigaction(numberOf(signal), action, null));
}

export function blockSignals(): void {
  checked("sigprocmask", libc.sigprocmask(SIG_SETMASK, new Int32Array(SIGSET_INTS).fill(-1), null));
}

export function unblockSignals(): void {
  checked("sigprocmask", libc.sigprocmask(SIG_SETMASK, new Int32Array(SIGSET_INTS), null));
}

/** Undefined when there is no such child, 0 when none has exited, else a zombie's pid. It reaps nothing. */
function peek(idType: number, id: number): number | undefined {
  const info = new Int32Array(SIGINFO_INTS);
  return libc.waitid(idType, id, info, WEXITED | WNOHANG | WNOWAIT) === 0 ? info[SI_PID_INDEX] : undefined;
}

export function firstZombieChild(): number | undefined {
  return peek(P_ALL, 0) || undefined;
}

export function hasChildren(): boolean {
  return peek(P_ALL, 0) !== undefined;
}

export function isChild(pid: number): boolean {
  return peek(P_PID, pid) !== undefined;
}

export function reap(pid: number): boolean {
  return libc.waitpid(pid, null, WNOHANG) === pid;
}

/** Blocks the thread until that child, or else any child, has exited, or a signal arrives. */
export function reapBlocking(pid = -1): void {
  libc.waitpid(pid, null, 0);
}

/** A descriptor for a file that lives only in memory and has no path. */
export function createMemoryFile(name: string): number {
  return checked("memfd_create", libc.memfd_create(Buffer.from(`${name}\0`), MFD_CLOEXEC));
}

/** Also true when a write would fail at once, as on a broken pipe. */
export function isWritableNow(fd: number): boolean {
  return libc.poll(new Int32Array([fd, POLLOUT]), 1, 0) > 0;
}

/** Blocks until there is something to read, the other end has closed, or the time is up. */
export function waitUntilReadable(fd: number, timeoutMs: number): void {
  libc.poll(new Int32Array([fd, POLLIN]), 1, timeoutMs);
}

/** Drops what was typed at a terminal and has not been read. */
export function discardTypedInput(fd: number): void {
  libc.tcflush(fd, TCIFLUSH);
}
