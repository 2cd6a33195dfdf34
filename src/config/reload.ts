import { canonicalJson, isJsonObject, type Json } from "../util/json.ts";
import { buildConfig } from "./build/config.ts";
import type { Config, Invocation } from "./config.ts";
import { type Findings, newFindings } from "./findings.ts";
import { type ConfigInputs, gather, withAgent } from "./gather.ts";
import { loadConfig } from "./load.ts";
import { snakeCase } from "./options/option.ts";
import { OPTIONS, ROWS } from "./options/table.ts";
import { actingIn, problemsOf, Settings } from "./settings.ts";
import type { Entry } from "./sources/entry.ts";
import { readCommandLine } from "./sources/flags.ts";
import type { Portable } from "./sources/portable.ts";
import { isStream } from "./sources/text-file.ts";

type Reloaded = { readonly config: Config } | { readonly problems: readonly string[] };

/** Whether the agents come from the file's `agents`, where a reload may add and remove them. */
const isListed = ({ agents }: Config): boolean => agents[0].isListed;

function restartOnlyChanges(current: Config, next: Config): string[] {
  const [before, after] = [current.agents[0].effective(), next.agents[0].effective()];
  const textOf = (shown: Json | undefined): string => canonicalJson(isJsonObject(shown) ? shown.value : shown);
  const keys = ROWS.filter(([name, option]) => !option.reloads && !(name === "agent-name" && isListed(current)))
    .map(([name]) => snakeCase(name))
    .filter((key) => textOf(before[key]) !== textOf(after[key]));
  if (keys.length > 0) return keys;
  // These can change while their options read the same: through a secret file or an overlay.
  const parts = (config: Config) => ({
    store: config.store,
    "context/plan.yaml": config.plan,
    "runtime/limits.yaml": config.runtime,
    "serving/limits.yaml": config.serve?.limits,
  });
  const old: Readonly<Record<string, unknown>> = parts(current);
  return Object.entries(parts(next))
    .filter(([key, value]) => canonicalJson(value) !== canonicalJson(old[key]))
    .map(([key]) => key);
}

/** `inputs` are those that `current` was loaded from. */
export async function reloadConfig(current: Config, inputs: ConfigInputs): Promise<Reloaded> {
  const loaded = await loadConfig(inputs, current);
  if (loaded.type === "invalid") return { problems: loaded.problems };
  if (loaded.type !== "config") throw new Error("a probe cannot be reloaded");
  const problems = restartOnlyChanges(current, loaded.config).map((key) => `${key}: a change needs a restart`);
  return problems.length > 0 ? { problems } : { config: loaded.config };
}

/** The keys that a run's own config file has now. One that cannot be read has none. */
async function readAgain({ file }: Portable, env: Findings["env"]): Promise<Entry[]> {
  if (!file || isStream(file)) return [];
  const site = { where: file, dir: "/", inFile: false, findings: newFindings(env, true) };
  const read = await (await import("./sources/config-file.ts")).readConfigFile(file, site);
  return read ? [read.entries, ...read.agents.values()].flat() : [];
}

/** Finds again each value that was left out for holding a secret: in what is given now, or else where it was. */
function restore(stored: Portable, present: readonly Entry[], original: readonly Entry[], findings: Findings): Entry[] {
  return stored.entries.flatMap(({ raw, ...entry }) => {
    if (raw !== undefined) return [{ ...entry, raw }];
    const given = present.filter(({ name }) => name === entry.name || name === `${entry.name}-file`);
    const supplied = given.length > 0 ? given : original.filter(({ where }) => where === entry.where);
    if (supplied.length === 0) {
      findings.problems.push(`${entry.where}: the run began with a secret here, which is not stored; set it again`);
    }
    return supplied.filter(({ layer }) => layer !== "flag");
  });
}

/**
 * The agent of a stored run, in this process. Its settings are the run's own, under any flags given now.
 * The store, the log and whatever else belongs to a process come from `inputs`.
 */
export async function loadPortable(portable: Json, invocation: Invocation, inputs: ConfigInputs): Promise<Reloaded> {
  const stored = (await import("./sources/portable.ts")).parsePortable(portable);
  if (!stored) return { problems: ["the run's stored settings cannot be read by this version of agentd"] };
  const findings = newFindings(inputs.env, true);
  const { use, agents, ...gathered } = await gather(readCommandLine(inputs.argv, process.cwd()), findings);
  const name = stored.entries.find((entry) => entry.name === "agent-name")?.raw;
  const entries = withAgent(gathered.entries, agents.get(String(name)));
  // `run cancel` reads no settings of an agent, but a workflow's `finally` needs its secrets.
  const present = use ? actingIn(use === "run cancel" ? "run retry" : use, entries, findings) : entries;
  const belongsToRun = ({ name }: Entry) => OPTIONS[name].portable || /^(instruction|workflow)/.test(name);
  const ours = present.filter((entry) => entry.name !== "input" && (entry.layer === "flag" || !belongsToRun(entry)));
  const original = await readAgain(stored, findings.env);
  const settings = new Settings([...new Set(restore(stored, present, original, findings)), ...ours], findings);
  const config = await buildConfig([settings], {
    ...inputs,
    use: "approval approve",
    written: [original, gathered.entries, ...agents.values()].flat(),
    invocation,
    stdin: "skip",
    stored,
  });
  return findings.problems.length > 0 ? { problems: problemsOf(settings) } : { config };
}
