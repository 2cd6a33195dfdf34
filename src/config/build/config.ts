import type { Clock } from "../../util/clock.ts";
import type { Json } from "../../util/json.ts";
import { needsOf, type Use } from "../commands.ts";
import type { AgentConfig, Config, Invocation } from "../config.ts";
import { portableOf } from "../describe.ts";
import type { Settings } from "../settings.ts";
import type { Entry } from "../sources/entry.ts";
import { isStream } from "../sources/text-file.ts";
import { UNRESOLVED_PATH } from "../values/references.ts";
import { type AgentDraft, buildAgent } from "./agent.ts";
import { buildCgroup, buildRetention, buildStore, checkDrain } from "./lifecycle.ts";
import { hasSandbox } from "./sandbox.ts";
import { buildServe } from "./serving.ts";
import { buildTelemetry } from "./telemetry.ts";
import { readTexts, refuseHeldSecrets, type TextOptions } from "./texts.ts";
import { buildTuning } from "./tuning.ts";
import { checkUnusedFlags } from "./unused-flags.ts";

interface BuildOptions extends Pick<TextOptions, "stdin"> {
  /** What a reload replaces. */
  readonly earlier?: Config;
  readonly use: Use;
  /** Every setting in every layer, in force or not. */
  readonly written: readonly Entry[];
  readonly invocation: Invocation;
  readonly stdinIsTerminal: boolean;
  readonly clock: Pick<Clock, "now">;
  readonly stderrIsTerminal: boolean;
  /** Set when a stored run is continued: its instruction or workflow, and the directory that it began in. */
  readonly stored?: { readonly cwd: string; readonly instruction?: string; readonly workflow?: Json };
}

/** A written file is replaced whole, so two options that name the same one would lose data. */
function checkWrittenFiles(settings: Settings, store: Config["store"]): void {
  const writers = new Map(store?.type === "sqlite" ? [[store.path, "the store"]] : []);
  for (const name of ["output-file", "report-file", "health-file", "record"] as const) {
    const path = settings.get(name);
    if (!path || path === UNRESOLVED_PATH) continue;
    const rival = writers.get(path) ?? (settings.findings.files.has(path) ? "the configuration" : undefined);
    if (rival) settings.report(name, `would overwrite ${path}, which ${rival} uses`);
    writers.set(path, settings.site(name).where);
  }
}

async function checkKeyPairs(
  serve: Config["serve"],
  agents: readonly AgentDraft[],
  { findings }: Settings,
): Promise<void> {
  const remotes = agents.flatMap(({ endpoints, peers, servers }) => [
    ...endpoints,
    ...peers,
    ...servers.map((server) => server.transport),
  ]);
  const identities = remotes.map((remote) => ("credentials" in remote ? remote.credentials.tls : undefined));
  for (const pair of findings.resolves ? [serve?.tls, ...identities] : []) {
    if (pair) findings.problems.push(...(await import("./key-pair.ts")).keyPairProblems(pair));
  }
}

/** Adds the instruction and the inputs. They come last, so that stdin is read only for a config that is otherwise good. */
async function withTexts(agent: AgentDraft, settings: Settings, options: BuildOptions): Promise<AgentConfig> {
  const { invocation, stored, stdin, earlier } = options;
  const before = earlier?.agents.find(({ name }) => name === agent.name) ?? earlier?.agents[0];
  const { instruction = stored?.instruction, inputs } = await readTexts(settings, { stdin, earlier: before });
  const maskedFrom = agent.policy.hardline.deny_held_credentials_from_length;
  const instructionSite = settings.site(settings.given("instruction-file") ? "instruction-file" : "instruction");
  refuseHeldSecrets(instruction, instructionSite, settings, maskedFrom);
  for (const each of agent.triggers)
    refuseHeldSecrets(each.instruction, settings.site("triggers"), settings, maskedFrom);
  if (invocation.command === "run")
    refuseHeldSecrets(invocation.operand, { ...instructionSite, where: "the prompt" }, settings, maskedFrom);
  const cwd = stored?.cwd ?? process.cwd();
  const consulted = new Set(settings.consulted);
  return {
    ...agent,
    cwd,
    // An instruction from a weaker layer gives way.
    instruction: agent.workflow ? undefined : instruction,
    inputs,
    portable: () => portableOf(settings, consulted, cwd, { instruction, workflow: agent.workflow?.document }),
  };
}

