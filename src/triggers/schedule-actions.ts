import type { OwnedQuery } from "../runs/ownership.ts";
import { type Schedule, type ScheduleChange, type ScheduleStore, scheduleView } from "../runs/schedules.ts";
import type { Clock } from "../util/clock.ts";
import { Fault } from "../util/fault.ts";
import type { JsonObject } from "../util/json.ts";
import { slotAfter } from "./slots.ts";

export const SCHEDULE_ACTIONS = ["pause", "resume", "cancel"] as const;
export type ScheduleAction = (typeof SCHEDULE_ACTIONS)[number];

/** The slots that passed during a pause are dropped, but a schedule's only slot is kept, and so fires at once. */
export function changeFor(action: ScheduleAction, { id, timing }: Schedule, now: number): ScheduleChange {
  if (action !== "resume") return { type: `${action}_schedule`, id };
  return { type: "resume_schedule", id, nextAt: "at" in timing ? timing.at : (slotAfter(timing, now) ?? now) };
}

/** What a person does to a schedule, at the command line or over the API. Gives its view afterwards. */
export async function actOn(
  { store, clock }: { readonly store: { readonly schedules: ScheduleStore }; readonly clock: Clock },
  action: ScheduleAction,
  query: Omit<OwnedQuery, "limit"> & { readonly id: string },
): Promise<JsonObject> {
  const find = async () => (await store.schedules.list({ ...query, limit: 1 })).items[0];
  const before = await find();
  if (!before) throw new Fault("not_found", `there is no schedule ${query.id}`);
  const change = changeFor(action, before, clock.now());
  await store.schedules.change(change);
  if (change.type === "resume_schedule") return scheduleView({ ...before, nextAt: before.nextAt ?? change.nextAt });
  return { ...scheduleView({ ...before, nextAt: undefined }), ...(action === "cancel" && { status: "cancelled" }) };
}
