import { totalTokens, type Usage } from "../model/usage.ts";
import type { Shortage } from "../runs/journal.ts";
import type { AgentState, RunState } from "../runs/state.ts";
import type { Funds } from "./ceiling.ts";
import { worstCost } from "./pricing.ts";
import type { AgentScope } from "./scope.ts";

interface Limit {
  readonly status: Shortage;
  readonly detail: string;
  readonly isRunLimit?: true;
}

export interface BudgetStatus {
  /** `last`: there is room for this call, but not for the one after it. */
  readonly type: "open" | "last" | "spent";
  /** The one that binds, or the token budget while none does. */
  readonly limit: Limit;
  readonly ofProcess: boolean;
  readonly tokenAllowance: number;
}

// Under this many, holding a step back would take more from the work than a summary gives.
const FEWEST_STEPS_WITH_RESERVE = 3;
const SUM_UP_TOKENS = 1000;

function nextCallTokens({ lastCall }: AgentState): number {
  return lastCall ? totalTokens(lastCall.usage) + lastCall.addedTokens : 0;
}

function ancestorsOf(agent: AgentState, state: RunState): AgentState[] {
  const parent = state.agents[agent.path.slice(0, Math.max(0, agent.path.lastIndexOf(".")))];
  return parent ? [parent, ...ancestorsOf(parent, state)] : [];
}

function liveAgents({ agents }: RunState): AgentState[] {
  return Object.values(agents).filter(({ outcome }) => !outcome);
}

/** What these agents need in order to sum up, each after one more step like its last. */
function sumUpCost({ definition }: AgentScope, agents: readonly AgentState[]): number {
  const [endpoint] = definition.endpoints;
  const promptOf = (agent: AgentState) => nextCallTokens(agent) + (agent.lastCall?.addedTokens ?? 0);
  return agents.reduce((sum, agent) => sum + (endpoint ? worstCost(endpoint, promptOf(agent), SUM_UP_TOKENS) : 0), 0);
}

/** What `--max-cost` leaves for an agent's next call. Each waiting ancestor keeps enough back to sum up. */
export function fundsOf(scope: AgentScope, maxCostUsd: number): Funds {
  const { state } = scope.attempt;
  const ancestors = ancestorsOf(scope.agent, state);
  return {
    left: maxCostUsd - state.knownCostUsd - sumUpCost(scope, ancestors),
    agents: liveAgents(state).length - ancestors.length,
  };
}

function usagesUnder(path: string, state: RunState): Usage[] {
  const agent = state.agents[path];
  return agent ? [agent.usage, ...agent.children.flatMap((child) => usagesUnder(child, state))] : [];
}

function stepLeft({ path, max_tokens, max_cost }: NonNullable<AgentScope["stepLimits"]>, state: RunState) {
  const usages = usagesUnder(path, state);
  return {
    tokens: usages.reduce((left, usage) => left - totalTokens(usage), max_tokens ?? Number.POSITIVE_INFINITY),
    costUsd: usages.reduce((left, usage) => left - (usage.cost_usd ?? 0), max_cost ?? Number.POSITIVE_INFINITY),
  };
}

/** Asked before each model call. Each waiting ancestor keeps enough back to sum up. */
export function budgetStatus(scope: AgentScope): BudgetStatus {
  const { agent, attempt, limits, stepLimits } = scope;
  const {
    state,
    control,
    runtime: { budget },
  } = attempt;
  const runTokensLeft = limits.maxTokens - totalTokens(state.usage);
  const processBinds = budget.tokens - budget.spent < runTokensLeft;
  const step = stepLimits && stepLeft(stepLimits, state);
  const stepBinds = step !== undefined && step.tokens < Math.min(runTokensLeft, budget.tokens - budget.spent);
  const tokenAllowance = stepBinds ? step.tokens : Math.min(runTokensLeft, budget.tokens - budget.spent);
  const maxSteps = Math.min(limits.maxSteps, stepLimits?.max_steps ?? limits.maxSteps);
  const stillToPay = [agent, agent, ...ancestorsOf(agent, state)];
  const reserve = (cost: (each: AgentState) => number): number => stillToPay.reduce((sum, each) => sum + cost(each), 0);
  const tokens: Limit = {
    status: "exhausted_tokens",
    detail: stepBinds
      ? `reached the step's max_tokens ${stepLimits?.max_tokens}`
      : processBinds
        ? `reached --tree-token-budget ${budget.tokens}`
        : `reached --max-tokens ${limits.maxTokens}`,
    ...(!stepBinds && { isRunLimit: true }),
  };
  const meters: readonly (readonly [limit: Limit, left: number, needed: number])[] = [
    [tokens, tokenAllowance, reserve(nextCallTokens)],
    [
      { status: "exhausted_tokens", detail: `reached --max-cost ${limits.maxCostUsd}`, isRunLimit: true },
      (limits.maxCostUsd ?? Number.POSITIVE_INFINITY) - state.knownCostUsd,
      (agent.lastCall?.usage.cost_usd ?? 0) + sumUpCost(scope, liveAgents(state)),
    ],
    [
      { status: "exhausted_tokens", detail: `reached the step's max_cost ${stepLimits?.max_cost}` },
      step?.costUsd ?? Number.POSITIVE_INFINITY,
      reserve((each) => each.lastCall?.usage.cost_usd ?? 0),
    ],
    [
      {
        status: "exhausted_steps",
        detail: `reached ${maxSteps < limits.maxSteps ? "the step's max_steps" : "--max-steps"} ${maxSteps}`,
      },
      maxSteps - agent.steps,
      maxSteps >= FEWEST_STEPS_WITH_RESERVE ? 2 : 0,
    ],
    [
      { status: "deadline", detail: "the deadline left no time for another turn" },
      control.timeLeftMs(),
      reserve((each) => each.lastCall?.durationMs ?? 0),
    ],
  ];
  const [spent] = meters.find(([, left]) => left <= 0) ?? [];
  const [short] = meters.find(([, left, needed]) => left < needed) ?? [];
  const limit = spent ?? short ?? tokens;
  return {
    type: spent ? "spent" : short ? "last" : "open",
    limit,
    ofProcess: limit === tokens && processBinds && !stepBinds,
    tokenAllowance,
  };
}
