import { existsSync, mkdtempSync, readdirSync, readFileSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { defer } from "./cleanup.ts";
import { until } from "./wait.ts";

export const subgroupsOf = (dir) =>
  readdirSync(dir, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? [join(dir, entry.name)] : []));

/** Whether it is gone. */
export function removeCgroup(dir) {
  try {
    subgroupsOf(dir).forEach(removeCgroup);
    rmdirSync(dir);
  } catch {}
  return !existsSync(dir);
}

/** A cgroup for the current test, and a wrapper that starts a command in it. */
export function newCgroup(parent) {
  const dir = mkdtempSync(join(parent, "agentd-test-"));
  defer(() => until(() => removeCgroup(dir), "the cgroup to empty"));
  return { dir, wrapper: ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', dir] };
}

/** This process's cgroup in one hierarchy, if cgroups can be made under it. */
export function writableCgroup(hierarchy, mounts, marker) {
  const path = readFileSync("/proc/self/cgroup", "utf8").match(new RegExp(`^\\d+:${hierarchy}:(.*)$`, "m"))?.[1];
  const dir = mounts.map((mount) => `${mount}${path}`).find((dir) => existsSync(join(dir, marker)));
  try {
    return dir && removeCgroup(mkdtempSync(join(dir, "agentd-test-"))) ? dir : undefined;
  } catch {
    return undefined;
  }
}

export const V2 = writableCgroup("", ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"], "cgroup.controllers");
