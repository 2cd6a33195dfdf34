import { join } from "node:path";
import { DEFAULT_WIRE } from "./mock-wires.ts";
import type { Contender, JobTarget, ServiceTarget } from "./scenario.ts";

const ROOT = join(import.meta.dir, "../..");
const AI_SDK = join(import.meta.dir, "peers/ai-sdk");
const DBOS = join(import.meta.dir, "peers/dbos");
const OPENCODE = join(import.meta.dir, "peers/opencode");
export const SANDBOX_RUNTIME = join(import.meta.dir, "peers/sandbox-runtime");
const BUILT = join(ROOT, "dist/bench");
const INSTALLED = join(ROOT, "dist/bench-installed");
const BUILDS = { bytecode: ["--bytecode"], aot: ["--aot", "--trim-locales=en"] };
// DBOS loads these only for telemetry and its cloud, which are off.
const DBOS_OPTIONAL = ["@opentelemetry/*", "winston", "winston-transport", "@dbos-inc/dbos-enterprise"];
// Room for 50 results of 20 KB, so that agentd compacts nothing and sends as much as its peers do.
const WHOLE_HISTORY = ["--context-window", "1000000"];

interface Selection {
  peers: boolean;
  opencode: boolean;
  agentd1?: string;
}

function run(cwd: string, ...argv: string[]): void {
  const { success, stderr } = Bun.spawnSync(argv, { cwd });
  if (!success) throw new Error(`${argv.join(" ")} failed:\n${stderr}`);
}

const bun = (cwd: string, ...args: string[]): void => run(cwd, process.execPath, ...args);

/** The way a binary was written sets the size of its pages in the kernel's cache, which moves its start by a tenth. */
function installAlike(binaries: string[]): void {
  run(ROOT, "install", "-D", "-t", INSTALLED, ...binaries);
  run(ROOT, "sync", "--file-system", INSTALLED);
}

function compile(peer: string, entry: string, name: string, flags: string[]): void {
  const binary = join(BUILT, name);
  const inputs = [...new Bun.Glob("*.{ts,lock}").scanSync(peer)].map((path) => Bun.file(join(peer, path)).lastModified);
  if (Bun.file(binary).size > 0 && Bun.file(binary).lastModified > Math.max(...inputs)) return;
  bun(peer, "build", "--compile", "--minify", ...flags, entry, "--outfile", binary);
}

/** The only step that needs the network. */
export function buildContenders({ peers, opencode }: Selection): void {
  bun(ROOT, "scripts/build-static.ts");
  if (opencode) bun(OPENCODE, "install", "--frozen-lockfile");
  installAlike([join(ROOT, "dist/agentd"), ...(peers ? buildPeers() : [])]);
}

function buildPeers(): string[] {
  for (const peer of [AI_SDK, DBOS, SANDBOX_RUNTIME]) bun(peer, "install", "--frozen-lockfile");
  for (const [build, flags] of Object.entries(BUILDS)) {
    compile(AI_SDK, "agent.ts", `ai-sdk-${build}`, flags);
    compile(AI_SDK, "any-wire.ts", `ai-sdk-${build}-any-wire`, flags);
    const dbosFlags = [...flags, ...DBOS_OPTIONAL.map((name) => `--external=${name}`)];
    compile(DBOS, "agent.ts", `dbos-${build}`, dbosFlags);
    compile(DBOS, "fan-out.ts", `dbos-${build}-fan-out`, dbosFlags);
  }
  compile(AI_SDK, "empty.ts", "empty", BUILDS.aot);
  return [...new Bun.Glob("*").scanSync({ cwd: BUILT, absolute: true })];
}

/** The product comes first. */
export function listContenders({ peers, opencode, agentd1 }: Selection): Contender[] {
  return [
    { ...agentd("agentd", join(INSTALLED, "agentd")), ours: true },
    ...(peers ? [aiSdk("bytecode"), aiSdk("aot"), dbos("bytecode"), dbos("aot"), emptyProgram()] : []),
    ...(agentd1 ? [plainJobsOnly(agentd("agentd 1.x", agentd1))] : []),
    ...(opencode ? [plainJobsOnly(opencodeRun())] : []),
  ];
}

const isPlain = ({ wire, mcpCommand }: JobTarget): boolean => wire === DEFAULT_WIRE && !mcpCommand;

function plainJobsOnly(contender: Contender): Contender {
  return { ...contender, service: undefined, job: (target) => (isPlain(target) ? contender.job?.(target) : undefined) };
}

