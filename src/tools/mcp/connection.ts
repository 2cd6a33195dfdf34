import type { RequestOptions, Tool } from "@modelcontextprotocol/client";
import type { ToolResult } from "../../model/message.ts";
import type { Clock, Entropy } from "../../util/clock.ts";
import { isText, type JsonObject, objectOf } from "../../util/json.ts";
import { cutToBytes } from "../../util/text.ts";
import { coalesced, limiter } from "../../util/waiting.ts";
import type { Asking, CallContext, CallOutcome, InputRequired, ReadContext, ServerTool } from "../tool-server.ts";
import { describe, isErrorAnswer, isTimeout, isTransient, outcomeOf, type Unsent } from "./failure.ts";
import { ConnectFailure, END_LINK_MS, type Link, reportLoss } from "./link.ts";
import { followToolChanges, sessionSubscriber, streamSubscriber } from "./notifications.ts";
import { OpenRequest, routeQuestion, sdkTimeout } from "./open-request.ts";
import { resourceResult, toolResult } from "./result.ts";
import type { LenientClient } from "./sdk-client.ts";

interface ConnectionEvents {
  onTools(tools: readonly ServerTool[]): void;
  /** With no URI, any resource may have changed. */
  onUpdate(uri?: string): void;
  onLoss(detail: string): void;
}

/** A server from its handshake until it is lost. Nothing here reconnects. */
export interface Connection {
  readonly protocol: string;
  readonly isModern: boolean;
  readonly hasResources: boolean;
  readonly instructions: string;
  readonly offersSubscriptions: boolean;
  readonly link: Link;
  /** Starts to follow the server, and gives its tools. */
  begin(events: ConnectionEvents): Promise<readonly ServerTool[]>;
  call(tool: string, args: JsonObject, context: CallContext): Promise<CallOutcome | Unsent>;
  callAsking(
    tool: string,
    args: JsonObject,
    context: CallContext,
    asking: Asking,
  ): Promise<CallOutcome | InputRequired | Unsent>;
  read(uri: string, context: ReadContext): Promise<CallOutcome | Unsent>;
  /** Those of `uris` that the server accepts. Rejects when it does not answer. */
  subscribe(uris: readonly string[]): Promise<readonly string[]>;
  unsubscribe(uri: string): void;
  /** Ends the link once the requests in flight have had their answers. */
  retire(): void;
}

export interface ConnectionDeps {
  readonly clock: Clock;
  readonly entropy: Entropy;
  /** For the requests that no run is waiting on. */
  readonly timeoutMs: number;
  readonly isRemote: boolean;
  skipped(detail: string): void;
}

const MAX_INSTRUCTIONS_BYTES = 4096;
const CHECK_EVERY_MS = 45_000;
const CHECK_TIMEOUT_MS = 15_000;
/** A server that announces a change whenever it is listed must not keep both sides busy. */
const LIST_PAUSE_MS = 100;

const answered = (result: ToolResult): CallOutcome => ({ type: "result", result });

function traceMeta({ runId, traceparent }: ReadContext): Record<string, string> {
  return { "agent/run_id": runId, traceparent };
}

function instructionsOf(client: LenientClient): string {
  const whole = client.getInstructions()?.trim() ?? "";
  const kept = cutToBytes(whole, MAX_INSTRUCTIONS_BYTES);
  return kept.length < whole.length ? `${kept}\n[cut]` : whole;
}

