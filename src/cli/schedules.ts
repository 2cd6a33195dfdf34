import { formatDuration } from "../config/values/duration.ts";
import { whyUnserved } from "../runs/run.ts";
import { type Schedule, scheduleView, type Timing } from "../runs/schedules.ts";
import { actOn, type ScheduleAction } from "../triggers/schedule-actions.ts";
import { isoTime } from "../util/text.ts";
import type { Cli } from "./context.ts";
import { filterOf } from "./filter.ts";
import { printAll } from "./owned.ts";
import { fields, show } from "./text.ts";

function timingText(timing: Timing): string {
  if ("cron" in timing) return `${timing.cron} (${timing.timezone})`;
  return "at" in timing ? "once" : `every ${formatDuration(timing.everyMs)}`;
}

export async function listSchedules(cli: Cli): Promise<number> {
  const served = await cli.store.servedQueues();
  const unserved = ({ queue, nextAt }: Schedule): string | undefined =>
    nextAt === undefined || served.has(queue) ? undefined : whyUnserved(queue);
  return printAll(
    cli,
    cli.store.schedules,
    (schedule) => ({ ...scheduleView(schedule), unserved: unserved(schedule) }),
    (schedule) =>
      fields({
        schedule: schedule.id,
        agent: schedule.agent,
        owner: schedule.owner,
        when: timingText(schedule.timing),
        next: schedule.nextAt === undefined ? "paused" : isoTime(schedule.nextAt),
        waiting: unserved(schedule),
        run: schedule.runId,
        prompt: schedule.prompt,
      }),
  );
}

export function scheduleCommand(action: ScheduleAction): (cli: Cli) => Promise<number> {
  return async (cli) => {
    const view = await actOn(cli, action, { ...filterOf(cli), id: cli.config.invocation.operand ?? "" });
    return show(cli, view, () => [String(view.status)]);
  };
}