export function agentFlags({
  prompt,
  modelUrl,
  mcpUrl,
  mcpCommand,
  maxSteps,
  workflow,
}: JobTarget & Pick<ServiceTarget, "workflow">): string[] {
  return [
    ...(workflow ? ["--workflow", workflow] : ["--instruction", prompt]),
    ...["--intelligence", modelUrl, "--model", "mock"],
    ...["--mcp", `bench=${mcpCommand ?? mcpUrl}`, "--max-steps", `${maxSteps}`],
  ];
}

export function agentd(name: string, binary: string): Contender {
  return {
    name,
    binary,
    ours: false,
    version: { argv: [binary, "--version"] },
    badConfig: { argv: [binary, "--instruction", "Do it.", "--intelligence", "not-a-url"], exitCode: 2 },
    job: (target) => ({ argv: [binary, ...agentFlags(target)] }),
    service: (target) => ({
      argv: [
        ...[binary, ...agentFlags(target), ...WHOLE_HISTORY, "--store", target.store],
        ...["--mode", "reactive", "--max-concurrent", `${target.slots}`],
        ...["--serve", "http://127.0.0.1:0", "--serve-rate", "1000000"],
      ],
    }),
  };
}

function aiSdk(build: keyof typeof BUILDS): Contender {
  const binary = join(INSTALLED, `ai-sdk-${build}`);
  return {
    name: `AI SDK, ${build}`,
    binary,
    ours: false,
    version: { argv: [binary, "--version"] },
    badConfig: { argv: [binary, "--prompt", "Do it."], exitCode: 2 },
    job(target) {
      const { prompt, modelUrl, mcpUrl, mcpCommand = mcpUrl, maxSteps } = target;
      const flags = ["--prompt", prompt, "--model-url", modelUrl, "--mcp", mcpCommand, "--max-steps", `${maxSteps}`];
      return { argv: [isPlain(target) ? binary : `${binary}-any-wire`, ...flags] };
    },
  };
}

/** DBOS Transact for TypeScript has no store but PostgreSQL. */
function dbos(build: keyof typeof BUILDS): Contender {
  const binary = join(INSTALLED, `dbos-${build}`);
  // Bun would hold all but 256 requests back.
  const env = { BUN_CONFIG_MAX_HTTP_REQUESTS: "65535" };
  return {
    name: `DBOS, ${build}`,
    binary,
    ours: false,
    service: ({ modelUrl, mcpUrl, store, workflow }) =>
      store.startsWith("postgres:")
        ? {
            argv: [workflow ? `${binary}-fan-out` : binary, "--model-url", modelUrl, "--mcp", mcpUrl, "--store", store],
            env,
          }
        : undefined,
  };
}

/** The floor for start-up time. */
function emptyProgram(): Contender {
  const binary = join(INSTALLED, "empty");
  const argv = [binary];
  return { name: "empty Bun program", binary, ours: false, version: { argv }, badConfig: { argv, exitCode: 0 } };
}

// Everything that opencode would fetch, and its install of the plugin package, is off.
const OPENCODE_OFFLINE = {
  OPENCODE_DISABLE_AUTOUPDATE: "1",
  OPENCODE_DISABLE_MODELS_FETCH: "1",
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
  OPENCODE_DISABLE_PROJECT_CONFIG: "1",
  OPENCODE_PURE: "1",
  npm_config_offline: "true",
};

function opencodeConfig({ modelUrl, mcpUrl }: JobTarget): object {
  return {
    model: "bench/mock",
    enabled_providers: ["bench"],
    provider: { bench: { npm: "@ai-sdk/openai-compatible", options: { baseURL: modelUrl }, models: { mock: {} } } },
    mcp: { bench: { type: "remote", url: mcpUrl, oauth: false } },
    autoupdate: false,
    share: "disabled",
    snapshot: false,
  };
}

function opencodeRun(): Contender {
  const binary = join(OPENCODE, "node_modules/opencode-linux-x64/bin/opencode");
  const withConfig = (config: object) => ({ ...OPENCODE_OFFLINE, OPENCODE_CONFIG_CONTENT: JSON.stringify(config) });
  // A given title saves it a model call.
  const argv = [binary, "run", "--title", "bench"];
  return {
    name: "opencode",
    binary,
    ours: false,
    maxRounds: 3,
    version: { argv: [binary, "--version"], env: OPENCODE_OFFLINE },
    badConfig: { argv: [...argv, "Do it."], env: withConfig({ model: 1 }), exitCode: 1 },
    job: (target) => ({ argv: [...argv, target.prompt], env: withConfig(opencodeConfig(target)) }),
  };
}