export function createConnection(client: LenientClient, link: Link, deps: ConnectionDeps): Connection {
  const { clock, entropy } = deps;
  const isModern = client.getProtocolEra() === "modern";
  const { tools: toolsOffer, resources: resourcesOffer } = client.getServerCapabilities() ?? {};
  const upkeep: RequestOptions = { timeout: sdkTimeout(deps.timeoutMs) };
  const subscriber = (isModern ? streamSubscriber : sessionSubscriber)(client, link, upkeep);
  const subscribed = new Set<string>();
  const closed = new AbortController();
  const inTurn = limiter(1);
  let schemas = new Map<string, JsonObject>();
  const inFlight = new Set<OpenRequest>();
  let retired = false;
  let checking = false;
  client.onElicitation = (request, cancelled) => routeQuestion(inFlight, request, cancelled);
  client.onclose = () => closed.abort();

  function failConnect(error: unknown): never {
    const sessionLost = outcomeOf(error).type === "unsent";
    throw new ConnectFailure(link.loss ?? describe(error), isTransient(error) || (deps.isRemote && sessionLost));
  }

  async function listTools(): Promise<readonly ServerTool[]> {
    const tools = await client.usableTools(upkeep);
    schemas = new Map(tools.map(({ name, inputSchema }) => [name, inputSchema]));
    return tools;
  }

  async function listAgain(onTools: ConnectionEvents["onTools"]): Promise<void> {
    await listTools().then(onTools, (error: unknown) => {
      const detail = `its tools cannot be listed again: ${describe(error)}`;
      if (isErrorAnswer(error)) deps.skipped(detail);
      else reportLoss(link, detail);
    });
    await clock.sleep(LIST_PAUSE_MS, closed.signal);
  }

  /** A server that vanished without closing its streams looks just like a quiet one. */
  async function checkWhileSubscribed(): Promise<void> {
    checking = true;
    for (;;) {
      await clock.sleep(CHECK_EVERY_MS, closed.signal);
      if (closed.signal.aborted || subscribed.size === 0) break;
      await client
        .ask({ method: isModern ? "server/discover" : "ping" }, { timeout: CHECK_TIMEOUT_MS })
        .catch((error) => {
          if (!isErrorAnswer(error)) reportLoss(link, `it failed a check: ${describe(error)}`);
        });
    }
    checking = false;
  }

  function endIfIdle(): void {
    if (retired && inFlight.size === 0) void link.end(END_LINK_MS);
  }

  async function send<Answer>(
    context: ReadContext,
    request: (options: RequestOptions) => Promise<Answer>,
    elicit?: Asking["elicit"],
  ): Promise<Answer | CallOutcome | Unsent> {
    const { signal, timeoutMs } = context;
    if (retired) return { type: "unsent", detail: link.loss ?? "the connection is closed", refused: false };
    const open = new OpenRequest(clock, context, elicit);
    inFlight.add(open);
    try {
      return await request(open.options);
    } catch (error) {
      if (signal.aborted) return { type: "unknown", detail: "it was cancelled" };
      if (open.hasTimedOut || isTimeout(error))
        return { type: "unknown", detail: `no answer or progress came for ${timeoutMs / 1000}s` };
      const outcome = outcomeOf(error);
      return outcome.type === "unknown" && link.loss ? { type: "unknown", detail: link.loss } : outcome;
    } finally {
      open.end();
      inFlight.delete(open);
      endIfIdle();
    }
  }

  async function callTool(name: string, args: JsonObject, context: CallContext, options: RequestOptions, input = {}) {
    const _meta = { ...traceMeta(context), "agent/idempotency_key": context.idempotencyKey };
    // From the definition the SDK takes the arguments that a 2026 server wants as headers too.
    const toolDefinition = { name, inputSchema: schemas.get(name) ?? {} } as Tool;
    const headers = { "idempotency-key": context.idempotencyKey };
    const params = { name, arguments: args, _meta, ...input };
    return (await client.callTool(params, { ...options, toolDefinition, headers })) as JsonObject;
  }

  return {
    protocol: client.getNegotiatedProtocolVersion() ?? "",
    isModern,
    hasResources: resourcesOffer !== undefined,
    instructions: instructionsOf(client),
    offersSubscriptions: resourcesOffer?.subscribe === true,
    link,
    begin({ onTools, onUpdate, onLoss }) {
      const listed = listTools().catch(failConnect);
      const refreshTools = coalesced(
        listed.catch(() => {}),
        () => listAgain(onTools),
      );
      link.onLoss = onLoss;
      link.onGap = () => {
        onUpdate();
        if (toolsOffer?.listChanged) refreshTools();
      };
      client.fallbackNotificationHandler = async ({ method, params }) => {
        if (method === "notifications/tools/list_changed") refreshTools();
        if (method === "notifications/resources/updated" && typeof params?.uri === "string") onUpdate(params.uri);
      };
      if (isModern && toolsOffer?.listChanged) {
        void followToolChanges(client, link, refreshTools, { clock, entropy, signal: closed.signal });
      }
      return listed;
    },
    call: (name, args, context) =>
      send(context, async (options) => answered(toolResult(await callTool(name, args, context, options)))),
    callAsking: (name, args, context, { elicit, responses: inputResponses, state: requestState }) =>
      send(
        context,
        async (options): Promise<CallOutcome | InputRequired> => {
          const input = { inputResponses, requestState };
          const result = await callTool(name, args, context, { ...options, allowInputRequired: true }, input);
          if (!isModern || result.resultType !== "input_required") return answered(toolResult(result));
          const state = isText(result.requestState) ? result.requestState : undefined;
          return { type: "input_required", requests: objectOf(result.inputRequests), state };
        },
        isModern ? undefined : elicit,
      ),
    read: (uri, context) =>
      send(context, async (options) => {
        const params = { uri, _meta: traceMeta(context) };
        return answered(resourceResult(await client.ask({ method: "resources/read", params }, options)));
      }),
    subscribe: (uris) =>
      inTurn(async () => {
        const missing = uris.filter((uri) => !subscribed.has(uri));
        if (missing.length > 0 && resourcesOffer?.subscribe) {
          for (const uri of await subscriber.add(missing).catch(failConnect)) subscribed.add(uri);
        }
        if (deps.isRemote && subscribed.size > 0 && !checking) void checkWhileSubscribed();
        return uris.filter((uri) => subscribed.has(uri));
      }),
    // If this fails the server only sends notifications that nobody listens to.
    unsubscribe: (uri) => void inTurn(async () => subscribed.delete(uri) && subscriber.remove(uri)).catch(() => {}),
    retire() {
      retired = true;
      endIfIdle();
    },
  };
}
