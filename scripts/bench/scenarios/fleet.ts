import { counted } from "../measure.ts";
import type { Scenario } from "../scenario.ts";
import { overA2a, overApi, overMcp } from "../served.ts";
import { CALLERS, holdRuns, timeRuns } from "../service.ts";

const SHORT = { runs: 1000, toolCalls: 1 };
const title = `${counted(SHORT.runs)} two-step runs`;

export default [
  ...(["PostgreSQL", "SQLite"] as const).flatMap((store): Scenario[] => [
    {
      title: `${store}: ${title}, ${CALLERS} at once`,
      unit: "ms",
      maxRounds: 3,
      sample: (contender) => timeRuns(contender, { ...SHORT, store }, overApi),
    },
    {
      title: `${store}: ${title} waiting on the model, whole tree (PSS)`,
      unit: "MiB",
      maxRounds: 1,
      sample: async (contender) => (await holdRuns(contender, { ...SHORT, store }, 0))?.memory,
    },
  ]),
  // The peers have only their one route.
  ...Object.entries({ A2A: overA2a, "/mcp": overMcp }).map(
    ([surface, ask]): Scenario => ({
      title: `PostgreSQL: ${title} through ${surface}, ${CALLERS} at once`,
      unit: "ms",
      maxRounds: 3,
      sample: (contender) => timeRuns(contender, { ...SHORT, store: "PostgreSQL" }, contender.ours ? ask : overApi),
    }),
  ),
] satisfies Scenario[];
