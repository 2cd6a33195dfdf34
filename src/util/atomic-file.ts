import {
  closeSync,
  existsSync,
  fchmodSync,
  fchownSync,
  fsyncSync,
  lstatSync,
  openSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { codeOf, messageOf } from "./fault.ts";
import { followLinks } from "./links.ts";

function copyAccess({ uid, gid, mode }: Stats, fd: number): void {
  try {
    fchownSync(fd, process.getuid?.() === 0 ? uid : -1, gid);
    // The umask has narrowed the mode that the file was made with.
    fchmodSync(fd, mode & 0o777);
  } catch {
    // The group is not ours to give, or the file system has no owners. The narrower mode stays.
  }
}

/** A reader sees the old file or the new one, which keeps its mode and owner. A link at `path` is replaced. */
export function replaceFile(path: string, text: string, { flush }: { flush: boolean }): void {
  const found = lstatSync(path, { throwIfNoEntry: false });
  const existing = found?.isSymbolicLink() ? undefined : found;
  if (existing && !existing.isFile()) throw new Error("it is not a regular file");
  const draft = `${path}.${process.pid}.tmp`;
  try {
    // Made anew, so that a link left under this name in a shared directory is not followed.
    rmSync(draft, { force: true });
    const fd = openSync(draft, "wx", existing && existing.mode & 0o777);
    try {
      if (existing) copyAccess(existing, fd);
      writeFileSync(fd, text);
      if (flush) fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    // A file that is itself a mount, as a container's termination log is, cannot be renamed over.
    if (codeOf(error) !== "EBUSY") throw error;
    writeFileSync(path, text);
  }
}

/** Writes through a link, and waits for the disk. */
export function writeAtomically(path: string, text: string): void {
  try {
    replaceFile(existsSync(path) ? followLinks(path) : path, text, { flush: true });
  } catch (error) {
    throw new Error(`cannot write ${path}: ${messageOf(error)}`);
  }
}
