import { basename, dirname } from "node:path";
import type { ToolFilter } from "../../tools/spec.ts";
import { isJsonObject, isText, type Json, type JsonObject, mapTexts, objectOf } from "../../util/json.ts";
import { REDACTED } from "../../util/secrets.ts";
import { matchesGlob } from "../../util/text.ts";
import { attempt, BadValue, childSite, didYouMean, report, type Site } from "../findings.ts";
import { type ServerEntry, server } from "../options/tools.ts";
import type { Setting } from "../settings.ts";
import { path as filePath, text } from "../values/scalars.ts";
import { COMMAS, list } from "../values/shapes.ts";
import {
  EXCLUDE_KEYS,
  INCLUDE_KEYS,
  isDisabled,
  translateServer,
  warnOfSkipped,
  withKnownKeys,
} from "./client-server.ts";
import { holdsText } from "./config-file.ts";
import { readDocument } from "./document.ts";
import { baseOf, readTextFile } from "./text-file.ts";

/** Where clients keep their servers. A dot nests, or is part of the key. */
const LISTS = ["mcpServers", "servers", "mcp_servers", "context_servers", "mcp.servers", "amp.mcpServers"];
/** Tried in turn when there is none of those: opencode's key, then the top of the file. */
const BARE_LISTS = ["mcp", ""];
const TARGET_KEYS = ["command", "url", "httpUrl", "serverUrl", "endpoint"];
/** Lists of servers' names beside the list itself, in Gemini CLI and Claude Code. */
const ALLOWED_SERVERS = ["mcp.allowed", "allowMCPServers"];
const EXCLUDED_SERVERS = ["mcp.excluded", "excludeMCPServers", "disabledMcpjsonServers"];
/** Gemini CLI's lists of tools to hide from every server. */
const EXCLUDED_TOOLS = ["excludeTools", "tools.exclude"];
/** opencode's mappings from `SERVER_TOOL` globs, and the value that hides a tool in each. */
const TOOL_SWITCHES = { tools: false, permission: "deny" };
const OTHER_KEYS = [
  "$schema",
  "inputs",
  ...ALLOWED_SERVERS,
  ...EXCLUDED_SERVERS,
  ...EXCLUDED_TOOLS,
  ...Object.keys(TOOL_SWITCHES),
];
/** A list in one of these directories belongs to the project above it. */
const CLIENT_DIRS = /^\.(vscode|cursor|gemini|codex|claude|roo|kilocode|zed|opencode|amazonq)$/;
/** For the servers, and for each list of names. */
const MAX_ITEMS = 1000;

/** What a file says about all of its servers. */
interface Shared {
  readonly inputs: ReadonlyMap<string, JsonObject>;
  readonly allowedServers?: readonly string[];
  readonly excludedServers?: readonly string[];
  readonly excludedTools?: readonly string[];
  /** Globs of `SERVER_TOOL`. */
  readonly switchedOff: readonly string[];
}

function bounded<T>(items: T[], what: string): T[] {
  if (items.length > MAX_ITEMS) throw new BadValue(`lists more than ${MAX_ITEMS} ${what}`);
  return items;
}

function valueAt(document: JsonObject, key: string): Json | undefined {
  if (key === "") return document;
  return document[key] ?? key.split(".").reduce<Json | undefined>((value, step) => objectOf(value)[step], document);
}

function namesAt(document: JsonObject, keys: readonly string[], site: Site): string[] | undefined {
  const lists = keys.flatMap((key) => {
    const value = valueAt(document, key);
    return value == null ? [] : [list(text("NAME"), COMMAS).read(value, childSite(site, key))];
  });
  return lists.length > 0 ? bounded(lists.flat(), "names") : undefined;
}

function listsIn(document: JsonObject): string[] {
  const named = LISTS.filter((key) => valueAt(document, key) != null);
  const isServer = (value: Json | undefined): boolean =>
    TARGET_KEYS.some((key) => isText([objectOf(value)[key]].flat()[0]));
  const bare = BARE_LISTS.filter((key) => Object.values(objectOf(valueAt(document, key))).some(isServer));
  return named.length > 0 ? named : bare.slice(0, 1);
}

