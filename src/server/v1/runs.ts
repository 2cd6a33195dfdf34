import * as v from "valibot";
import { canRetry, isSettled, isTerminal, ROLES, RUN_STATUSES, type Run } from "../../runs/run.ts";
import { listedRunView, runView } from "../../runs/views.ts";
import { isFault } from "../../util/fault.ts";
import { parseJson } from "../../util/json.ts";
import type { CallerRequest } from "../caller-runs.ts";
import { HttpError } from "../http-error.ts";
import { anId, FILTERS, listingQuery, PAGE, statusesOf } from "./listing.ts";
import { type Call, route, text, wholeNumber } from "./route.ts";

const MAX_WAIT_SECONDS = 3600;

export const WAIT = {
  wait: v.optional(wholeNumber(0, MAX_WAIT_SECONDS, "Seconds to wait for the run to end or be suspended.")),
};

const idempotencyKey = (description: string) => v.pipe(text(description), v.maxLength(255, "is over 255 characters"));

export const START_HEADERS = {
  "Idempotency-Key": v.optional(
    idempotencyKey("The same key and body give the same run. The same key and another body give 409."),
  ),
  traceparent: v.optional(text("The W3C trace that the run joins.")),
};

export const STARTED = {
  200: { description: "The run ended or was suspended within `wait`.", shape: "Run" },
  202: { description: "The run is stored.", shape: "Run" },
} as const;

type WaitCall = Call & { query: { wait?: number } };

function awaited({ runs, signal, query: { wait = 0 } }: WaitCall, run: Run): Promise<Run> {
  return runs.wait(run, { signal, timeoutMs: wait * 1000 });
}

/** Answers a request that has queued a run. The change is stored, so its caller is told even if the store fails now. */
async function accepted(call: WaitCall, queued: Run): Promise<Response> {
  const run = await awaited(call, queued).catch(() => queued);
  return Response.json(runView(run), {
    status: call.query.wait && isSettled(run.status) ? 200 : 202,
    headers: { location: `${call.baseUrl}/v1/runs/${encodeURIComponent(run.id)}` },
  });
}

type StartCall = Call & { headers: { "Idempotency-Key"?: string; traceparent?: string } };

export function admitRun({ runs, headers }: StartCall, request: CallerRequest): Promise<Run> {
  const { "Idempotency-Key": key, traceparent } = headers;
  return runs.start({ ...request, id: key && runs.idFor("v1", key), traceparent }).catch((error: unknown) => {
    if (!isFault(error, "conflict")) throw error;
    throw new HttpError("conflict", "this Idempotency-Key was used for another request; give this one a new key");
  });
}

export async function startRun(call: StartCall & WaitCall, request: CallerRequest): Promise<Response> {
  return accepted(call, await admitRun(call, request));
}

export function startWithBody(call: StartCall & WaitCall): Promise<Response> {
  const input = { label: "request body", text: call.text, media: call.media };
  return startRun(call, { inputs: input.text === "" ? [] : [input] });
}

/** The run that the path names, if the caller may see it. */
export function runOf({ runs, ids: [id = ""] }: Call): Promise<Run> {
  return runs.get(id);
}

export const RUN_ROUTES = [
  route(
    {
      name: "startRun",
      method: "POST",
      path: "/v1/runs",
      summary: "Run the agent's instruction, with the body as untrusted input",
      query: WAIT,
      headers: START_HEADERS,
      takesAnyBody: true,
      answers: STARTED,
    },
    startWithBody,
  ),
  route(
    {
      name: "listRuns",
      method: "GET",
      path: "/v1/runs",
      summary: "List runs, newest first",
      roles: ROLES,
      query: {
        ...PAGE,
        ...FILTERS,
        status: statusesOf(RUN_STATUSES),
        session_id: anId("Only this session's runs."),
      },
      answers: { 200: { description: "One page.", shape: "RunPage" } },
    },
    async (call) => {
      const { agent, status: statuses, session_id: sessionId } = call.query;
      const { items, next } = await call.runs.of(agent).page({ ...listingQuery(call), sessionId, statuses });
      const whyUnserved = call.caller.isOperator ? await call.app.runs.unserved() : undefined;
      return Response.json({ runs: items.map((run) => listedRunView(run, whyUnserved?.(run))), next });
    },
  ),
  route(
    {
      name: "getRun",
      method: "GET",
      path: "/v1/runs/{run_id}",
      summary: "Get a run",
      roles: ROLES,
      query: WAIT,
      answers: { 200: { description: "The run as it is, after any wait.", shape: "Run" } },
    },
    async (call) => Response.json(runView(await awaited(call, await runOf(call)))),
  ),
  route(
    {
      name: "cancelRun",
      method: "POST",
      path: "/v1/runs/{run_id}/cancel",
      summary: "Cancel a run",
      answers: {
        200: { description: "The run has ended, now or before.", shape: "Run" },
        202: { description: "The worker that holds the run has been told.", shape: "Run" },
      },
    },
    async ({ runs, ids: [id = ""] }) => {
      const run = await runs.cancel(id);
      return Response.json(runView(run), { status: isTerminal(run.status) ? 200 : 202 });
    },
  ),
  route(
    {
      name: "signalRun",
      method: "POST",
      path: "/v1/runs/{run_id}/signals/{name}",
      summary: "Send a signal to a workflow's run, with any JSON as its body",
      query: WAIT,
      headers: { "Idempotency-Key": v.optional(idempotencyKey("A signal with the same key is stored only once.")) },
      takesAnyBody: true,
      answers: { ...STARTED, 202: { description: "The signal is stored.", shape: "Run" } },
    },
    async (call) => {
      const [id = "", name = ""] = call.ids;
      const body = call.text === "" ? null : parseJson(call.text);
      if (body === undefined) throw new HttpError("invalid", "a signal's body must be JSON");
      return accepted(call, await call.runs.signal(id, { name, body, key: call.headers["Idempotency-Key"] }));
    },
  ),
  route(
    {
      name: "retryRun",
      method: "POST",
      path: "/v1/runs/{run_id}/retry",
      summary: "Continue a run that ended without completing, from its last step",
      query: WAIT,
      answers: STARTED,
    },
    async (call) => {
      const found = await runOf(call);
      if (isSettled(found.status) && !canRetry(found)) {
        throw new HttpError("conflict", `the run ${found.id} is ${found.status}, so it cannot be retried`);
      }
      return accepted(call, await call.runs.retry(found));
    },
  ),
];
