import { isSubagentTool } from "../tools/builtin/subagent.ts";
import type { Tool } from "../tools/tool.ts";
import { type Toolset, toolsetOf } from "../tools/toolset.ts";
import { estimateTokens } from "../util/text.ts";
import { serverNotes, systemText } from "./prompts.ts";
import type { AgentScope, Assignment } from "./scope.ts";

/** What stands before the conversation in each of an agent's requests. */
interface Prefix {
  readonly system: string;
  readonly tools: Toolset;
}

/** The last prefix that was made from each list of tools, so that a daemon's runs share one. */
const latest = new WeakMap<readonly Tool[], Prefix & { readonly ceiling: number; readonly maySpawn: boolean }>();

export function prefixOf({ attempt, definition, depth, limits }: AgentScope, assignment: Assignment): Prefix {
  const { plan, contextWindow, config, servers } = definition;
  const { tools: given, standingInstruction, outputSchema } = assignment;
  const ceiling = Math.min(plan.prefix_max_tokens, contextWindow * plan.prefix_max_window_share);
  const speaking = servers.filter(
    ({ spec, instructions }) => instructions !== "" && given.some(({ server }) => server === spec.name),
  );
  // A byte for each of the prefix's tokens is under a third of it.
  const notes = attempt.runtime.mask.conceal(serverNotes(speaking, ceiling));
  const guidance = given.map((tool) => tool.guidance);
  const system = systemText([config.context, ...guidance, standingInstruction], outputSchema, notes);
  const maySpawn = depth < limits.maxDepth;

  const known = latest.get(given);
  if (known?.system === system && known.ceiling === ceiling && known.maySpawn === maySpawn) return known;
  const tools = toolsetOf(
    given.filter((tool) => maySpawn || !isSubagentTool(tool.id)),
    { tokens: ceiling - estimateTokens(system), tools: plan.prefix_max_tools },
  );
  const prefix = { system, tools, ceiling, maySpawn };
  latest.set(given, prefix);
  return prefix;
}
