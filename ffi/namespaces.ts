import { openSync, writeFileSync } from "node:fs";
import { AT_FDCWD, openPath } from "./landlock.ts";
import { checked, libc, setDumpable } from "./libc.ts";
import { cString, isMissingCall, syscall } from "./syscall.ts";

const NAMESPACES = { mount: 0x20000, ipc: 0x8000000, user: 0x10000000, pid: 0x20000000, network: 0x40000000 };
export const CLONE_NEWUSER = NAMESPACES.user;

const AS_INIT = NAMESPACES.user | NAMESPACES.pid;
const SIGCHLD = 17;
const CLONE_INTO_CGROUP = 1n << 33n;
/** In words of a struct clone_args. */
const CLONE_ARGS = { flags: 0, exitSignal: 4, cgroup: 10, length: 11 };
const AT_EMPTY_PATH = 0x1000;
const AT_RECURSIVE = 0x8000;
const OPEN_TREE_CLONE = 1;
const MOVE_BY_DESCRIPTORS = 0x44;
const MOUNT_ATTR_RDONLY = 1n;
const MS_PRIVATE = 1n << 18n;
const MS_RDONLY = 1;
const MS_NOSUID_NODEV = 6;
const MS_NOEXEC = 8;

/** Read here, since a new user namespace knows no ids until they are mapped. */
const [UID, GID] = [process.geteuid?.(), process.getegid?.()];

/** As `fork`, but the child is PID 1 of new user and PID namespaces. */
export function forkAsInit(): number {
  return syscall("clone", AS_INIT | SIGCHLD);
}

/**
 * As `fork` or `forkAsInit`, with the child in a cgroup from its start; moving it there takes 10 ms or more.
 * Undefined under the seccomp profiles that hide clone3.
 */
export function forkIntoCgroup(dir: string, asInit: boolean): number | undefined {
  const cloneArgs = new BigUint64Array(CLONE_ARGS.length);
  cloneArgs[CLONE_ARGS.flags] = CLONE_INTO_CGROUP | BigInt(asInit ? AS_INIT : 0);
  cloneArgs[CLONE_ARGS.exitSignal] = BigInt(SIGCHLD);
  cloneArgs[CLONE_ARGS.cgroup] = BigInt(openSync(dir, "r"));
  try {
    return syscall("clone3", cloneArgs, cloneArgs.byteLength);
  } catch (error) {
    if (isMissingCall(error)) return undefined;
    throw error;
  }
}

/** Makes the namespaces that `forkAsInit` would, to learn whether that is allowed. The process must have one thread. */
export function unshareAsInit(): void {
  checked("unshare", libc.unshare(AS_INIT));
}

/** For the child of `forkAsInit`. It keeps its user and group, and gets the other namespaces. */
export function enterNamespaces(withNetwork: boolean): void {
  const { mount, ipc, network } = NAMESPACES;
  checked("unshare", libc.unshare(mount | ipc | (withNetwork ? network : 0)));
  // These files are root's while a process is not dumpable.
  setDumpable(true);
  writeFileSync("/proc/self/setgroups", "deny");
  writeFileSync("/proc/self/uid_map", `${UID} ${UID} 1`);
  writeFileSync("/proc/self/gid_map", `${GID} ${GID} 1`);
  setDumpable(false);
}

function setOnAllMounts(attributes: bigint, propagation: bigint): void {
  const change = new BigUint64Array([attributes, 0n, propagation, 0n]);
  syscall("mount_setattr", AT_FDCWD, cString("/"), AT_RECURSIVE, change, change.byteLength);
}

export function makeReadOnlyBut(writable: readonly string[]): void {
  const here = cString("");
  setOnAllMounts(0n, MS_PRIVATE);
  const copies = writable.map((path) => {
    const place = openPath(path);
    return { place, copy: syscall("open_tree", place, here, OPEN_TREE_CLONE | AT_EMPTY_PATH | AT_RECURSIVE) };
  });
  setOnAllMounts(MOUNT_ATTR_RDONLY, 0n);
  for (const { place, copy } of copies) syscall("move_mount", copy, here, place, here, MOVE_BY_DESCRIPTORS);
}

/** Whether it was mounted. The kernel refuses where a container has masked parts of /proc. */
export function mountProc(): boolean {
  const proc = cString("proc");
  return libc.mount(proc, cString("/proc"), proc, MS_RDONLY | MS_NOSUID_NODEV | MS_NOEXEC, null) === 0;
}

/** Whether it was mounted. */
export function mountMemory(path: string, bytes: number): boolean {
  const tmpfs = cString("tmpfs");
  return libc.mount(tmpfs, cString(path), tmpfs, MS_NOSUID_NODEV, cString(`size=${bytes}`)) === 0;
}
