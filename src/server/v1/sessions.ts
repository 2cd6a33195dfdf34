import * as v from "valibot";
import { accountOf, type Session } from "../../runs/run.ts";
import { SESSION_PLACE } from "../../runs/store.ts";
import { listedSessionView, runView, sessionView } from "../../runs/views.ts";
import { FILES, inputsOf } from "../inputs.ts";
import { taskForOutsider } from "../outsider.ts";
import { FILTERS, listingQuery, PAGE } from "./listing.ts";
import { type Call, route, text, trueOrFalse } from "./route.ts";
import { START_HEADERS, STARTED, startRun, WAIT } from "./runs.ts";

function sessionOf({ app, caller, ids: [id = ""] }: Call): Promise<Session> {
  return app.sessions.get(id, caller.view);
}

export const SESSION_ROUTES = [
  route(
    {
      name: "createSession",
      method: "POST",
      path: "/v1/sessions",
      summary: "Begin a conversation",
      body: { agent: v.optional(text("Whom it is with. Needed when there are several agents.")) },
      answers: { 201: { description: "The new session.", shape: "Session" } },
    },
    async ({ app, runs, body, baseUrl }) => {
      const { account, agent } = runs.of(body.agent);
      const session = await app.sessions.create(account, agent.name);
      const headers = { location: `${baseUrl}/v1/sessions/${session.id}` };
      return Response.json(sessionView(session), { status: 201, headers });
    },
  ),
  route(
    {
      name: "listSessions",
      method: "GET",
      path: "/v1/sessions",
      summary: "List sessions, newest first",
      query: {
        ...PAGE,
        ...FILTERS,
        mine: trueOrFalse("True gives only the caller's own."),
        after: v.optional(
          v.pipe(text("The `next` of the page before."), v.regex(SESSION_PLACE, "is not the `next` of a page")),
        ),
      },
      answers: { 200: { description: "One page.", shape: "SessionPage" } },
    },
    async (call) => {
      const query = listingQuery(call);
      const own = call.caller.view.agents.map((agent) => accountOf(call.caller.principal, agent));
      const owners = call.query.mine === "true" ? own : query.owners;
      const { items, next } = await call.app.store.listSessions({ ...query, owners });
      const sessions = items.map(({ firstTask, ...session }) =>
        listedSessionView({ ...session, firstTask: call.caller.isOperator ? firstTask : taskForOutsider(firstTask) }),
      );
      return Response.json({ sessions, next });
    },
  ),
  route(
    {
      name: "deleteSession",
      method: "DELETE",
      path: "/v1/sessions/{session_id}",
      summary: "Delete a session whose runs have ended, with all that they stored",
      answers: { 204: { description: "It is gone." } },
    },
    async ({ app, caller, ids: [id = ""] }) => {
      await app.sessions.delete(id, caller.view);
      app.bus.emit("info", "session.deleted", { session_id: id, principal: caller.principal });
      return new Response(null, { status: 204 });
    },
  ),
  route(
    {
      name: "getSession",
      method: "GET",
      path: "/v1/sessions/{session_id}",
      summary: "Get a session",
      answers: { 200: { description: "The session.", shape: "Session" } },
    },
    async (call) => Response.json(sessionView(await sessionOf(call))),
  ),
  route(
    {
      name: "sendMessage",
      method: "POST",
      path: "/v1/sessions/{session_id}/messages",
      summary: "Send a message, which is answered by a run after the session's earlier ones",
      query: WAIT,
      headers: START_HEADERS,
      body: {
        content: text("The prompt."),
        input: v.optional(text("Data that goes with the prompt, marked untrusted.")),
        files: FILES,
      },
      answers: STARTED,
    },
    async (call) => {
      const { content } = call.body;
      const inputs = inputsOf(call.body);
      const session = await sessionOf(call);
      return startRun({ ...call, runs: call.runs.of(session.agent) }, { session, prompt: content, inputs });
    },
  ),
  route(
    {
      name: "listMessages",
      method: "GET",
      path: "/v1/sessions/{session_id}/messages",
      summary: "List a session's messages, each with the run that answers it, newest first",
      query: PAGE,
      answers: { 200: { description: "One page.", shape: "MessagePage" } },
    },
    async (call) => {
      const { items, next } = await call.runs.page({ ...listingQuery(call), sessionId: (await sessionOf(call)).id });
      const messages = items.map((run) => ({ content: run.task.prompt ?? null, run: runView(run) }));
      return Response.json({ messages, next });
    },
  ),
];
