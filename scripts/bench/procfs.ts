import { existsSync, readdirSync, readFileSync } from "node:fs";

/** agentd is not dumpable, so only root may read its memory map and its descriptors. */
export const MAY_INSPECT = process.getuid?.() === 0;

/** Empty for a process that has just gone. */
const read = (path: string): string => (existsSync(path) ? readFileSync(path, "utf8") : "");
const threadsOf = (pid: number): string[] =>
  existsSync(`/proc/${pid}`) ? readdirSync(`/proc/${pid}/task`).map((id) => `/proc/${pid}/task/${id}`) : [];

function field(path: string, name: string): number {
  return Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(read(path))?.[1] ?? 0);
}

/** A process and its descendants, zombies included. */
export function treeOf(pid: number): number[] {
  const children = threadsOf(pid).flatMap((thread) => read(`${thread}/children`).match(/\d+/g) ?? []);
  return [pid, ...children.map(Number).flatMap(treeOf)];
}

export function treeMiB(pid: number, kind: "Pss" | "Rss" | "Anonymous"): number {
  return treeOf(pid).reduce((sum, each) => sum + field(`/proc/${each}/smaps_rollup`, kind), 0) / 1024;
}

/** Its highest RSS so far. The figure that a parent gets at the exit would begin at the parent's own. */
export const peakMiB = (pid: number): number => field(`/proc/${pid}/status`, "VmHWM") / 1024;

/** With that of the processes that it has reaped. The kernel counts it in hundredths of a second. */
export function treeCpuMs(pid: number): number {
  const ticks = treeOf(pid).flatMap(
    (each) => read(`/proc/${each}/stat`).split(") ")[1]?.split(" ").slice(11, 15) ?? [],
  );
  return ticks.reduce((sum, count) => sum + Number(count) * 10, 0);
}

/** How often the threads of a whole tree have gone to sleep. Being preempted is the machine's doing. */
export function treeWakes(pid: number): number {
  const threads = treeOf(pid).flatMap(threadsOf);
  return threads.reduce((sum, thread) => sum + field(`${thread}/status`, "voluntary_ctxt_switches"), 0);
}

export const descriptorsOf = (pid: number): number => readdirSync(`/proc/${pid}/fd`).length;
