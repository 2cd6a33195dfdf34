import { checked, lastErrno, libc, signalName, unblockSignals, WNOHANG } from "./libc.ts";
import { addressOf, cString, syscall } from "./syscall.ts";

const RESOURCES = { RLIMIT_DATA: 2, RLIMIT_CORE: 4, RLIMIT_NPROC: 6, RLIMIT_NOFILE: 7 };
const CAPABILITY_VERSION_3 = 0x20080522;
const CLOSE_RANGE_CLOEXEC = 4;
const LAST_SIGNAL = 64;
const UNCHANGEABLE_SIGNALS = [9, 19];
const SIGNAL_BITS = 0x7f;
/** The layout of a posix_spawnattr_t, which starts with its flags. */
const SPAWN_ATTRIBUTES = { bytes: 336, defaultSignals: [8, 136] } as const;
const SPAWN_SETSIGDEF_SETSIGMASK = 12;

/** 0 in the child. Safe only in a process with one thread. */
export function fork(): number {
  return checked("fork", libc.fork());
}

export function leadOwnSession(): void {
  checked("setsid", libc.setsid());
}

/** Gives every signal its default action, and unblocks it. */
export function resetSignals(): void {
  const zeros = new BigUint64Array(4);
  // Not sigaction(3), which the runtime wraps to keep its crash handlers.
  for (let signal = 1; signal <= LAST_SIGNAL; signal++) {
    if (!UNCHANGEABLE_SIGNALS.includes(signal)) syscall("rt_sigaction", signal, zeros, 0, LAST_SIGNAL / 8);
  }
  unblockSignals();
}

/** Runs none of the runtime's own shutdown, which a forked copy must not. */
export function exitNow(code: number): never {
  for (;;) libc._exit(code);
}

export interface Status {
  readonly code: number | null;
  readonly signal: string | null;
}

function decodeStatus([status = 0]: Int32Array): Status {
  const signal = status & SIGNAL_BITS;
  return signal ? { code: null, signal: signalName(signal) } : { code: status >> 8, signal: null };
}

/** Blocks until `child` has exited, and reaps any other child that exits first. */
export function waitFor(child: number): Status {
  const status = new Int32Array(1);
  while (checked("waitpid", libc.waitpid(-1, status, 0)) !== child);
  return decodeStatus(status);
}

/** Reaps `child` if it has exited. */
export function statusIfExited(child: number): Status | undefined {
  const status = new Int32Array(1);
  return libc.waitpid(child, status, WNOHANG) === child ? decodeStatus(status) : undefined;
}

/** Undefined when there is no such process. */
export function groupOf(pid: number): number | undefined {
  const group = libc.getpgid(pid);
  return group < 0 ? undefined : group;
}

/** The soft limit, then the hard one. */
export function limitsOf(resource: keyof typeof RESOURCES): BigUint64Array {
  const limits = new BigUint64Array(2);
  checked("getrlimit", libc.getrlimit(RESOURCES[resource], limits));
  return limits;
}

export function lowerLimit(resource: keyof typeof RESOURCES, most: number): void {
  const lowered = limitsOf(resource).map((limit) => (limit < most ? limit : BigInt(most)));
  checked(`setrlimit(${resource})`, libc.setrlimit(RESOURCES[resource], lowered));
}

/** With no new privileges, not even root gets them back by running a program. */
export function dropCapabilities(): void {
  checked("capset", libc.capset(new Uint32Array([CAPABILITY_VERSION_3, 0]), new Uint32Array(6)));
}

export function keepOnlyStdioOnExec(): void {
  syscall("close_range", 3, 0x7fffffff, CLOSE_RANGE_CLOEXEC);
}

/** A null-terminated array of pointers, followed by the strings that they point at. */
function stringArray(strings: readonly string[]): Buffer {
  const encoded = strings.map(cString);
  let offset = 8 * (strings.length + 1);
  const memory = Buffer.concat([Buffer.alloc(offset), ...encoded]);
  const start = addressOf(memory);
  for (const [index, { length }] of encoded.entries()) {
    memory.writeBigUInt64LE(start + BigInt(offset), 8 * index);
    offset += length;
  }
  return memory;
}

/** A program's arguments and variables, in the form that the kernel takes. */
export class Invocation {
  readonly #words: Buffer;
  readonly #variables: Buffer;

  constructor(argv: readonly string[], env: Readonly<Record<string, string>>) {
    this.#words = stringArray(argv);
    this.#variables = stringArray(Object.entries(env).map(([name, value]) => `${name}=${value}`));
  }

  /** Replaces this process with the program at `path`. Returns only with an errno. */
  exec(path: string): number {
    libc.execve(cString(path), this.#words, this.#variables);
    return lastErrno();
  }

  /** Starts it as a child, with every signal at its default and unblocked. Unlike a fork, that copies no page tables. */
  spawn(path: string): { pid: number; errno: number } {
    const pid = new Int32Array(1);
    const attributes = new Uint8Array(SPAWN_ATTRIBUTES.bytes).fill(0xff, ...SPAWN_ATTRIBUTES.defaultSignals);
    attributes[0] = SPAWN_SETSIGDEF_SETSIGMASK;
    const errno = libc.posix_spawn(pid, cString(path), null, attributes, this.#words, this.#variables);
    return { pid: pid[0] ?? 0, errno };
  }
}
