import type { Failure, Reply } from "../model/protocol.ts";
import type { AgentLost } from "../process/processes.ts";
import { reserveFromBudgets } from "./agent-budget.ts";
import { fundsOf } from "./budget.ts";
import type { Endpoint } from "./endpoint.ts";
import { outputAllowance, quoteFor } from "./pricing.ts";
import type { AgentScope } from "./scope.ts";

/** Leave to make one request. Dispose of it once the request's cost is in the journal. */
export interface Payment extends Disposable {
  /** Known for a model that has a price. */
  readonly promptTokens?: number;
  readonly outputAllowance?: number;
  /** For a reply that was cut because a daily or monthly budget was nearly spent. */
  postpone?(): Promise<void>;
  /** What the agent process said in place of an estimate. No request is then to be made. */
  readonly answer?: Reply | Failure | AgentLost;
}

const NOTHING_HELD: Payment = { [Symbol.dispose]() {} };

/** Reserves a request's worst case. Undefined when `--max-cost` leaves too little, or the agent is stopped first. */
export async function reservePayment(scope: AgentScope, endpoint: Endpoint): Promise<Payment | undefined> {
  const { process, agent, limits, ceiling, signal } = scope;
  if (!endpoint.price) return NOTHING_HELD;
  const step = agent.steps + 1;
  process.send({ type: "grant", step, model: endpoint.spec, forbidTools: false, tokenAllowance: 0 });
  const answer = await process.receive(() => {});
  if (answer.type === "sign") throw new Error("an agent process began a request that it had no tokens for");
  if (answer.type !== "failure" || answer.promptTokens === undefined) return { ...NOTHING_HELD, answer };

  const { promptTokens } = answer;
  const { maxCostUsd, budgets } = limits;
  const quote = quoteFor(endpoint, promptTokens);
  using held = new DisposableStack();
  let usd = quote.most;
  if (maxCostUsd !== undefined) {
    const ofRun = await ceiling.reserve(quote, () => fundsOf(scope, maxCostUsd), signal);
    if (!ofRun) return undefined;
    held.defer(ofRun.release);
    usd = ofRun.usd;
  }
  let postpone: Payment["postpone"];
  if (budgets.length > 0) {
    const ofAgent = await reserveFromBudgets(scope, { ...quote, ample: Math.min(quote.ample, usd), most: usd });
    if (!ofAgent) return undefined;
    held.defer(ofAgent.release);
    ({ usd, postpone } = ofAgent);
  }
  return Object.assign(held.move(), {
    promptTokens,
    postpone,
    outputAllowance: outputAllowance(endpoint, promptTokens, usd),
  });
}
