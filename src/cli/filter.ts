import type { Cli } from "./context.ts";

interface Filter {
  readonly agents?: readonly string[];
  readonly owners?: readonly string[];
  readonly since?: number;
}

/** Whoever can open the store sees all of it, unless the command names an agent, an owner or a time. */
export function filterOf({ config, clock }: Cli): Filter {
  const [{ name, isNamed }] = config.agents;
  const { agent = isNamed ? name : undefined, owner, sinceMs } = config.invocation;
  return {
    agents: agent === undefined ? undefined : [agent],
    owners: owner === undefined ? undefined : [owner],
    since: sinceMs && clock.now() - sinceMs,
  };
}
