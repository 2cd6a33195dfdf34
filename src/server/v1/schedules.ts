import { scheduleView } from "../../runs/schedules.ts";
import { actOn, SCHEDULE_ACTIONS, type ScheduleAction } from "../../triggers/schedule-actions.ts";
import { nextOf, OWNED_QUERY, visibleTo } from "./owned.ts";
import { route } from "./route.ts";

const SUMMARIES: Readonly<Record<ScheduleAction, string>> = {
  pause: "Stop a schedule from starting runs",
  resume: "Let a paused schedule start runs again",
  cancel: "Delete a schedule",
};

export const SCHEDULE_ROUTES = [
  route(
    {
      name: "listSchedules",
      method: "GET",
      path: "/v1/schedules",
      summary: "List the schedules that agents have made, newest first",
      query: OWNED_QUERY,
      answers: { 200: { description: "One page.", shape: "SchedulePage" } },
    },
    async (call) => {
      const page = await call.app.store.schedules.list(visibleTo(call, call.query));
      return Response.json({ schedules: page.items.map(scheduleView), next: nextOf(page) });
    },
  ),
  ...SCHEDULE_ACTIONS.map((action) =>
    route(
      {
        name: `${action}Schedule`,
        method: "POST",
        path: `/v1/schedules/{schedule_id}/${action}`,
        summary: SUMMARIES[action],
        answers: { 200: { description: "The schedule as it now is.", shape: "Schedule" } },
      },
      async (call) => Response.json(await actOn(call.app, action, { ...visibleTo(call), id: call.ids[0] ?? "" })),
    ),
  ),
];
