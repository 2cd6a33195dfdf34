import { readlinkSync } from "node:fs";
import { libc, SystemCallError } from "./libc.ts";
import { cString, isMissingCall, syscall } from "./syscall.ts";

const EXECUTE = 1 << 0;
const WRITE_FILE = 1 << 1;
const READ_FILE = 1 << 2;
const READ_DIR = 1 << 3;
const MAKE_CHAR = 1 << 6;
const MAKE_BLOCK = 1 << 11;
const REFER = 1 << 13;
const TRUNCATE = 1 << 14;
const IOCTL_DEV = 1 << 15;
const RESOLVE_UNIX = 1 << 16;
const FIRST_RIGHTS = REFER - 1;
/** The kernel refuses any other right in a rule on what is not a directory. */
const FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;

/** The version of Landlock that first controls each of these. */
export const LANDLOCK_SINCE = { files: 1, rename: 2, truncate: 3, ports: 4, ioctl: 5, signals: 6, unixSockets: 9 };

const ACCESS = {
  list: READ_DIR,
  read: EXECUTE | READ_FILE | READ_DIR,
  write: (FIRST_RIGHTS | REFER | TRUNCATE) & ~(MAKE_CHAR | MAKE_BLOCK),
};
export type Access = keyof typeof ACCESS;

const CONNECT_TCP = 2;
const SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3n;
const ASK_VERSION = 1;
const RULE_PATH = 1;
const RULE_PORT = 2;
const LAST_PORT = 65535;
export const AT_FDCWD = -100;
const O_PATH_CLOEXEC = 0x280000n;
const RESOLVE_NO_SYMLINKS = 4n;
const ELOOP = 40;
const OPEN_HOW = new BigUint64Array([O_PATH_CLOEXEC, 0n, RESOLVE_NO_SYMLINKS]);

/** Throws when the kernel has no Landlock. */
export function landlockVersion(): number {
  return syscall("landlock_create_ruleset", 0, 0, ASK_VERSION);
}

/** A descriptor that only names `path`. A link anywhere in the path is an error, as a program may have put it there. */
export function openPath(path: string): number {
  try {
    return syscall("openat2", AT_FDCWD, cString(path), OPEN_HOW, OPEN_HOW.byteLength);
  } catch (error) {
    // systemd hides openat2 under RestrictSUIDSGID, which DynamicUser implies.
    if (!isMissingCall(error)) throw error;
  }
  const fd = syscall("openat", AT_FDCWD, cString(path), Number(O_PATH_CLOEXEC));
  if (readlinkSync(`/proc/self/fd/${fd}`) === path) return fd;
  libc.close(fd);
  throw new SystemCallError("openat", ELOOP);
}

/** What this version of Landlock controls is refused, unless it is allowed here. Forked processes share the rules. */
export class Ruleset {
  readonly #fd: number;
  readonly #handled: number;
  /** Rights, then a descriptor or a port. It is used again for each rule, as there can be many. */
  readonly #rule = new Uint32Array(4);

  constructor(version: number, controlsPorts: boolean) {
    const since = (first: number, right: number): number => (version >= first ? right : 0);
    this.#handled =
      FIRST_RIGHTS |
      since(LANDLOCK_SINCE.rename, REFER) |
      since(LANDLOCK_SINCE.truncate, TRUNCATE) |
      since(LANDLOCK_SINCE.ioctl, IOCTL_DEV) |
      since(LANDLOCK_SINCE.unixSockets, RESOLVE_UNIX);
    const attributes = new BigUint64Array([
      BigInt(this.#handled),
      BigInt(controlsPorts ? CONNECT_TCP : 0),
      version >= LANDLOCK_SINCE.signals ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0n,
    ]);
    this.#fd = syscall("landlock_create_ruleset", attributes, attributes.byteLength, 0);
  }

  /** Landlock has no rule that denies, and none for a range. */
  allowPortsBut(closed: readonly number[]): void {
    for (let port = 1; port <= LAST_PORT; port++) if (!closed.includes(port)) this.#add(RULE_PORT, CONNECT_TCP, port);
  }

  #add(type: number, rights: number, subject: number): void {
    this.#rule[0] = rights;
    this.#rule[2] = subject;
    syscall("landlock_add_rule", this.#fd, type, this.#rule, 0);
  }

  allow(path: string, access: Access, isDirectory: boolean): void {
    const fd = openPath(path);
    this.#add(RULE_PATH, ACCESS[access] & this.#handled & (isDirectory ? -1 : FILE_RIGHTS), fd);
    libc.close(fd);
  }

  /** Binds this thread, and all that it starts, for good. */
  enforce(): void {
    syscall("landlock_restrict_self", this.#fd, 0);
  }
}
