import type { App } from "../../runs/app.ts";
import { ROLES } from "../../runs/run.ts";
import { CallerRuns } from "../caller-runs.ts";
import { HttpError } from "../http-error.ts";
import type { Surface } from "../mount.ts";
import { AGENT_ROUTES } from "./agents.ts";
import { APPROVAL_ROUTES } from "./approvals.ts";
import { ARTIFACT_ROUTES } from "./artifacts.ts";
import { EVENTS_ROUTE } from "./events.ts";
import { LOGIN_ROUTES } from "./logins.ts";
import { NOTE_ROUTES } from "./notes.ts";
import { OPENAI_ROUTES } from "./openai/routes.ts";
import { type Route, route } from "./route.ts";
import { RUN_ROUTES } from "./runs.ts";
import { SCHEDULE_ROUTES } from "./schedules.ts";
import { SESSION_ROUTES } from "./sessions.ts";
import { USAGE_ROUTE } from "./usage.ts";

const PRINTABLE_ID = /^[ -~]{1,256}$/;

const ROUTES: readonly Route[] = [
  ...LOGIN_ROUTES,
  ...AGENT_ROUTES,
  ...RUN_ROUTES,
  EVENTS_ROUTE,
  ...ARTIFACT_ROUTES,
  ...SESSION_ROUTES,
  ...APPROVAL_ROUTES,
  USAGE_ROUTE,
  ...NOTE_ROUTES,
  ...SCHEDULE_ROUTES,
  ...OPENAI_ROUTES,
  route(
    {
      name: "describeApi",
      method: "GET",
      path: "/v1/openapi.json",
      summary: "Get this document",
      roles: ROLES,
      answers: { 200: { description: "OpenAPI 3.1.", type: "application/json" } },
    },
    async ({ baseUrl }) => Response.json((await import("./openapi.ts")).openApiDocument(ROUTES, baseUrl)),
  ),
];

const PATTERNS = ROUTES.map((route) => ({
  route,
  pattern: new RegExp(`^${route.path.replaceAll(".", "\\.").replace(/\{\w+\}/g, "([^/]+)")}/?$`),
}));

function idOf(segment: string): string {
  try {
    const id = decodeURIComponent(segment);
    if (PRINTABLE_ID.test(id)) return id;
  } catch {}
  throw new HttpError("invalid", "an id in the path is malformed");
}

export function createApiSurface(app: App): Surface {
  return {
    async handle(exchange) {
      const { pathname } = exchange.url;
      const here = PATTERNS.filter(({ pattern }) => pattern.test(pathname));
      const match = here.find(({ route }) => route.method === exchange.request.method);
      if (match) {
        const ids = match.pattern.exec(pathname)?.slice(1).map(idOf) ?? [];
        return match.route.answer({ ...exchange, app, runs: new CallerRuns(app, exchange.caller, "api"), ids });
      }
      if (here.length === 0) throw new HttpError("not_found", "there is no such route; /v1/openapi.json lists them");
      const allow = here.map(({ route }) => route.method).join(", ");
      throw new HttpError("method_not_allowed", `this path takes ${allow}`, { allow });
    },
  };
}
