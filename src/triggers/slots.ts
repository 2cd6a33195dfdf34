import type { Timing } from "../runs/schedules.ts";
import { Fault } from "../util/fault.ts";
import { isoTime } from "../util/text.ts";
import { nextFiring, nextMultiple, parseCron } from "./cron.ts";
import type { Schedule } from "./trigger.ts";

interface Recurrence extends Partial<Pick<Schedule, "intervalMs" | "cron" | "timezone">> {
  /** Where an interval's slots count from. By default the Unix epoch, so that replicas agree. */
  readonly from?: number;
}

/** Gives the first slot strictly after a time. */
export function slotsOf({ intervalMs, from = 0, cron, timezone }: Recurrence): (afterMs: number) => number {
  if (intervalMs) return (afterMs) => nextMultiple(intervalMs, afterMs - from) + from;
  const parsed = parseCron(cron ?? "");
  if ("problem" in parsed) throw new Fault("invalid", `the cron expression ${parsed.problem}`);
  return (afterMs) => nextFiring(parsed, afterMs, timezone);
}

/** The same for a schedule that an agent has made. Undefined when it has no more slots. */
export function slotAfter(timing: Timing, afterMs: number): number | undefined {
  if ("at" in timing) return timing.at > afterMs ? timing.at : undefined;
  return slotsOf("cron" in timing ? timing : { intervalMs: timing.everyMs, from: timing.from })(afterMs);
}

/** The last slot after `from` and up to `to`. It halves the range, which may hold millions. */
export function lastSlot(next: (afterMs: number) => number, from: number, to: number): number | undefined {
  if (next(from) > to) return undefined;
  let [low, high] = [from, to];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (next(middle) <= to) low = middle;
    else high = middle;
  }
  return next(low);
}

export const slotName = (slot: number): string => isoTime(slot).replace(".000Z", "Z");