/** The one validator, given each agent's settings. The result is fit for use only when the findings hold no problem. */
export async function buildConfig(all: readonly [Settings, ...Settings[]], options: BuildOptions): Promise<Config> {
  const { use, invocation, stored } = options;
  const [settings] = all;
  const { findings } = settings;
  const tuning = await buildTuning(settings);
  // Each agent's stored runs keep the overlays too.
  for (const each of all) each.get("config-dir");
  const needs = needsOf(invocation.command);
  const store = buildStore(settings, use, needs);
  const hasStore = store !== undefined || settings.isBad("store") || settings.isBad("store-file");
  const facts = {
    namesModel: (["intelligence", "model", "openai-model", "workflow"] as const).some((name) => settings.given(name)),
    hasFleet: store?.type === "postgres",
    isMaintenance: settings.get("role") === "maintenance",
  };
  const needsModel = stored !== undefined || (needs.needsModel?.(facts) ?? false);
  const onlyLists = invocation.command === "list-tools";
  const canBeAsked = onlyLists || hasStore || (options.stdinIsTerminal && options.stderrIsTerminal);
  const now = options.clock.now();
  const drafts: { readonly agent: AgentDraft; readonly settings: Settings }[] = [];
  for (const own of all) {
    const agent = await buildAgent(own, {
      use,
      tuning,
      needsModel,
      now,
      hasStore,
      canBeAsked,
      cwd: stored?.cwd,
      storedWorkflow: stored?.workflow,
    });
    const isTaskGiven = !onlyLists && (agent.triggers.some(({ instruction }) => !instruction) || use === "once");
    if (isTaskGiven && !own.given("workflow") && !own.given("instruction") && !own.given("instruction-file")) {
      const whose = all.length > 1 ? ` for the triggers of ${agent.name}` : "";
      own.report("instruction", `is needed${whose}: give the task as text, @FILE or -; see agentd --help`);
    }
    drafts.push({ agent, settings: own });
  }
  checkDrain(settings);
  const config = {
    invocation,
    use,
    needs,
    plan: tuning.plan,
    runtime: tuning.runtime,
    canBeAsked,
    runId: settings.get("run-id"),
    json: settings.get("json"),
    outputFile: settings.get("output-file"),
    recordFile: settings.get("record"),
    waitTimeoutMs: settings.get("wait-timeout"),
    maxRuns: settings.get("max-runs"),
    maxConcurrent: settings.get("max-concurrent"),
    outageTimeoutMs: settings.get("outage-timeout"),
    watchConfig: settings.get("watch-config"),
    treeTokenBudget: settings.get("tree-token-budget"),
    drainTimeoutMs: settings.get("drain-timeout"),
    budgetExitCode: settings.get("budget-exit-code"),
    cancelExitCode: settings.get("cancel-exit-code"),
    cgroup: buildCgroup(settings),
    store,
    retention: buildRetention(settings, use, store),
    production: settings.get("deployment-mode") === "production",
    allowHttp: settings.get("allow-http") ?? [],
    tlsCaFile: settings.get("tls-ca"),
    serve: buildServe(
      settings,
      use,
      tuning.serving,
      drafts.map(({ agent }) => agent.name),
    ),
    telemetry: buildTelemetry(settings, options.stderrIsTerminal),
  };
  await checkKeyPairs(
    config.serve,
    drafts.map(({ agent }) => agent),
    settings,
  );
  const agents: AgentConfig[] = [];
  for (const draft of drafts) agents.push(await withTexts(draft.agent, draft.settings, options));
  checkWrittenFiles(settings, store);
  if (!stored) checkUnusedFlags(settings, { ...config, agents }, needsModel);
  for (const path of config.watchConfig ? [...findings.files].filter(isStream) : []) {
    settings.report("watch-config", `${path} is a pipe or a device, which a reload cannot read again`);
  }
  const starts = needsModel || onlyLists;
  const sandboxes = agents.some(hasSandbox) ? await import("./off-limits.ts") : undefined;
  sandboxes?.noteSecretFiles(options.written, findings);
  const checked = agents.map(
    (agent, at): AgentConfig => ({
      ...agent,
      offLimits: hasSandbox(agent)
        ? sandboxes?.checkSandboxes(agent, { ...config, agents }, all[at] ?? settings, starts)
        : undefined,
    }),
  );
  return {
    ...config,
    agents: checked as [AgentConfig, ...AgentConfig[]],
    secrets: [...new Set(all.flatMap(({ secrets }) => secrets))],
    files: [...findings.files],
    warnings: [...new Set(findings.warnings)],
  };
}
