import { parseCron } from "../../triggers/cron.ts";
import { UTC, zoneNamed } from "../../util/time-zone.ts";
import { COMMAND_NAMES, DAEMONS, JOBS, MODES, RUNNERS, SERVICES } from "../commands.ts";
import type { Config } from "../config.ts";
import { BadValue, quote, type Site } from "../findings.ts";
import { absolutePath, literalSecret, readSecretFile, withoutReferences } from "../values/references.ts";
import {
  boolean,
  bytes,
  dollars,
  duration,
  integer,
  type Kind,
  oneOf,
  path,
  scalar,
  textOf,
} from "../values/scalars.ts";
import { COMMAS, list, refine } from "../values/shapes.ts";
import { noteUrlSecrets } from "../values/url.ts";
import { type Options, sharing } from "./option.ts";

const callCap = scalar({
  hint: "GLOB=N",
  standIn: "*=1",
  parse(value) {
    const [, glob, calls] = /^([^=\s]+) *= *(\d{1,9})$/.exec(value) ?? [];
    if (!glob) throw new BadValue(`${quote(value)} is not GLOB=N, such as mail.send=3`);
    return { glob, calls: Number(calls) };
  },
});

export const LIMITS = sharing({ uses: RUNNERS }, {
  ...sharing({ reloads: true, portable: true }, {
    "max-steps": { kind: integer(1), default: "50", keys: ["limits.max_steps"], help: "Model calls for each agent" },
    "max-tokens": { kind: integer(1), default: "10000000", keys: ["limits.max_tokens"], help: "Tokens for each run" },
    "max-cost": { kind: dollars, keys: ["limits.max_cost"], help: "US dollars for each run" },
    "daily-cost": { kind: dollars, keys: ["limits.daily_cost"], help: "US dollars for the agent's runs in a day" },
    "monthly-cost": { kind: dollars, keys: ["limits.monthly_cost"], help: "US dollars for its runs in a month" },
    "max-calls": { kind: list(callCap, COMMAS), repeats: true, help: "Calls to such tools for each run" },
    deadline: { kind: duration(), default: "10m", keys: ["limits.deadline_secs"], help: "Time for each run" },
    "retry-for": {
      kind: duration(0),
      default: "2m",
      help: "How long to retry a model or a webhook that is busy or down",
    },
    "max-depth": { kind: integer(0, 16), default: "4", keys: ["limits.max_depth"], help: "Levels of subagents" },
  } satisfies Options),
  "tree-token-budget": { kind: integer(1), help: "Tokens for the whole process, which then drains and exits 7" },
} satisfies Options);

export const cron = scalar<string>({
  hint: "EXPRESSION",
  standIn: "@daily",
  show: (value) => value,
  parse(value) {
    const parsed = parseCron(value);
    if ("problem" in parsed) throw new BadValue(`${quote(value)} ${parsed.problem}`);
    return value;
  },
});

export const timezone = scalar<string>({
  hint: "ZONE",
  standIn: UTC,
  show: (value) => value,
  parse(value) {
    const zone = zoneNamed(value);
    if (!zone) throw new BadValue(`${quote(value)} is not an IANA time zone, such as Europe/Berlin or UTC`);
    return zone;
  },
});

export const resource = scalar({
  hint: "[SERVER=]URI",
  standIn: "unresolved:",
  parse(value, site) {
    const [, server, uri] = /^(?:([^=:]+)=)?([a-z][a-z\d+.-]*:.*)$/i.exec(value) ?? [];
    if (!uri) throw new BadValue(`${quote(value)} is not [SERVER=]URI, such as fs=file:///inbox`);
    return { server, uri, site };
  },
});

const resources = list(resource, /\n|,(?=\s*(?:[\w.-]+=)?[a-z][a-z\d+.-]*:\/\/)/i);

export const MODE = {
  mode: {
    kind: oneOf(["once", "loop", "schedule", "reactive"]),
    default: "once",
    uses: MODES,
    help: "One job, or a daemon that runs again, on a schedule or on events",
  },
  interval: {
    kind: duration(0),
    reloads: true,
    uses: ["loop", "schedule", "serve"],
    help: "The pause in a loop, or a schedule's period",
  },
  cron: { kind: cron, reloads: true, uses: ["schedule", "serve"], help: "A five-field schedule, in --timezone" },
  timezone: {
    kind: timezone,
    default: UTC,
    uses: RUNNERS,
    reloads: true,
    portable: true,
    help: "The time zone of schedules, of budgets, and of the date that the model is told",
  },
  "max-runs": { kind: integer(1), uses: DAEMONS, help: "Exit 0 after this many triggered runs" },
  subscribe: {
    kind: resources,
    repeats: true,
    reloads: true,
    uses: ["reactive", "serve"],
    help: "Run when a resource changes",
  },
  continue: {
    kind: resources,
    repeats: true,
    reloads: true,
    uses: ["reactive", "serve"],
    help: "Like --subscribe, with one conversation for all of the resource's runs",
  },
  debounce: {
    kind: duration(0),
    default: "0s",
    reloads: true,
    uses: ["reactive", "serve"],
    help: "How long to let updates settle",
  },
  "max-concurrent": { kind: integer(1), default: "8", uses: [...SERVICES, "eval run"], help: "Runs at a time" },
  "outage-timeout": {
    kind: duration(),
    default: "5m",
    uses: SERVICES,
    help: "How long runs are queued again in an outage, after which the process exits 4 or 6",
  },
  "watch-config": {
    kind: boolean,
    default: "false",
    uses: SERVICES,
    help: "Reload when the config, instruction or MCP files change, and on SIGHUP",
  },
} satisfies Options;

