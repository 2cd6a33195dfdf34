import { isoTime } from "../util/text.ts";
import type { OwnedPage, OwnedQuery, Ownership } from "./ownership.ts";
import type { Inherited } from "./run.ts";
import type { ScheduleView } from "./shapes.ts";

export type Timing =
  | { readonly cron: string; readonly timezone: string }
  /** Its slots count from `from`. */
  | { readonly everyMs: number; readonly from: number }
  | { readonly at: number };

/** Work that an agent has set itself for later. It is deleted when it is cancelled, or has no slot left. */
export interface Schedule extends Ownership {
  readonly id: string;
  /** That of the run that made it, so that it fires only where that run could have gone on. */
  readonly queue: string;
  readonly prompt: string;
  readonly timing: Timing;
  /** The run that made it, or last updated it. */
  readonly runId: string;
  /** Who started that run, if not its owner. They count as starting the schedule's runs too. */
  readonly startedBy?: string;
  /** That run's rules and limits. */
  readonly inherited: Inherited;
  /** Absent while it is paused. */
  readonly nextAt?: number;
  readonly updatedAt: number;
}

/** Any but `create` does nothing to a schedule that is gone. */
export type ScheduleChange =
  | { readonly type: "create_schedule" | "update_schedule"; readonly schedule: Schedule }
  | { readonly type: "pause_schedule" | "cancel_schedule"; readonly id: string }
  | { readonly type: "resume_schedule"; readonly id: string; readonly nextAt: number };

export interface ScheduleStore {
  list(query: OwnedQuery): Promise<OwnedPage<Schedule>>;
  /** For people. A run changes schedules only through its journal. */
  change(change: ScheduleChange): Promise<void>;
  /** How many active schedules each queue has. */
  queuesInUse(): Promise<Map<string, number>>;
  /** When the earliest schedule of these queues is due, if any is active. */
  nextAt(queues: readonly string[]): Promise<number | undefined>;
  due(queues: readonly string[], now: number, limit: number): Promise<Schedule[]>;
  /** Moves it past the slot in `nextAt`, or with no `to` deletes it, unless someone has changed that slot since. */
  advance(schedule: Schedule, to: number | undefined): Promise<void>;
}

export function scheduleView({ id, agent, owner, prompt, timing, runId, nextAt, updatedAt }: Schedule): ScheduleView {
  return {
    schedule_id: id,
    agent,
    owner,
    status: nextAt === undefined ? "paused" : "active",
    prompt,
    ...("cron" in timing
      ? timing
      : "at" in timing
        ? { at: isoTime(timing.at) }
        : { every: `${timing.everyMs / 1000}s` }),
    next_at: nextAt === undefined ? null : isoTime(nextAt),
    run_id: runId,
    updated_at: isoTime(updatedAt),
  };
}
