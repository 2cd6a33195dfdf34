import type { App } from "../runs/app.ts";
import type { Schedule } from "../runs/schedules.ts";
import { isFault, messageOf } from "../util/fault.ts";
import { coalesced } from "../util/waiting.ts";
import { TIME_CHECK_MS } from "./firings.ts";
import { slotAfter, slotName } from "./slots.ts";

const FIRED_AT_ONCE = 100;
const RETRY_MS = 1000;

type ScheduleApp = Pick<App, "agents" | "bus" | "clock" | "lifecycle" | "runs" | "store">;

/**
 * The slot is in its run's id, and the schedule moves on only once that run is stored. So replicas and restarts make
 * one run for it between them. One run stands for all the slots that passed while no process was up.
 */
async function fire({ agents, bus, clock, runs, store }: ScheduleApp, schedule: Schedule): Promise<void> {
  const { id, queue, owner, prompt, startedBy, inherited, timing, nextAt = 0 } = schedule;
  const agent = agents.queues.get(queue);
  if (!agent) return;
  const trigger = `schedule-${id}:${slotName(nextAt)}`;
  const enqueued = await runs.enqueue(
    agent,
    {
      source: "schedule",
      origin: id,
      id: trigger,
      key: `schedule-${id}`,
      owner,
      prompt,
      startedBy,
      inherited,
      retriesCrashes: true,
    },
    { overlap: "at" in timing ? "queue" : "skip" },
  );
  if (enqueued.type === "created") bus.emit("info", "trigger.fired", { run_id: trigger, trigger });
  if (enqueued.type === "overlaps") bus.emit("warn", "trigger.skipped", { trigger, reason: "overlap" });
  await store.schedules.advance(schedule, slotAfter(timing, Math.max(nextAt, clock.now())));
}

/** Fires the schedules of every agent that this process can run, on one timer, until a drain. */
export async function fireSchedules(app: ScheduleApp, onFatal: (error: unknown) => void): Promise<void> {
  const { agents, bus, clock, lifecycle, store } = app;
  let cancelTimer = (): void => {};

  /** Gives how long to wait before the next look. With nothing to wait for, a change brings that look. */
  async function fireDue(): Promise<number | undefined> {
    if (!lifecycle.accepting || lifecycle.paused) return undefined;
    // A definition that a reload has replaced or removed only finishes its runs.
    const queues = [...agents.queues].flatMap(([queue, agent]) => (agents.all.includes(agent) ? queue : []));
    const waitMs = ((await store.schedules.nextAt(queues)) ?? Number.POSITIVE_INFINITY) - clock.now();
    if (waitMs > 0) return Number.isFinite(waitMs) ? Math.min(waitMs, TIME_CHECK_MS) : undefined;
    const due = await store.schedules.due(queues, clock.now(), FIRED_AT_ONCE);
    await Promise.all(due.map((schedule) => fire(app, schedule)));
    return 0;
  }

  const look = coalesced(Promise.resolve(), async () => {
    const waitMs = await fireDue().catch((error: unknown) => {
      if (lifecycle.draining.aborted) return undefined;
      if (!isFault(error, "store")) return void onFatal(error);
      bus.emit("error", "store.failed", { detail: messageOf(error) });
      return RETRY_MS;
    });
    cancelTimer();
    if (waitMs !== undefined) cancelTimer = clock.after(waitMs, () => void look());
  });

  await store.watch(({ kind }) => kind === "schedule" && void look());
  lifecycle.onChange(() => void look());
  agents.onChange(() => void look());
  void look();
}
