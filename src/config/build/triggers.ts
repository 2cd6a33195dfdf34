import type { Subscription, Trigger } from "../../triggers/trigger.ts";
import type { Settings } from "../settings.ts";
import type { Context } from "./trigger-entries.ts";

/** Leaves room for the slot's time in an id of 128 characters. */
const MAX_SCHEDULE_ID_LENGTH = 100;

function hasItems(settings: Settings, name: "subscribe" | "continue" | "serve" | "triggers"): boolean {
  return settings.isBad(name) || [settings.get(name) ?? []].flat().length > 0;
}

/** The mode flags are shorthand for triggers. */
function fromFlags({ settings, use }: Context, subscriptions: readonly Subscription[]): Trigger[] {
  const timing = settings.stronger("interval", "cron");
  const intervalMs = timing === "interval" ? settings.get("interval") : undefined;
  if (use === "loop") return [{ type: "loop", intervalMs }];
  if (use === "schedule" && !timing) settings.report("mode", "schedule needs --interval or --cron");
  if (
    use === "reactive" &&
    !(["subscribe", "continue", "serve", "triggers"] as const).some((name) => hasItems(settings, name))
  ) {
    settings.report("mode", "reactive needs --subscribe, --continue or --serve");
  }
  const debounceMs = settings.get("debounce");
  const resources = subscriptions.map((each): Trigger => ({ type: "resource", ...each, debounceMs }));
  if (!timing) return resources;
  const idPrefix = settings.get("run-id");
  if (intervalMs === 0) settings.report("interval", "must be above 0 in a schedule");
  if ((idPrefix?.length ?? 0) > MAX_SCHEDULE_ID_LENGTH) {
    settings.report("run-id", `a schedule adds each slot's time, so keep it to ${MAX_SCHEDULE_ID_LENGTH} characters`);
  }
  const cron = timing === "cron" ? settings.get("cron") : undefined;
  return [{ type: "schedule", intervalMs, cron, timezone: settings.get("timezone"), idPrefix }, ...resources];
}

export async function buildTriggers(context: Context, subscriptions: readonly Subscription[]): Promise<Trigger[]> {
  const { settings } = context;
  const shorthands = fromFlags(context, subscriptions);
  if (!settings.given("triggers") || settings.get("role") === "maintenance") return shorthands;
  return (await import("./trigger-entries.ts")).withEntries(shorthands, context);
}
