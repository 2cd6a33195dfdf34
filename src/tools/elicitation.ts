import { failedCall } from "../model/message.ts";
import type { Attempt } from "../runs/attempt.ts";
import { INTERRUPTED, mergePauses, type Pause } from "../runs/outcome.ts";
import type { Wait } from "../runs/run.ts";
import { callAt } from "../runs/state.ts";
import { isJsonObject, isText, type Json, type JsonObject, objectOf } from "../util/json.ts";
import { excerpt } from "../util/text.ts";
import { onAbort } from "../util/waiting.ts";
import { answerSchema, askInCall, MAX_QUESTION_CHARS } from "./questions.ts";
import { durableStore, type ToolContext } from "./tool.ts";
import type { CallOutcome, InputRequired, ToolServer } from "./tool-server.ts";

const MAX_ROUNDS = 10;
const MAX_QUESTIONS = 20;
/** Before a call is repeated for a server that only wants to be asked again. */
const ROUND_PAUSE_MS = 250;

type Form = { readonly question: string; readonly schema: JsonObject };

/** Gives why not, if it cannot be put to a person. */
function formOf(server: string, request: Json | undefined): Form | string {
  const { method, params } = objectOf(request);
  const { mode = "form", message, requestedSchema } = objectOf(params);
  if (method !== "elicitation/create") return `agentd does not offer ${excerpt(String(method), 100)}`;
  if (mode !== "form") return "it wants a URL to be opened, which agentd never does";
  if (!isText(message) || message.length > MAX_QUESTION_CHARS || !isJsonObject(requestedSchema)) {
    return `a form needs a schema, and a message of at most ${MAX_QUESTION_CHARS} characters`;
  }
  const schema = answerSchema({ ...requestedSchema, type: "object" });
  if (isText(schema)) return `its schema cannot be used: ${schema}`;
  return { question: `The MCP server ${server} asks: ${message}`, schema };
}

function responseOf({ status, answer }: Wait): JsonObject {
  if (status === "approved") return { action: "accept", content: answer };
  return { action: status === "denied" ? "decline" : "cancel" };
}

/** Waits, with the run at work, until the wait is settled. It is withdrawn when it expires or `signal` aborts. */
async function settledInPlace(attempt: Attempt, id: string, signal: AbortSignal): Promise<Wait> {
  const { clock } = attempt.runtime;
  let wait = attempt.waits.get(id) as Wait;
  let woken = Promise.withResolvers<void>();
  const wake = (): void => woken.resolve();
  const stops = [onAbort(signal, wake), clock.after(wait.expiresAt - clock.now() + 1, wake)];
  attempt.waitListeners.add(wake);
  try {
    while (wait.status === "pending" && !signal.aborted && clock.now() < wait.expiresAt) {
      await woken.promise;
      woken = Promise.withResolvers();
      if (!signal.aborted) wait = (await durableStore(attempt).getWait(id)) ?? wait;
    }
    if (wait.status === "pending") {
      wait = attempt.withdraw(wait);
      attempt.save();
    } else attempt.waits.set(id, wait);
    return wait;
  } finally {
    attempt.waitListeners.delete(wake);
    for (const stop of stops) stop();
  }
}

/**
 * Calls a tool whose server may ask a person for input.
 * A 2026 server ends the call with its questions, so the run can be suspended, and the call is repeated with the
 * answers. An older one asks within the call, so the run stays at work until it has the answer.
 */
export async function callWithQuestions(
  server: ToolServer,
  tool: { readonly id: string; readonly name: string },
  args: JsonObject,
  context: ToolContext,
): Promise<CallOutcome | Pause> {
  const { attempt, path, call, signal, target } = context;
  const { name } = server.spec;
  const cannot = (why: string): CallOutcome =>
    failedCall(`The call did not finish. The server asked for input, but ${why}.`);
  let askedLive = 0;

  async function elicit(request: JsonObject, withdrawn: AbortSignal): Promise<JsonObject> {
    const form = ++askedLive > MAX_QUESTIONS ? `a call may ask ${MAX_QUESTIONS} questions` : formOf(name, request);
    if (isText(form)) throw new Error(form);
    const question = { ...form, key: `live ${attempt.run.attempt} ${askedLive}`, tool: tool.id, isLive: true } as const;
    const asked = askInCall(context, question);
    const wait = "type" in asked ? await settledInPlace(attempt, asked.waitIds[0] ?? "", withdrawn) : asked;
    // Asking again records the answer.
    if (!withdrawn.aborted && wait.status !== "expired") askInCall(context, question);
    return responseOf(wait);
  }

  let paused = callAt(attempt.state, path, call).paused;
  // An answer is for the server that asked.
  if (paused && paused.target !== target?.()) return cannot("its endpoint or command has changed since");
  for (;;) {
    const round = paused?.round ?? 0;
    const responses: [string, JsonObject][] = [];
    const waits: Pause[] = [];
    const forms = Object.entries(paused?.requests ?? {}).map(([key, request]) => [key, formOf(name, request)] as const);
    const problem = forms.map(([, form]) => form).find(isText);
    if (problem) return cannot(problem);
    if (round > MAX_ROUNDS || forms.length > MAX_QUESTIONS) {
      return cannot(`a call may ask ${MAX_QUESTIONS} questions at once, ${MAX_ROUNDS} times`);
    }
    for (const [key, form] of forms) {
      const reply = askInCall(context, { ...(form as Form), key: `${round} ${key}`, tool: tool.id });
      if ("type" in reply) waits.push(reply);
      else responses.push([key, responseOf(reply)]);
    }
    const pause = mergePauses(waits);
    if (paused && pause) {
      attempt.record(path, "call_paused", { call, tool: tool.id, data: paused });
      return pause;
    }
    const input = paused && {
      responses: forms.length > 0 ? Object.fromEntries(responses) : undefined,
      state: paused.state,
    };
    const outcome: CallOutcome | InputRequired = await server.callAsking(tool.name, args, context, {
      elicit,
      ...input,
    });
    if (outcome.type !== "input_required") return outcome;
    paused = { requests: outcome.requests, state: outcome.state, round: round + 1, target: target?.() };
    if (Object.keys(paused.requests).length === 0) await attempt.runtime.clock.sleep(ROUND_PAUSE_MS, signal);
    if (signal.aborted) {
      attempt.record(path, "call_paused", { call, tool: tool.id, data: paused });
      return INTERRUPTED;
    }
  }
}
