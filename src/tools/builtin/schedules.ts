import * as v from "valibot";
import type { RuntimeLimits } from "../../config/tuning.ts";
import { formatDuration, parseDuration } from "../../config/values/duration.ts";
import { toolError, toolText } from "../../model/message.ts";
import { ownedBy, ownershipOf } from "../../runs/ownership.ts";
import { type Schedule, scheduleView, type Timing } from "../../runs/schedules.ts";
import { type Cron, nextFiring, parseCron } from "../../triggers/cron.ts";
import { changeFor, SCHEDULE_ACTIONS, type ScheduleAction } from "../../triggers/schedule-actions.ts";
import { slotAfter } from "../../triggers/slots.ts";
import { isoTime } from "../../util/text.ts";
import { zoneNamed } from "../../util/time-zone.ts";
import { builtIn, committed, described, durableStore, type Tool, type ToolContext } from "../tool.ts";

const FIRINGS_CHECKED = 64;
const ID = described(v.string(), "From schedule_list.");
const NOT_FOUND = toolError("You have no schedule with that id.");

const ACTION_HELP: Readonly<Record<ScheduleAction, string>> = {
  pause: "Stop a schedule from starting runs until it is resumed.",
  resume: "Let a paused schedule start runs again.",
  cancel: "Delete a schedule.",
};

interface When {
  readonly cron?: string;
  readonly every?: string;
  readonly at?: string;
  readonly timezone?: string;
}

/** A time with no offset is in `timezone`. */
function instantOf(text: string, timezone: string): number | undefined {
  try {
    const hasOffset = /[T ].*(Z|[+-]\d\d(:?\d\d)?)$/i.test(text);
    return (hasOffset ? Temporal.Instant.from(text) : Temporal.PlainDateTime.from(text).toZonedDateTime(timezone))
      .epochMilliseconds;
  } catch {
    return undefined;
  }
}

/** Whether two of its next firings are less than `gapMs` apart. In UTC, so that a change of the clocks does not count. */
function firesWithin(cron: Cron, gapMs: number, now: number): boolean {
  let last = nextFiring(cron, now);
  for (let count = 0; count < FIRINGS_CHECKED; count++) {
    const next = nextFiring(cron, last);
    if (next - last < gapMs) return true;
    last = next;
  }
  return false;
}

/** Gives the problem, in words for the model, if there is one. */
function timingOf({ cron, every, at, timezone: zone = "" }: When, now: number, shortestMs: number): Timing | string {
  if ([cron, every, at].filter(Boolean).length !== 1) return "Give exactly one of cron, every and at.";
  const timezone = zoneNamed(zone);
  if (!timezone) return "timezone must be a name such as Europe/Berlin.";
  if (every) {
    const everyMs = parseDuration(every) ?? 0;
    if (everyMs >= shortestMs) return { everyMs, from: now };
    return `every must be a duration such as 30m or 2h, of at least ${formatDuration(shortestMs)}.`;
  }
  if (cron) {
    const parsed = parseCron(cron);
    if ("problem" in parsed) return `cron ${parsed.problem}.`;
    if (!firesWithin(parsed, shortestMs, now)) return { cron, timezone };
    return `cron must leave at least ${formatDuration(shortestMs)} between two runs.`;
  }
  const instant = instantOf(at ?? "", timezone);
  if (instant === undefined) return "at must be a time such as 2030-01-31T09:00.";
  return instant > now ? { at: instant } : `at has passed: it is now ${isoTime(now)}.`;
}

async function ownSchedules({ attempt }: ToolContext, limit: number, id?: string): Promise<Schedule[]> {
  return (await durableStore(attempt).schedules.list({ ...ownedBy(ownershipOf(attempt.run)), id, limit })).items;
}

function lineOf(schedule: Schedule): string {
  const { schedule_id: id, agent: _agent, owner: _owner, ...rest } = scheduleView(schedule);
  return JSON.stringify({ id, ...rest });
}

export function scheduleTools(timezone: string, tuning: RuntimeLimits): Tool[] {
  const { schedules_per_owner: maxSchedules, schedule_shortest_ms: shortestMs } = tuning;
  const optional = (description: string) => v.optional(described(v.pipe(v.string(), v.maxLength(200)), description));
  const parameters = {
    prompt: described(
      v.pipe(v.string(), v.trim(), v.minLength(1), v.maxLength(8000)),
      "The whole task: its run sees nothing of this one.",
    ),
    cron: optional("Five fields, to repeat."),
    every: optional("A duration such as 30m, to repeat."),
    at: optional("A time such as 2030-01-31T09:00, to run once."),
    timezone: optional(`For cron and at. ${timezone} when absent.`),
  };

  function write({ prompt, ...when }: When & { prompt: string }, context: ToolContext, old?: Schedule) {
    const { run, runtime } = context.attempt;
    const now = runtime.clock.now();
    const timing = timingOf({ ...when, timezone: when.timezone || timezone }, now, shortestMs);
    if (typeof timing === "string") return toolError(timing);
    const schedule: Schedule = {
      ...ownershipOf(run),
      id: old?.id ?? runtime.entropy.ulid(),
      queue: run.queue,
      prompt,
      timing,
      runId: run.id,
      startedBy: run.task.startedBy,
      inherited: context.rights(),
      nextAt: slotAfter(timing, now),
      updatedAt: now,
    };
    const shown = old && old.nextAt === undefined ? { ...schedule, nextAt: undefined } : schedule;
    return committed(lineOf(shown), { type: old ? "update_schedule" : "create_schedule", schedule });
  }

  const changes = [
    builtIn({
      id: "schedule.create",
      description: "Have yourself run later with a prompt, once or repeatedly.",
      parameters,
      changesStore: true,
      async run(args, context) {
        if ((await ownSchedules(context, maxSchedules)).length < maxSchedules) return write(args, context);
        return toolError(`You have ${maxSchedules} schedules, which is the limit. Cancel one first.`);
      },
    }),
    builtIn({
      id: "schedule.update",
      // Whole, so that the approval shows all that will run, and the updater's rights can replace the maker's.
      description: "Replace a schedule's prompt and time. Give both.",
      parameters: { id: ID, ...parameters },
      changesStore: true,
      async run({ id, ...args }, context) {
        const [old] = await ownSchedules(context, 1, id);
        return old ? write(args, context, old) : NOT_FOUND;
      },
    }),
    ...SCHEDULE_ACTIONS.map((action) =>
      builtIn({
        id: `schedule.${action}`,
        description: ACTION_HELP[action],
        parameters: { id: ID },
        changesStore: true,
        async run({ id }, context) {
          const [found] = await ownSchedules(context, 1, id);
          return found ? committed("Done.", changeFor(action, found, context.attempt.runtime.clock.now())) : NOT_FOUND;
        },
      }),
    ),
  ];
  const list = builtIn({
    id: "schedule.list",
    description: "List your schedules.",
    parameters: {},
    trust: "untrusted",
    run: async (_args, context) =>
      toolText((await ownSchedules(context, maxSchedules)).map(lineOf).join("\n") || "You have no schedule."),
  });
  return [list, ...changes.map((tool) => ({ ...tool, asksByDefault: true }))];
}
