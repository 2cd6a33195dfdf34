import { existsSync } from "node:fs";
import type { Remote } from "../../net/remote.ts";
import type { Command } from "../../process/command.ts";
import type { PeerSpec, ServerSpec, Tag } from "../../tools/spec.ts";
import type { Subscription } from "../../triggers/trigger.ts";
import { attempt, BadValue, didYouMean, once, report, type Site } from "../findings.ts";
import { HTTP_KEYS, type ServerEntry, STDIO_KEYS } from "../options/tools.ts";
import type { Settings } from "../settings.ts";
import { noteCommandSecrets, programPath, splitCommand } from "../values/command-line.ts";
import { credentialsOf } from "../values/credentials.ts";
import { absolutePath, expand, variableValue } from "../values/references.ts";
import { checkRoute } from "./remote.ts";
import { sandboxOf } from "./sandbox.ts";

const hasTarget = (entry: ServerEntry): boolean => Boolean(entry.command ?? entry.endpoint ?? entry.url);

/** A new target drops what belonged to the old one: its type, its arguments, and the other transport's keys. */
function overlay(lower: ServerEntry, upper: ServerEntry): ServerEntry {
  const dropped = hasTarget(upper)
    ? ["type", "disabled", "args", "endpoint", "url", ...(upper.command ? HTTP_KEYS : STDIO_KEYS)]
    : [];
  // An agent's own server only shares a name with the top level's, so it gets none of that one's credentials.
  if (upper.site.inAgent && hasTarget(upper)) dropped.push(...HTTP_KEYS, "env");
  if (upper.token ?? upper.token_file) dropped.push("token", "token_file");
  const kept: Partial<ServerEntry> = Object.fromEntries(
    Object.entries(lower).filter(([key]) => !dropped.includes(key)),
  );
  return {
    ...kept,
    ...upper,
    ...(kept.env && { env: { ...kept.env, ...upper.env } }),
    ...(kept.headers && { headers: { ...kept.headers, ...upper.headers } }),
  };
}

function mergeByName(entries: readonly ServerEntry[]): ServerEntry[] {
  const listOf = ({ site }: ServerEntry): string => site.where.replace(/\[\d+\]$/, "");
  const merged = new Map<string, ServerEntry>();
  for (const entry of entries) {
    const lower = merged.get(entry.name);
    if (lower && hasTarget(lower) && hasTarget(entry) && listOf(lower) === listOf(entry)) {
      report(entry.site, `the name ${entry.name} is used twice`);
    }
    merged.set(entry.name, lower ? overlay(lower, entry) : entry);
  }
  return [...merged.values()];
}

function refuseKeys(entry: ServerEntry, keys: readonly string[], transport: string): void {
  const stray = keys.filter((key) => key in entry);
  if (stray.length > 0) throw new BadValue(`${stray.join(" and ")} cannot act with ${transport}`);
}

function commandOf(entry: ServerEntry, line: string, site: Site, cwd: string | undefined): Command {
  // A program's path may hold spaces and quotes.
  const isOnePath = /^[/~.$].*\//.test(line) && (entry.args?.length || existsSync(absolutePath(line, site)));
  const words = isOnePath ? [line] : splitCommand(line);
  const env = { ...entry.env };
  while (words.length > 1 && /^[A-Za-z_]\w*=/.test(words[0] ?? "")) {
    const [name = "", value = ""] = words.shift()?.split(/=(.*)/s) ?? [];
    env[name] = variableValue(name, value, site);
  }
  const [program, ...args] = words.map((word) => expand(word, site));
  if (!program) throw new BadValue("the command is empty");
  if (/^[\w.-]+:\d+(\/|$)/.test(program)) throw new BadValue("a server's URL starts with http:// or https://");
  const argv = [programPath(program, entry.cwd, site), ...args, ...(entry.args ?? [])];
  if ([...argv, ...Object.values(env)].some((word) => word.includes("\0"))) throw new BadValue("holds a NUL character");
  if (entry.cwd && site.findings.resolves && !entry.optional && !existsSync(entry.cwd)) {
    throw new BadValue(`its cwd, ${entry.cwd}, does not exist`);
  }
  noteCommandSecrets({ argv, env }, site);
  return { argv, env, cwd: entry.cwd ?? cwd, sandbox: entry.sandbox && sandboxOf(entry.sandbox) };
}

function remoteOf(entry: ServerEntry, settings: Settings): Remote {
  if (entry.endpoint && entry.url) throw new BadValue("endpoint and url say the same; keep one");
  const url = entry.endpoint ?? entry.url;
  if (!url) throw new BadValue(`${entry.name} has no endpoint or command, here or in another layer`);
  const remote = { url: url.href, credentials: credentialsOf(entry) };
  checkRoute(remote, entry.site, settings);
  return remote;
}

