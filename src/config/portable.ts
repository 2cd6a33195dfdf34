import * as v from "valibot";
import type { Json } from "../util/json.ts";
import { buildConfig } from "./build/config.ts";
import type { Invocation } from "./config.ts";
import { type Findings, newFindings } from "./findings.ts";
import { type ConfigInputs, gather, withAgent } from "./gather.ts";
import { isOptionName, OPTIONS, type OptionName } from "./options/table.ts";
import type { Reloaded } from "./reload.ts";
import { actingIn, problemsOf, Settings } from "./settings.ts";
import type { Entry } from "./sources/entry.ts";
import { readCommandLine } from "./sources/flags.ts";
import { isStream } from "./sources/text-file.ts";

const PORTABLE = v.object({
  cwd: v.string(),
  instruction: v.optional(v.string()),
  workflow: v.optional(v.custom<Json>(() => true)),
  /** The config file that it began with. */
  file: v.optional(v.string()),
  entries: v.array(
    v.object({
      name: v.custom<OptionName>((name) => typeof name === "string" && isOptionName(name)),
      layer: v.picklist(["file", "environment", "flag"]),
      inAgent: v.optional(v.literal(true)),
      where: v.string(),
      dir: v.string(),
      raw: v.optional(v.custom<Json>(() => true)),
    }),
  ),
});

type Portable = v.InferOutput<typeof PORTABLE>;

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
export async function loadPortable(stored: Json, invocation: Invocation, inputs: ConfigInputs): Promise<Reloaded> {
  if (!v.is(PORTABLE, stored))
    return { problems: ["the run's stored settings cannot be read by this version of agentd"] };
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
