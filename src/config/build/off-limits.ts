import { dirname } from "node:path";
import { portOf } from "../../net/address.ts";
import type { OffLimits } from "../../process/command.ts";
import { missingFeature, probeKernel } from "../../process/sandbox/kernel.ts";
import { isHidden, isWithin, realPath, SYSTEM_SECRETS } from "../../process/sandbox/paths.ts";
import type { AgentConfig, Config } from "../config.ts";
import { type Findings, report } from "../findings.ts";
import type { ServerEntry } from "../options/tools.ts";
import { peek, type Settings } from "../settings.ts";
import type { Entry } from "../sources/entry.ts";
import type { SandboxEntry } from "../values/sandbox.ts";

const POSTGRES_PORT = 5432;
const CREDENTIAL_FILE_VARIABLES = [
  "AWS_WEB_IDENTITY_TOKEN_FILE",
  "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
  "PGPASSFILE",
];

type Process = Pick<Config, "store" | "serve" | "telemetry"> & { readonly agents: readonly Agent[] };
type Agent = Pick<AgentConfig, "servers" | "commands" | "policy">;

const present = <T>(values: readonly (T | undefined | false)[]): T[] => values.filter((value): value is T => !!value);

/** The secrets of the file's other agents and of its listener are no less secret to a command that does not use them. */
export function noteSecretFiles(written: readonly Entry[], findings: Findings): void {
  for (const entry of written) {
    const settings = peek(entry, findings);
    for (const file of [...settings.findings.secretFiles, ...(settings.get("mcp-config") ?? [])]) {
      findings.secretFiles.add(file);
    }
  }
}

function offLimitsOf({ store, serve, telemetry }: Process, settings: Settings): OffLimits {
  const { secretFiles, env } = settings.findings;
  // A resumed run has the settings of the file that it began with, and has not read that file.
  const fromFiles = settings.all.filter(({ layer }) => layer === "file");
  const files = present([
    ...fromFiles.map(({ where }) => where.slice(0, where.lastIndexOf(": "))),
    settings.get("config"),
    ...(settings.get("mcp-config") ?? []),
    settings.get("config-dir"),
    ...secretFiles,
    ...CREDENTIAL_FILE_VARIABLES.map((name) => env[name]),
    store?.type === "sqlite" && store.path,
  ]);
  const ports = present([
    serve && portOf(new URL(serve.url)),
    telemetry.metricsAddr?.port,
    store?.type === "postgres" && Number(URL.parse(store.url)?.port || POSTGRES_PORT),
  ]);
  return { files: [...new Set(files.filter((file) => file.startsWith("/")))], ports };
}

/** What agentd reads, writes or runs outside any sandbox. Whoever could replace one would act with agentd's rights. */
function trustedPaths({ agents }: Process, settings: Settings): string[] {
  const programs = agents.flatMap(({ servers, commands }) => [
    ...servers.flatMap(({ transport }) => (transport.type === "stdio" ? transport : [])),
    ...commands.map(({ command }) => command),
  ]);
  return present([
    process.execPath,
    ...settings.findings.files,
    ...(["output-file", "report-file", "health-file", "record"] as const).map((name) => settings.get(name)),
    ...agents.flatMap(({ policy }) => policy.execPrograms),
    ...programs.map(({ sandbox, argv }) => !sandbox && argv[0]),
  ]).filter((path) => path.startsWith("/"));
}

/** Whether a program that writes in `dir` could change the file at `path`, or where that path leads. */
function leadsThrough(path: string, dir: string): boolean {
  return isWithin(realPath(path), dir) || (path !== "/" && leadsThrough(dirname(path), dir));
}

function checkPaths(sandboxes: readonly SandboxEntry[], hidden: readonly string[], trusted: readonly string[]): void {
  const granted = sandboxes.flatMap(({ read = [], write = [] }) => [...read, ...write]);
  for (const { read = [], write = [], site } of sandboxes) {
    const unseen = [...read, ...write].find((path) => isHidden(realPath(path), hidden.map(realPath)));
    if (unseen) report(site, `${unseen} is agentd's own or holds the system's secrets, so no sandbox may reach it`);
    for (const dir of write.map(realPath)) {
      const held = [...hidden, ...trusted].find((path) => leadsThrough(path, dir));
      if (held) report(site, `a program could replace ${held}, which agentd relies on; keep it outside ${dir}`);
      const link = granted.find((path) => leadsThrough(path, dir) && !isWithin(realPath(path), dir));
      if (link) report(site, `${link} leads out of ${dir} by a link that a program could change; name its target`);
    }
  }
}

/** Reports each sandbox that could not hold. `starts` is false where the programs will run on another machine. */
export function checkSandboxes(agent: Agent, config: Process, settings: Settings, starts: boolean): OffLimits {
  const offLimits = offLimitsOf(config, settings);
  const servers = [
    ...settings.imported.map(({ value }) => value as ServerEntry | undefined),
    ...(settings.get("mcp") ?? []),
  ];
  const inUse = servers.filter((entry) => agent.servers.some(({ name }) => name === entry?.name));
  const sandboxes = present([settings.get("sandbox"), ...inUse.map((entry) => entry?.sandbox)]);
  if (!settings.findings.resolves) return offLimits;
  checkPaths(sandboxes, [...offLimits.files, ...SYSTEM_SECRETS], trustedPaths(config, settings));
  for (const { network = "none", site } of starts ? sandboxes : []) {
    const missing = missingFeature(probeKernel(), network, offLimits.ports);
    if (missing) report(site, missing);
  }
  return offLimits;
}
