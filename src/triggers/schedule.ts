import { UTC } from "../util/time-zone.ts";
import { applyRules, nameFor } from "./event.ts";
import type { ArmedTrigger, Firings } from "./firings.ts";
import { lastSlot, slotName, slotsOf } from "./slots.ts";
import type { Schedule } from "./trigger.ts";

// A slot reached later than this was missed: the machine slept, or the process was stopped.
const LATEST_START_MS = 60_000;

/** A slot's time is in its run's id, so replicas and restarts make one run for it between them. */
export function scheduleTrigger(schedule: Schedule, name: string, firings: Firings): ArmedTrigger {
  const { app } = firings;
  const { clock, bus } = app;
  const { type, intervalMs, cron, timezone, twin, idPrefix, catchUpMs = 0 } = schedule;
  const slotAfter = slotsOf(schedule);
  const ownPrefix = app.store.durable ? undefined : app.entropy.ulid();
  const timing = { type, intervalMs, cron, timezone: cron && timezone !== UTC ? timezone : undefined, twin };

  async function fire(slot: number): Promise<void> {
    const trigger = slotName(slot);
    const enqueued = await firings.enqueue(trigger, name, (agent) => {
      const origin = nameFor(app, agent, "schedule", idPrefix ?? timing);
      const event = { label: trigger, origin, overlap: "skip", fields: () => ({ time: trigger }) } as const;
      const rules = applyRules(app, agent, schedule, event);
      // Retention may have deleted the run whose id stands for a slot.
      const deduplicate = catchUpMs > 0 ? { key: origin, value: trigger } : undefined;
      return (
        rules && { ...rules, source: "schedule", id: `${idPrefix ?? ownPrefix ?? origin}:${trigger}`, deduplicate }
      );
    });
    if (enqueued?.type === "exists")
      bus.emit("info", "trigger.skipped", { run_id: enqueued.run.id, trigger, reason: "claimed" });
    if (enqueued?.type === "overlaps") bus.emit("warn", "trigger.skipped", { trigger, reason: "overlap" });
  }

  return {
    async run(signal) {
      for (let slot = slotAfter(clock.now() - catchUpMs); !signal.aborted; ) {
        await firings.sleepUntil(slot, signal);
        const hasRoom = (schedule.overlap ?? "skip") === "skip" || (await firings.waitForRoom(name, signal)) > 0;
        if (signal.aborted || !hasRoom) return;
        const now = clock.now();
        const isOnTime = now - slot <= LATEST_START_MS && slotAfter(slot) > now;
        const due = isOnTime ? slot : lastSlot(slotAfter, now - catchUpMs, now);
        if (due !== undefined) await fire(due);
        else {
          const detail = `and every slot up to ${slotName(now)}`;
          bus.emit("warn", "trigger.skipped", { trigger: slotName(slot), reason: "missed", detail });
        }
        slot = slotAfter(Math.max(now, slot));
      }
    },
  };
}
