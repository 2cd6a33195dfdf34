import type { AgentConfig, Config } from "../config.ts";
import { isOfAgent } from "../options/option.ts";
import { OPTIONS, type OptionName } from "../options/table.ts";
import type { Settings } from "../settings.ts";

/** They go with each run that a process queues. */
const RULES: readonly OptionName[] = ["policy", "allow-tool", "ask-tool", "deny-tool", "require-tool", "fail-if"];
/** They shape the tasks that `api` takes, and how it shows them. */
const OF_API: readonly OptionName[] = [
  "instruction",
  "instruction-file",
  "workflow",
  "description",
  "output-schema",
  "timezone",
];
const OF_WORKERS: readonly OptionName[] = ["tree-token-budget", "max-concurrent", "outage-timeout", "record"];
/** A run would spend or call past one of these flags, so a warning is not enough. */
const CAPS: readonly OptionName[] = [
  "max-cost",
  "max-tokens",
  "tree-token-budget",
  "max-calls",
  "daily-cost",
  "monthly-cost",
];

type Checked = Pick<Config, "use" | "needs" | "store" | "serve"> & { readonly agents: readonly AgentConfig[] };

/** For a process that only queues or sweeps runs, where a model or a limit would otherwise seem to be in force. */
function checkAgentFlags(settings: Settings, { use }: Checked): void {
  const acting = use === "worker" ? [] : use === "api" ? [...RULES, ...OF_API] : RULES;
  for (const { name, layer } of settings.all) {
    if (acting.includes(name) || !(isOfAgent(OPTIONS[name]) || OF_WORKERS.includes(name))) continue;
    const fix = "give it to the workers, which run the agent";
    const isCap = CAPS.includes(name);
    if (layer === "flag" && isCap) settings.report(name, `cannot act here; ${fix}`);
    else if (layer === "flag" || (isCap && use === "run")) settings.warn(name, `has no effect here; ${fix}`);
  }
}

/** Reports the flags that fit the command, but that the rest of the config leaves with nothing to act on. */
export function checkUnusedFlags(settings: Settings, config: Checked, needsModel: boolean): void {
  const { use, needs, store, serve, agents } = config;
  if (!needsModel && (needs.isService || use === "run")) checkAgentFlags(settings, config);
  const triggers = agents.flatMap((agent) => agent.triggers);
  const refuse = (name: OptionName, isUnused: boolean | undefined, why: string): void => {
    if (isUnused) settings.refuseFlag(name, `cannot act ${why}`);
  };
  const warn = (name: OptionName, isUnused: boolean | undefined, why: string): void => {
    if (isUnused && settings.given(name)?.layer === "flag") settings.warn(name, `has no effect ${why}`);
  };
  const readsNoFile = !settings.isBad("input") && !settings.get("input")?.some(({ from }) => from !== "text");
  refuse("input-encoding", readsNoFile, "without an --input from a file or stdin");
  refuse("debounce", !triggers.some(({ type }) => type === "resource"), "without a subscription");
  refuse("max-runs", triggers.length === 0, "without a trigger, since the runs of callers do not count");
  warn("json", needs.isService && !needs.printsResults, `in agentd ${use}; for the log, see --log-format`);
  warn("wait-timeout", !store, "without --store");
  warn(
    "budget-exit-code",
    needs.isService && !settings.given("tree-token-budget"),
    "in a daemon without --tree-token-budget",
  );
  warn("serve-public-url", !serve && agents.every(({ notify }) => notify.length === 0), "without a listener or notify");
}
