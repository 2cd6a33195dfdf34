import type { Balance, Budget } from "../runs/spending.ts";
import { backoffMs } from "../util/backoff.ts";
import { isoTime } from "../util/text.ts";
import { localDate, startOfNext } from "../util/time-zone.ts";
import type { Quote, Reservation } from "./ceiling.ts";
import type { AgentScope } from "./scope.ts";

const POLL_MS = { first: 10, longest: 500 };

interface Decision {
  /** The budget that binds, and what of it is spent. */
  readonly budget: Budget;
  readonly spent: number;
  /** Absent while the call cannot be made. */
  readonly usd?: number;
  /** The calls under way may leave enough. */
  readonly waits?: true;
}

interface BudgetReservation extends Reservation {
  /** Present when so little was left that an ordinary reply may be cut, and the next day or month would give more. */
  postpone?(): Promise<void>;
}

/** A call takes at most half of what is free, unless it needs more, so that other runs can go on beside it. */
function decide(budgets: readonly Budget[], balance: Balance, { least, ample, most }: Quote): Decision {
  const leftOf = ({ period, usd }: Budget): number => usd - balance[period];
  // When both are spent, it is the month that the run must wait for.
  const budget =
    budgets.findLast((each) => leftOf(each) < least) ?? budgets.reduce((a, b) => (leftOf(b) <= leftOf(a) ? b : a));
  const binding = { budget, spent: balance[budget.period] };
  const free = leftOf(budget) - balance.held;
  if (leftOf(budget) < least) return binding;
  if (free < ample && balance.held > 0) return { ...binding, waits: true };
  return { ...binding, usd: Math.min(most, free, Math.max(ample, free / 2)) };
}

/** Stops the run until the budget's next day or month, and tells of that once among all processes. */
async function postpone({ attempt, definition }: AgentScope, { budget, spent }: Decision): Promise<void> {
  const { period, usd } = budget;
  const until = startOfNext(period, attempt.runtime.clock.now(), definition.config.timezone);
  const resets_at = isoTime(until);
  attempt.control.postpone({ until, detail: `--${period}-cost ${usd} is spent until ${resets_at}` });
  await attempt.tellOnce(
    { key: `budget ${period} ${definition.name}`, value: `${resets_at} ${usd}` },
    { level: "warn", event: "budget.exhausted", agent: definition.name, period, budget: usd, spent, resets_at },
  );
}

/**
 * Reserves a call's worst case out of `--daily-cost` and `--monthly-cost`, in the store that replicas share.
 * Undefined when the attempt has been told to stop, which it is when a budget is spent.
 */
export async function reserveFromBudgets(scope: AgentScope, quote: Quote): Promise<BudgetReservation | undefined> {
  const { attempt, definition, limits } = scope;
  const { run, control, store } = attempt;
  const { clock, entropy } = attempt.runtime;
  const { timezone } = definition.config;
  if (!store.ledger) throw new Error("a daily or monthly budget needs a store");
  const tooSmall = limits.budgets.find(({ usd }) => usd < quote.least);
  if (tooSmall) {
    const detail = `the next call could cost more than all of --${tooSmall.period}-cost ${tooSmall.usd}`;
    return void control.abort({ status: "exhausted_tokens", detail });
  }
  const key = { id: entropy.ulid(), agent: definition.name, runId: run.id, attempt: run.attempt };
  const stopped = AbortSignal.any([scope.signal, control.stopping]);
  for (let tries = 1; !stopped.aborted; tries++) {
    const day = localDate(clock.now(), timezone);
    const decision = await store.ledger.reserve({ ...key, day }, (balance) => decide(limits.budgets, balance, quote));
    const { usd, waits, budget } = decision;
    if (usd !== undefined) {
      return {
        usd,
        postpone: usd < Math.min(quote.ample, budget.usd / 2) ? () => postpone(scope, decision) : undefined,
        release() {
          attempt.journal.unwritten.settled.push(key.id);
          attempt.save();
        },
      };
    }
    if (waits) await clock.sleep(backoffMs(tries, POLL_MS.first, POLL_MS.longest, entropy.fraction()), stopped);
    else await postpone(scope, decision);
  }
  return undefined;
}
