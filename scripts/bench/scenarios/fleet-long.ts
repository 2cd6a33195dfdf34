import type { Scenario } from "../scenario.ts";
import { overApi } from "../served.ts";
import { CALLERS, holdRuns, timeRuns } from "../service.ts";

const LONG = { store: "PostgreSQL", runs: CALLERS, toolCalls: 50, resultBytes: 20_000 } as const;
const title = `PostgreSQL: ${CALLERS} runs of 50 steps with 20 KB results`;

export default [
  { title, unit: "ms", maxRounds: 3, sample: (contender) => timeRuns(contender, LONG, overApi) },
  {
    title: `${title}, at their last model call, whole tree (PSS)`,
    unit: "MiB",
    maxRounds: 1,
    sample: async (contender) => (await holdRuns(contender, LONG, LONG.toolCalls))?.memory,
  },
] satisfies Scenario[];
