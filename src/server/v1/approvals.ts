import * as v from "valibot";
import { MAX_LISTED, MAX_REASON } from "../../runs/approval-service.ts";
import { APPROVAL_STATUSES } from "../../runs/run.ts";
import { approvalView, listedApprovalView } from "../../runs/views.ts";
import { objectOf } from "../../util/json.ts";
import { DECIDERS } from "../caller-runs.ts";
import { anId, FILTERS, listingQuery, PAGE, statusesOf } from "./listing.ts";
import { type Route, route, text, trueOrFalse } from "./route.ts";

const reason = v.pipe(
  text("Kept with the decision. A denial's reason reaches the model."),
  v.maxLength(MAX_REASON, `is over ${MAX_REASON} characters`),
);

const answer = v.pipe(v.unknown(), v.description("For approving a question. It must fit the question's schema."));

function decision(verb: "approve" | "deny", status: "approved" | "denied", summary: string): Route {
  return route(
    {
      name: verb,
      method: "POST",
      path: `/v1/approvals/{approval_id}/${verb}`,
      summary,
      roles: DECIDERS,
      body: { reason: v.optional(reason), answer: v.optional(answer) },
      answers: { 200: { description: "The decision is stored, now or before.", shape: "Approval" } },
    },
    async ({ runs, body, json, ids: [id = ""] }) =>
      Response.json(
        approvalView(await runs.decide(id, { status, reason: body.reason, answer: objectOf(json).answer })),
      ),
  );
}

export const APPROVAL_ROUTES = [
  route(
    {
      name: "listApprovals",
      method: "GET",
      path: "/v1/approvals",
      summary: "List pending approvals with their exact arguments, oldest first, or the history, newest first",
      roles: DECIDERS,
      query: {
        ...PAGE,
        ...FILTERS,
        run_id: anId("Only this run's approvals."),
        all: trueOrFalse("True gives the history."),
        status: statusesOf(APPROVAL_STATUSES),
      },
      answers: { 200: { description: "One page. Of pending ones it holds up to 1,000.", shape: "ApprovalList" } },
    },
    async (call) => {
      const { all, status: statuses, run_id: runId, limit = MAX_LISTED } = call.query;
      const isHistory = all === "true" || statuses !== undefined;
      const which = isHistory ? { statuses } : ({ statuses: ["pending"], oldestFirst: true, limit } as const);
      const { items, next } = await call.app.approvals.list({ ...listingQuery(call), runId, ...which });
      return Response.json({ approvals: items.map(listedApprovalView), next });
    },
  ),
  decision("approve", "approved", "Let a call go ahead"),
  decision("deny", "denied", "Refuse a call"),
];
