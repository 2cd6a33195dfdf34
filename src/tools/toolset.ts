import type { ToolDeclaration } from "../model/message.ts";
import { estimateTokens } from "../util/text.ts";
import { searchTools } from "./builtin/search.ts";
import type { Tool } from "./tool.ts";

interface PrefixRoom {
  readonly tokens: number;
  readonly tools: number;
}

/** One agent's tools, decided once. */
export interface Toolset {
  /** All that the agent may call, and so the most that it can give a subagent. */
  readonly permitted: readonly Tool[];
  readonly declared: readonly ToolDeclaration[];
  /** How many are left for `tool.search` to find. */
  readonly deferred: number;
  /** By the name on the wire, or by id. */
  find(name: string): Tool | undefined;
}

function thoseThatFit(tools: readonly Tool[], room: PrefixRoom): Tool[] {
  const fitting: Tool[] = [];
  let tokensLeft = room.tokens;
  for (const tool of tools) {
    if (fitting.length >= room.tools && !tool.essential) continue;
    const tokens = estimateTokens(JSON.stringify(tool.declaration));
    if (tokens > tokensLeft && !tool.essential) continue;
    fitting.push(tool);
    tokensLeft -= tokens;
  }
  return fitting;
}

/** `permitted` is in order of preference, essential tools first. */
export function toolsetOf(permitted: readonly Tool[], room: PrefixRoom): Toolset {
  const allFit = thoseThatFit(permitted, room).length === permitted.length;
  const callable = allFit ? permitted : [...searchTools(permitted), ...permitted];
  const declared = allFit ? permitted : thoseThatFit(callable, room);
  const byName = new Map(
    callable.flatMap((tool) => [[tool.id, tool] as const, [tool.declaration.name, tool] as const]),
  );
  return {
    permitted,
    declared: declared.map((tool) => ({ ...tool.declaration })),
    deferred: callable.length - declared.length,
    find: (name) => byName.get(name),
  };
}
