import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hasChildren, isChild, ownPid } from "../../ffi/libc.ts";

const THREAD_COUNT_FIELD = 17;
const MS_PER_CLOCK_TICK = 10;

/** Undefined for a file that this kernel or this mount does not offer. */
export function readKernelFile(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return undefined;
  }
}

/** A /proc that was mounted for another PID namespace speaks of other processes. */
export function hasOwnProc(): boolean {
  try {
    return readlinkSync("/proc/self") === String(ownPid());
  } catch {
    return false;
  }
}

/** This process's children, zombies too. Empty without /proc. */
export function listChildren(): number[] {
  if (!hasChildren() || !hasOwnProc()) return [];
  // The main thread spawns, and the kernel gives it the orphans. Some kernels are built without this file.
  const candidates = readKernelFile(`/proc/self/task/${process.pid}/children`)?.split(" ") ?? readdirSync("/proc");
  return candidates.map(Number).filter((pid) => pid > 0 && isChild(pid));
}

/** The fields of /proc/PID/stat that follow the name. */
export function statOf(pid: number | "self"): string[] | undefined {
  const stat = readKernelFile(`/proc/${pid}/stat`);
  return stat ? stat.slice(stat.lastIndexOf(")") + 2).split(" ") : undefined;
}

export function hasOneThread(): boolean {
  return statOf("self")?.[THREAD_COUNT_FIELD] === "1";
}

export interface Activity {
  /** It is running, or waits for a CPU or a disk. */
  readonly wantsToRun: boolean;
  readonly cpuMs: number;
}

export function activityOf(pid: number): Activity | undefined {
  const fields = hasOwnProc() && statOf(pid);
  if (!fields) return undefined;
  const [state, userTicks, systemTicks] = [fields[0], Number(fields[11]), Number(fields[12])];
  return { wantsToRun: state === "R" || state === "D", cpuMs: (userTicks + systemTicks) * MS_PER_CLOCK_TICK };
}