function transportOf(entry: ServerEntry, settings: Settings, cwd: string | undefined): ServerSpec["transport"] {
  const { command, type = command ? "stdio" : "http" } = entry;
  if (type !== "stdio") {
    const remote = remoteOf(entry, settings);
    refuseKeys(entry, STDIO_KEYS, "a URL");
    return { type, ...remote };
  }
  if (!command) throw new BadValue("type stdio needs a command");
  refuseKeys(entry, HTTP_KEYS, "a command");
  return { type, ...commandOf(entry, command.line, command.site, cwd) };
}

async function readList(path: string, settings: Settings, cwd = process.cwd()) {
  const { problems } = settings.findings;
  const problemsBefore = problems.length;
  const servers = await (await import("../sources/mcp-config.ts")).readMcpConfig(
    path,
    settings.site("mcp-config"),
    cwd,
  );
  return { servers, isComplete: problems.length === problemsBefore };
}

/** Written servers override an imported list, except that an agent's own list overrides the top level's servers. */
function weakestFirst(imported: readonly ServerEntry[], settings: Settings): ServerEntry[] {
  const written = settings.get("mcp") ?? [];
  if (!settings.given("mcp-config")?.inAgent) return [...imported, ...written];
  const isShared = ({ site }: ServerEntry): boolean => site.inFile && !site.inAgent;
  const own = imported.map((entry): ServerEntry => ({ ...entry, site: { ...entry.site, inAgent: true } }));
  const shared = written.filter(isShared);
  // A name that the top level disables stays off, whichever list has it.
  const disabled = shared
    .filter((entry) => entry.disabled && !hasTarget(entry))
    .map(({ name, site }): ServerEntry => ({ name, site, disabled: true }));
  return [...shared, ...own, ...disabled, ...written.filter((entry) => !isShared(entry))];
}

/** `cwd` is set when commands are to start elsewhere than in this process's directory. */
export async function buildServers(
  settings: Settings,
  cwd: string | undefined,
): Promise<{ servers: ServerSpec[]; peers: PeerSpec[]; subscriptions: Subscription[] }> {
  const imported: ServerEntry[] = [];
  // While some entries are unreadable, a name that is missing may be one of theirs.
  let isComplete = !settings.isBad("mcp") && !settings.isBad("a2a-peer");
  for (const path of settings.get("mcp-config") ?? []) {
    const list = await once(settings.findings, `mcp-config ${path}`, () => readList(path, settings, cwd));
    settings.imported.push(...list.servers);
    imported.push(...list.servers.flatMap(({ value }) => value ?? []));
    isComplete &&= list.isComplete;
  }
  const usable = (entry: ServerEntry): boolean => !entry.disabled && (isComplete || hasTarget(entry));
  const listed = mergeByName(weakestFirst(imported, settings));
  const chosen = settings.get("servers");
  const serverEntries = listed.filter(({ name }) => chosen?.includes(name) ?? true);
  const peerEntries = mergeByName(settings.get("a2a-peer") ?? []);
  const checkName = (name: string, site: Site, entries: readonly ServerEntry[]): void => {
    const names = entries.map((entry) => entry.name);
    if (isComplete && !names.includes(name)) report(site, `no server is named ${name}${didYouMean(name, names)}`);
  };

  for (const name of chosen ?? []) checkName(name, settings.site("servers"), listed);
  const taggings = settings.get("mcp-tags") ?? [];
  for (const { name, site } of taggings) checkName(name, site, [...listed, ...peerEntries]);
  const tagsOf = ({ name, tags = [] }: ServerEntry): Tag[] => [
    ...new Set([...tags, ...taggings.filter((tagging) => tagging.name === name).flatMap((tagging) => tagging.tags)]),
  ];
  const build = <T>(entries: readonly ServerEntry[], rest: (entry: ServerEntry) => T) =>
    entries
      .filter(usable)
      .flatMap((entry) => attempt(entry.site, () => [{ name: entry.name, tags: tagsOf(entry), ...rest(entry) }]) ?? []);

  const checkSubscription = (server: string | undefined, site: Site): void => {
    if (server) checkName(server, site, serverEntries.filter(usable));
    else if (isComplete && !serverEntries.some(usable)) report(site, "there is no server to subscribe to; add --mcp");
  };
  for (const { subscribe } of settings.get("triggers") ?? []) {
    if (subscribe) checkSubscription(subscribe.server, subscribe.site);
  }
  const subscriptions = new Map<string, Subscription>();
  for (const option of ["subscribe", "continue"] as const) {
    for (const { server, uri, site } of settings.get(option) ?? []) {
      checkSubscription(server, site);
      subscriptions.set(`${server}=${uri}`, { server, uri, continues: option === "continue" });
    }
  }
  return {
    servers: build(serverEntries, (entry) => ({
      optional: entry.optional ?? false,
      tools: entry.tools,
      transport: transportOf(entry, settings, cwd),
    })),
    peers: build(peerEntries, (entry) => remoteOf(entry, settings)),
    subscriptions: [...subscriptions.values()],
  };
}