function parseStore(value: string, site: Site): NonNullable<Config["store"]> {
  if (/^postgres(ql)?:\/\//i.test(value)) {
    const url = URL.parse(value);
    // A password that was cut at one of these would be quoted as the database's name.
    if (
      !url ||
      `${url.pathname}${url.hash}`.includes("@") ||
      (!url.username && !url.pathname && url.search.includes("@"))
    )
      throw new BadValue("is not a valid PostgreSQL URL; percent-encode any of / ? # @ in the password");
    noteUrlSecrets(url, site);
    return { type: "postgres", url: value };
  }
  const file = value.replace(/^sqlite:(\/\/)?/i, "");
  // Another driver's URL, or libpq's `host=… password=…`, must not become the name of a file.
  if (file.includes("://") || /^([a-z][a-z\d+]*:|:memory:|\w+=)/i.test(file))
    throw new BadValue("expected a SQLite file's path or postgres://…");
  return { type: "sqlite", path: absolutePath(file, site) };
}

const anyStore = scalar({ hint: "PATH|postgres://…", standIn: "postgres://unresolved.invalid", parse: parseStore });

const store: typeof anyStore = {
  ...anyStore,
  read(raw, site) {
    const hasPassword = /^\w+:\/\/[^:/]*:.+@|[?&]password=[^&]/.test(withoutReferences(textOf(raw)));
    if (site.inFile && hasPassword) throw literalSecret("database_url");
    return anyStore.read(raw, site);
  },
};

const cgroup: Kind<string> = scalar({
  hint: "auto|PATH",
  standIn: "auto",
  parse: (value, site) => (value.toLowerCase() === "auto" ? "auto" : absolutePath(value, site)),
});

const retention = scalar({
  hint: "DURATION|forever",
  schema: duration().schema,
  standIn: "forever",
  parse: (value, site) => (value.toLowerCase() === "forever" ? "forever" : duration(1000).read(value, site)),
});

export const LIFECYCLE = {
  ...sharing({ uses: RUNNERS }, {
    "drain-timeout": { kind: duration(), default: "25s", help: "How long a drain may take, all told" },
    "pod-grace": {
      kind: duration(),
      variables: ["AGENTD_POD_GRACE_SECONDS", "AGENT_POD_GRACE_SECONDS"],
      help: "The scheduler's time from TERM to KILL, which the drain must fit inside",
    },
    "budget-exit-code": { kind: integer(0, 255), help: "The exit code in place of 3 and 7" },
    "cancel-exit-code": {
      kind: integer(0, 255),
      default: "1",
      uses: [...JOBS, "chat", "eval run"],
      help: "The exit code of a job that a drain cut short",
    },
    cgroup: { kind: cgroup, help: "A delegated cgroup v2 directory to keep the process tree in" },
    "cgroup-memory-max": { kind: bytes, needs: "cgroup", help: "The tree's memory limit" },
    "cgroup-pids-max": { kind: integer(1), needs: "cgroup", help: "The tree's limit on processes and threads" },
  } satisfies Options),
  store: { kind: store, help: "Where runs are kept: a SQLite file or a PostgreSQL database" },
  "store-file": {
    kind: refine(path("FILE"), (file, site) => parseStore(readSecretFile(file, site), site)),
    help: "A file that holds the store's URL",
  },
  "database-url": {
    kind: store,
    foreign: true,
    variables: ["DATABASE_URL"],
    uses: COMMAND_NAMES,
    help: "The commands' store, without --store",
  },
  retention: {
    kind: retention,
    uses: SERVICES,
    help: "Delete sessions that have been idle this long; when unset, nothing is deleted",
  },
  "wait-timeout": {
    kind: duration(),
    default: "300s",
    uses: [...JOBS, "chat", "eval run"],
    help: "How long to wait for a run that another process holds",
  },
} satisfies Options;
