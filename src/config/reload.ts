import { canonicalJson, isJsonObject, type Json } from "../util/json.ts";
import type { Config } from "./config.ts";
import type { ConfigInputs } from "./gather.ts";
import { loadConfig } from "./load.ts";
import { snakeCase } from "./options/option.ts";
import { ROWS } from "./options/table.ts";

export type Reloaded = { readonly config: Config } | { readonly problems: readonly string[] };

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
