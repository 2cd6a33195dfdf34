import { ptr } from "bun:ffi";
import { checked, libc, SystemCallError } from "./libc.ts";

/** Each system call's number on x86-64, then on arm64 if it exists there. */
export const NUMBERS = {
  add_key: [248, 217],
  bpf: [321, 280],
  clone: [56, 220],
  clone3: [435, 435],
  close_range: [436, 436],
  fcntl: [72, 25],
  io_uring_enter: [426, 426],
  io_uring_register: [427, 427],
  io_uring_setup: [425, 425],
  ioctl: [16, 29],
  ioprio_set: [251, 30],
  keyctl: [250, 219],
  kill: [62, 129],
  landlock_add_rule: [445, 445],
  landlock_create_ruleset: [444, 444],
  landlock_restrict_self: [446, 446],
  mount_setattr: [442, 442],
  move_mount: [429, 429],
  mq_open: [240, 180],
  mq_unlink: [241, 181],
  msgctl: [71, 187],
  msgget: [68, 186],
  msgrcv: [70, 188],
  msgsnd: [69, 189],
  open: [2],
  open_tree: [428, 428],
  openat: [257, 56],
  openat2: [437, 437],
  perf_event_open: [298, 241],
  pidfd_open: [434, 434],
  pidfd_send_signal: [424, 424],
  prlimit64: [302, 261],
  request_key: [249, 218],
  rt_sigaction: [13, 134],
  rt_sigqueueinfo: [129, 138],
  rt_tgsigqueueinfo: [297, 240],
  sched_setaffinity: [203, 122],
  sched_setattr: [314, 274],
  sched_setparam: [142, 118],
  sched_setscheduler: [144, 119],
  seccomp: [317, 277],
  semctl: [66, 191],
  semget: [64, 190],
  semop: [65, 193],
  semtimedop: [220, 192],
  sendmmsg: [307, 269],
  sendmsg: [46, 211],
  sendto: [44, 206],
  setns: [308, 268],
  setpriority: [141, 140],
  shmat: [30, 196],
  shmctl: [31, 195],
  shmget: [29, 194],
  socket: [41, 198],
  socketpair: [53, 199],
  syslog: [103, 116],
  tgkill: [234, 131],
  tkill: [200, 130],
  truncate: [76, 45],
  unshare: [272, 97],
  userfaultfd: [323, 282],
} as const satisfies Record<string, readonly number[]>;

export type SystemCall = keyof typeof NUMBERS;
export type Architecture = "x64" | "arm64";
export const ARCHITECTURE: Architecture = process.arch === "arm64" ? "arm64" : "x64";

export function numberOf(call: SystemCall, architecture = ARCHITECTURE): number | undefined {
  const numbers: readonly number[] = NUMBERS[call];
  return numbers[architecture === "x64" ? 0 : 1];
}

const ENOSYS = 38;

export const isMissingCall = (error: unknown): boolean => error instanceof SystemCallError && error.errno === ENOSYS;

type Memory = Uint8Array | Uint32Array | BigUint64Array;

export const cString = (text: string): Buffer => Buffer.from(`${text}\0`);

/** For a struct that points at other memory. The caller keeps `memory` alive until the kernel has read it. */
export const addressOf = (memory: Memory): bigint => BigInt(ptr(memory));

/** For calls that glibc does not wrap. Throws `SystemCallError`. */
export function syscall(call: SystemCall, ...args: readonly (number | Memory)[]): number {
  const word = (index: number): number => (typeof args[index] === "object" ? ptr(args[index]) : (args[index] ?? 0));
  return checked(call, libc.syscall(numberOf(call) ?? -1, word(0), word(1), word(2), word(3), word(4)));
}
