import { withDeltas } from "../../../runs/deltas.ts";
import { isSettled, ROLES, type Run } from "../../../runs/run.ts";
import { onAbort } from "../../../util/waiting.ts";
import { HttpError, httpErrorOf } from "../../http-error.ts";
import { eventStream, type ServerEvent } from "../../sse.ts";
import { type Call, route } from "../route.ts";
import { admitRun, START_HEADERS } from "../runs.ts";
import type { Body } from "../shapes.ts";
import { ReplyText } from "./reply-text.ts";
import { CHAT_FIELDS, taskOfChat } from "./request.ts";

/** OpenAI's clients repeat a request after a 409 or a 5xx, which here would do the work twice. */
const headersOf = ({ id }: Run) => ({ "x-request-id": id, "x-should-retry": "false" });

/** Throws unless the run has completed. */
function resultOf(run: Run): string {
  const { id, status, outcome } = run;
  if (status === "completed") return outcome?.result ?? "";
  const isOurFault = !["suspended", "refused", "cancelled"].includes(status);
  const why = isSettled(status) ? (outcome?.detail ?? "no reason given") : "agentd is shutting down";
  const hint = status === "suspended" ? `; GET /v1/runs/${id} will have its result` : "";
  throw new HttpError(isOurFault ? "internal" : "conflict", `run ${id}: ${status}: ${why}${hint}`, headersOf(run));
}

const headOf = ({ id, createdAt, agent }: Run) => ({ id, created: Math.floor(createdAt / 1000), model: agent });

function usageOf({ usage }: Run): Body<"ChatCompletion">["usage"] {
  return {
    prompt_tokens: usage.input_tokens,
    completion_tokens: usage.output_tokens,
    total_tokens: usage.input_tokens + usage.output_tokens,
    prompt_tokens_details: { cached_tokens: usage.cache_read_tokens },
  };
}

function completionOf(run: Run): Body<"ChatCompletion"> {
  const message = { role: "assistant", content: resultOf(run), refusal: null } as const;
  const choices = [{ index: 0, message, logprobs: null, finish_reason: "stop" }] as const;
  return { ...headOf(run), object: "chat.completion", choices, usage: usageOf(run) };
}

/** The run's text in pieces. Throws if the run does not complete. */
async function* piecesOf({ app, runs }: Call, run: Run, stop: AbortSignal): AsyncGenerator<string> {
  const text = new ReplyText();
  // A reply that does not fit the schema is asked for again.
  if (!runs.agent.config.outputSchema) {
    const events = app.runs.follow(run.id, 0, stop, isSettled);
    for await (const event of withDeltas(app, run.id, events, { isMidway: false, stop })) yield text.add(event);
  }
  const last = await runs.wait(await runs.get(run.id), { signal: stop });
  yield text.finish(resultOf(last));
}

interface StreamOptions {
  readonly stop: AbortSignal;
  readonly hasUsage: boolean;
  /** Says that the caller has gone, or will get no result. */
  abandon(): void;
}

async function* chunksOf(
  call: Call,
  run: Run,
  { stop, hasUsage, abandon }: StreamOptions,
): AsyncGenerator<ServerEvent> {
  const head = { ...headOf(run), object: "chat.completion.chunk" };
  const chunk = (delta: object, finish_reason: string | null = null): ServerEvent => ({
    data: { ...head, choices: [{ index: 0, delta, finish_reason }] },
  });
  yield chunk({ role: "assistant", content: "" });
  try {
    for await (const content of piecesOf(call, run, stop)) if (content !== "") yield chunk({ content });
    yield chunk({}, "stop");
    if (hasUsage) yield { data: { ...head, choices: [], usage: usageOf(await call.runs.get(run.id)) } };
  } catch (error) {
    if (!stop.aborted) abandon();
    yield { data: httpErrorOf(error, call.app).body };
  }
  yield { data: "[DONE]", isPlain: true };
}

const modelOf = (id: string): Body<"Model"> => ({ id, object: "model", created: 0, owned_by: "agentd" });

const listModels = route(
  {
    name: "listModels",
    method: "GET",
    path: "/v1/models",
    summary: "List the agents as OpenAI's models",
    roles: ROLES,
    answers: { 200: { description: "Each one that the caller may use.", shape: "ModelList" } },
  },
  async ({ caller }) => Response.json({ object: "list", data: caller.view.agents.map(modelOf) }),
);

const getModel = route(
  {
    name: "getModel",
    method: "GET",
    path: "/v1/models/{name}",
    summary: "Get an agent as one of OpenAI's models",
    roles: ROLES,
    answers: { 200: { description: "The agent, if the caller may use it.", shape: "Model" } },
  },
  async ({ runs, ids: [name] }) => Response.json(modelOf(runs.of(name).agentName)),
);

const completeChat = route(
  {
    name: "completeChat",
    method: "POST",
    path: "/v1/chat/completions",
    summary: "Answer a chat as OpenAI would, with a run of the agent that `model` names",
    headers: START_HEADERS,
    body: CHAT_FIELDS,
    answers: { 200: { description: "The result. With `stream`, its chunks as events.", shape: "ChatCompletion" } },
  },
  async (given) => {
    const { app, body, headers, request } = given;
    const call = { ...given, runs: given.runs.of(body.model) };
    const run = await admitRun(call, taskOfChat(body.messages));
    // A caller with a key can come back for the result, and a suspended run costs nothing.
    async function cancelIfAtWork(): Promise<void> {
      if (headers["Idempotency-Key"] || isSettled((await call.runs.get(run.id)).status)) return;
      await call.runs.cancel(run.id);
    }
    const abandon = (): void => void cancelIfAtWork().catch((error: unknown) => httpErrorOf(error, app));
    const stopListening = onAbort(request.signal, abandon);
    if (!body.stream) {
      const last = await call.runs.wait(run, { signal: call.signal }).finally(stopListening);
      return Response.json(completionOf(last), { headers: headersOf(run) });
    }
    const hasUsage = body.stream_options?.include_usage === true;
    const response = eventStream((gone) => {
      onAbort(gone, abandon);
      return chunksOf(call, run, { stop: AbortSignal.any([gone, call.signal]), hasUsage, abandon });
    });
    response.headers.set("x-request-id", run.id);
    return response;
  },
);

export const OPENAI_ROUTES = [listModels, getModel, completeChat];
