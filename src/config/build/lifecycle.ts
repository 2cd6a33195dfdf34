import { isAbsolute, join } from "node:path";
import { LISTENERS, MODES, type Needs, SERVERS, type Use } from "../commands.ts";
import type { Config } from "../config.ts";
import type { Settings } from "../settings.ts";
import { isFolder } from "../sources/text-file.ts";
import { formatDuration } from "../values/duration.ts";
import { hasReference } from "../values/references.ts";

/** Kubernetes and ECS wait this long between TERM and KILL unless told otherwise. */
const USUAL_GRACE_MS = 30_000;

export function buildStore(settings: Settings, use: Use, { needsModel, createsStore }: Needs): Config["store"] {
  const option = settings.stronger("store", "store-file") ?? (settings.given("database-url") && "database-url");
  if (option) {
    const store = settings.get(option);
    if (store?.type === "sqlite" && isFolder(store.path)) {
      settings.report(option, `${store.path} is a directory; name a file in it`);
    }
    // A mistyped path would otherwise show an empty store.
    return store?.type === "sqlite" && !needsModel && !createsStore ? { ...store, mustExist: true } : store;
  }
  if (MODES.includes(use)) return undefined;
  const { XDG_STATE_HOME = "", HOME } = settings.findings.env;
  const stateDir = isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : HOME && join(HOME, ".local/state");
  if (stateDir) return { type: "sqlite", path: join(stateDir, "agentd/agentd.db") };
  settings.report("store", "is needed, since DATABASE_URL, XDG_STATE_HOME and HOME are all unset");
  return undefined;
}

/** Nothing is deleted without `--retention`. On PostgreSQL only the maintenance role takes that option. */
export function buildRetention(settings: Settings, use: Use, store: Config["store"]): Config["retention"] {
  const prunes = settings.get("role") === "maintenance" || (LISTENERS.includes(use) && store?.type === "sqlite");
  const ms = settings.get("retention") ?? "forever";
  // The API shares its default file with `run` and `chat`, whose history is not its to delete.
  if (prunes) return ms === "forever" ? undefined : { ms, sparesLocal: SERVERS.includes(use) };
  settings.refuseFlag(
    "retention",
    "cannot act here; it is for worker --role maintenance, and serve, api or a daemon on SQLite",
  );
  return undefined;
}

export function checkDrain(settings: Settings): void {
  const drainMs = settings.get("drain-timeout");
  const graceMs = settings.get("pod-grace");
  const drain = formatDuration(drainMs);
  const isKnown =
    settings.findings.resolves || !hasReference(String(settings.given("pod-grace")?.raw), settings.site("pod-grace"));
  if (graceMs !== undefined && drainMs >= graceMs && isKnown) {
    const grace = `${formatDuration(graceMs)} (${settings.site("pod-grace").where})`;
    settings.report("drain-timeout", `${drain} must be below the grace of ${grace}, or KILL would cut the drain short`);
  } else if (graceMs === undefined && drainMs >= USUAL_GRACE_MS) {
    settings.warn("drain-timeout", `${drain} outlasts the usual 30s from TERM to KILL; set --pod-grace`);
  }
}

export function buildCgroup(settings: Settings): Config["cgroup"] {
  const path = settings.get("cgroup");
  if (path)
    return { path, memoryMaxBytes: settings.get("cgroup-memory-max"), pidsMax: settings.get("cgroup-pids-max") };
  for (const name of ["cgroup-memory-max", "cgroup-pids-max"] as const) {
    if (settings.given(name)) settings.warn(name, "limits nothing without --cgroup");
  }
  return undefined;
}
