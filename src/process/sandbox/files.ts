import { existsSync, readdirSync, statSync } from "node:fs";
import type { Access, Ruleset } from "../../../ffi/landlock.ts";
import { SystemCallError } from "../../../ffi/libc.ts";
import { messageOf } from "../../util/fault.ts";
import { isHidden, isWithin, realPath, SYSTEM_SECRETS } from "./paths.ts";

const SYSTEM = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/etc", "/nix/store"],
  // Often a link into /run.
  "/etc/resolv.conf",
  // Runtimes size their pools and heaps by these.
  ...["/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage"],
];
const DEVICES = ["null", "zero", "full", "random", "urandom"].map((name) => `/dev/${name}`);
/** The rest of the host's /proc shows every process's command line, which may hold a secret. */
const HOST_PROC = ["self", "cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems", "sys/vm"].map(
  (name) => `/proc/${name}`,
);

interface Grants {
  /** These must exist, with no link on the way. */
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** Readable where they exist, as the system's directories are. */
  readonly optional: readonly string[];
  readonly hidden: readonly string[];
}

/** A file that has gone, or that this user cannot reach, is passed over. That grants less. */
function ifPresent(action: () => void): void {
  try {
    action();
  } catch (error) {
    if (error instanceof SystemCallError && !error.call.startsWith("openat")) throw error;
  }
}

const isDirectory = (path: string): boolean => statSync(path).isDirectory();

/** Landlock cannot take a file out of a grant, so a directory that holds a hidden one is granted entry by entry. */
function grant(ruleset: Ruleset, path: string, access: Access, isDirectory: boolean, hidden: readonly string[]): void {
  if (isHidden(path, hidden)) return;
  const below = isDirectory ? hidden.filter((file) => isWithin(file, path)) : [];
  const isWhole = below.length === 0;
  if (!isWhole && access === "write") throw new Error(`it holds ${below[0]}, which no sandbox may reach`);
  ruleset.allow(path, isWhole ? access : "list", isDirectory);
  if (isWhole) return;
  for (const entry of readdirSync(path, { withFileTypes: true })) {
    const child = `${path === "/" ? "" : path}/${entry.name}`;
    // Through /dev, root could read the whole disk.
    if (entry.isSymbolicLink() || child === "/dev") continue;
    ifPresent(() => grant(ruleset, child, access, entry.isDirectory(), below));
  }
}

function grantPresent(ruleset: Ruleset, paths: readonly string[], hidden: readonly string[]): void {
  for (const path of new Set(paths.filter(existsSync).map(realPath))) {
    ifPresent(() => grant(ruleset, path, "read", isDirectory(path), hidden));
  }
}

/** The program's own process must call it, as /proc/self is among them. */
export function grantHostProc(ruleset: Ruleset): void {
  grantPresent(ruleset, HOST_PROC, []);
}

export function grantFiles(ruleset: Ruleset, grants: Grants): void {
  const hidden = [...SYSTEM_SECRETS, ...grants.hidden].map(realPath);
  grantPresent(ruleset, [...SYSTEM, ...grants.optional], hidden);
  for (const path of DEVICES) ifPresent(() => grant(ruleset, path, "write", false, hidden));
  for (const access of ["read", "write"] as const) {
    for (const path of grants[access]) {
      try {
        grant(ruleset, path, access, isDirectory(path), hidden);
      } catch (error) {
        throw new Error(`the sandbox cannot ${access} ${path}: ${messageOf(error)}`);
      }
    }
  }
}