/** A mapping by name, or Continue's list of entries that each have one. */
function serversIn(servers: Json | undefined): [string, Json | undefined][] {
  if (Array.isArray(servers) && servers.every((entry) => isText(objectOf(entry).name))) {
    return servers.map((entry) => [entry.name, entry]);
  }
  if (!isJsonObject(servers)) throw new BadValue("expected a mapping of names to servers");
  // JSON has no comments, so people write them as keys.
  return Object.entries(servers).filter(([name, value]) => isJsonObject(value) || !/^[_/#$]|^inputs$/.test(name));
}

function sharedOf(document: JsonObject, site: Site): Shared {
  const inputs = [document.inputs ?? valueAt(document, "mcp.inputs") ?? []].flat().map(objectOf);
  const switchedOff = Object.entries(TOOL_SWITCHES).flatMap(([key, off]) =>
    Object.entries(objectOf(document[key])).flatMap(([glob, value]) => (value === off ? glob : [])),
  );
  return {
    inputs: new Map(inputs.flatMap((input) => (isText(input.id) ? [[input.id, input]] : []))),
    allowedServers: namesAt(document, ALLOWED_SERVERS, site),
    excludedServers: namesAt(document, EXCLUDED_SERVERS, site),
    excludedTools: namesAt(document, EXCLUDED_TOOLS, site),
    switchedOff: bounded(switchedOff, "tools"),
  };
}

/** What a glob of `SERVER_TOOL` hides of one server's tools. */
function globsWithin(name: string, glob: string): string[] {
  const prefix = `${name.replace(/[^\w-]/g, "_")}_`;
  if (glob.startsWith(prefix)) return [glob.slice(prefix.length)];
  if (glob.endsWith("*") && matchesGlob(glob, prefix)) return ["*"];
  return glob.startsWith("*") ? [glob, glob.replace(/^\*_/, "")] : [];
}

function toolFilter(name: string, theirs: JsonObject, shared: Shared, site: Site): ToolFilter | undefined {
  // Codex's `tools` is a mapping of settings for each tool, and no filter.
  const include = namesAt(isJsonObject(theirs.tools) ? { ...theirs, tools: null } : theirs, INCLUDE_KEYS, site);
  const exclude = [
    ...(namesAt(theirs, EXCLUDE_KEYS, site) ?? []),
    ...(shared.excludedTools ?? []),
    ...shared.switchedOff.flatMap((glob) => globsWithin(name, glob)),
  ];
  return include || exclude.length > 0 ? { include, exclude } : undefined;
}

function readEnvFile(raw: Json, site: Site): Record<string, string> {
  const file = filePath("FILE").read(raw, site);
  if (!site.findings.resolves) return {};
  site.findings.files.add(file);
  site.findings.secretFiles.add(file);
  // Loaded here, as it would slow the start of every job with a list.
  const { parseEnv }: typeof import("node:util") = require("node:util");
  return parseEnv(readTextFile(file)) as Record<string, string>;
}

/** An imported file may hold a token under any name, so nothing that looks random is printed. */
function withoutRandomText(entry: JsonObject): JsonObject {
  const isRandom = (word: string): boolean => word.split(/[\W_]/).some((run) => run.length >= 12 && /\d/.test(run));
  return mapTexts(entry, (text) => text.replace(/[\w+-]{20,}/g, (word) => (isRandom(word) ? REDACTED : word)));
}

/** `raw` is the entry in our own keys, for `--print-config`. */
function readServer(
  name: string,
  written: Json | undefined,
  shared: Shared,
  site: Site,
): { raw: Json; value: ServerEntry } {
  if (!isJsonObject(written)) throw new BadValue("expected a mapping with a command or a url");
  const theirs = withKnownKeys({ ...written, name });
  const isLeftOut = shared.excludedServers?.includes(name) || shared.allowedServers?.includes(name) === false;
  if (isLeftOut || isDisabled(theirs, site))
    return { raw: { name, disabled: true }, value: { name, disabled: true, site } };
  const ours = translateServer(theirs, shared.inputs, site);
  const entry = server.read(ours, site);
  const tools = toolFilter(name, theirs, shared, site);
  const fromFile = theirs.envFile && entry.command ? readEnvFile(theirs.envFile, site) : undefined;
  return {
    raw: { ...withoutRandomText(ours), tools: tools && { ...tools } },
    value: { ...entry, tools, ...(fromFile && { env: { ...fromFile, ...entry.env } }) },
  };
}

/** Another client's server list. Each server becomes a setting of `mcp`. */
export async function readMcpConfig(
  path: string,
  origin: Site,
  cwd: string,
): Promise<(Setting & { readonly value: ServerEntry | undefined })[]> {
  origin.findings.files.add(path);
  const document = await readDocument(path, origin, holdsText);
  if (!document) return [];
  const keys = listsIn(document);
  if (keys.length === 0) {
    const hint =
      Object.keys(document)
        .slice(0, 20)
        .map((key) => didYouMean(key, LISTS))
        .find(Boolean) ?? "";
    report(origin, `${path} lists no MCP server under ${LISTS.join(", ")} or mcp, or by name at its top${hint}`);
    return [];
  }
  const fileSite = { ...origin, where: path, inFile: false };
  const used = new Set([...keys, ...OTHER_KEYS].flatMap((key) => [key, key.split(".")[0]]));
  const unused = Object.keys(document).filter((key) => !used.has(key));
  if (!keys.includes("")) warnOfSkipped(unused, fileSite);
  const shared = attempt(fileSite, () => sharedOf(document, fileSite));
  if (!shared) return [];

  const base = baseOf(path, origin);
  const dir = CLIENT_DIRS.test(basename(base)) ? dirname(base) : base;
  const folders = { workspaceFolder: cwd, workspaceRoot: cwd, workspaceFolderBasename: basename(cwd), cwd };
  const { env: ownEnv } = origin.findings;
  const env = { CLAUDE_PLUGIN_ROOT: dir, CLAUDE_PROJECT_DIR: cwd, ...ownEnv, ...folders, userHome: ownEnv.HOME };
  return keys.flatMap((key) => {
    const listSite = key ? { ...origin, where: `${path}: ${key}` } : fileSite;
    const servers = attempt(listSite, () => bounded(serversIn(valueAt(document, key)), "servers")) ?? [];
    return servers.map(([name, theirs]) => {
      const where = `${path}: ${key && `${key}.`}${name}`;
      const secrets = new Set<string>();
      const site = { where, dir, inFile: true, imported: true, findings: { ...origin.findings, env, secrets } };
      const { raw = null, value } = attempt(site, () => readServer(name, theirs, shared, site)) ?? {};
      return { name: "mcp", layer: "file", where, dir, raw, value, secrets };
    });
  });
}
