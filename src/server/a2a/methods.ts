import { AgentCard } from "@a2a-js/sdk";
import { isLegacyJsonRpcMethod, isV1JsonRpcMethod } from "@a2a-js/sdk/compat/v0_3";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import {
  A2A_ERROR_CODE,
  JsonRpcUnsupportedOperationError,
  RequestMalformedError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import { type A2ARequestHandler, JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import type { App } from "../../runs/app.ts";
import { isJsonObject } from "../../util/json.ts";
import { excerpt } from "../../util/text.ts";
import type { Exchange } from "../mount.ts";
import { agentCard } from "./card.ts";
import { isOperatorMethod, operate } from "./operator.ts";
import { checked, Params } from "./params.ts";
import type { Webhooks } from "./push.ts";
import { Tasks } from "./tasks.ts";

export interface Call {
  readonly method: string;
  readonly params: unknown;
}

/** Results in the JSON of the method's own version. */
type Answer = { readonly result: unknown } | { readonly results: AsyncIterable<unknown> };

async function* resultsOf(replies: AsyncIterable<object>): AsyncGenerator<unknown> {
  for await (const reply of replies) if ("result" in reply) yield reply.result;
}

function handlerOf(app: App, exchange: Exchange, tasks: Tasks, rethrow: (error: unknown) => never): A2ARequestHandler {
  return {
    getAgentCard: async () => AgentCard.fromJSON(agentCard(app, exchange)),
    getAuthenticatedExtendedAgentCard: async () => rethrow(new UnsupportedOperationError("there is no extended card")),
    sendMessage: (request) => tasks.send(request).catch(rethrow),
    sendMessageStream: (request) => tasks.stream(request),
    resubscribe: ({ id }) => tasks.subscribe(id),
    getTask: (request) => tasks.get(request).catch(rethrow),
    listTasks: (request) => tasks.list(request).catch(rethrow),
    cancelTask: ({ id }) => tasks.cancel(id).catch(rethrow),
    createTaskPushNotificationConfig: (config) => tasks.addWebhook(config).catch(rethrow),
    getTaskPushNotificationConfig: ({ taskId, id }) => tasks.getWebhook(taskId, id).catch(rethrow),
    listTaskPushNotificationConfigs: ({ taskId }) =>
      tasks.webhooksOf(taskId).then((configs) => ({ configs, nextPageToken: "" }), rethrow),
    deleteTaskPushNotificationConfig: ({ taskId, id }) => tasks.removeWebhook(taskId, id).catch(rethrow),
  };
}

/** Serves a call from either binding. The method's name tells its version. Every failure is thrown. */
export async function answer(
  app: App,
  webhooks: Webhooks | undefined,
  exchange: Exchange,
  { method, params }: Call,
): Promise<Answer> {
  if (isOperatorMethod(method)) return { result: await operate(app, exchange.caller, method, params) };
  const isLegacy = isLegacyJsonRpcMethod(method);
  if (!isLegacy && !isV1JsonRpcMethod(method)) {
    const message = `there is no method ${excerpt(method, 100)}`;
    throw new JsonRpcUnsupportedOperationError({ message, envelopeCode: A2A_ERROR_CODE.METHOD_NOT_FOUND });
  }
  if (!isJsonObject(params)) throw new RequestMalformedError("params: must be an object");

  // The SDK flattens whatever is thrown, so the original error is kept here.
  let thrown: unknown;
  const rethrow = (error: unknown): never => {
    thrown = error;
    throw error;
  };
  const handler = handlerOf(app, exchange, new Tasks(app, exchange, webhooks, isLegacy), rethrow);
  const transport = isLegacy ? new LegacyJsonRpcTransportHandler(handler) : new JsonRpcTransportHandler(handler);
  const request = { jsonrpc: "2.0", id: 0, method, params: checked(Params, params) };
  const reply = await transport.handle(request, new ServerCallContext());
  if (Symbol.asyncIterator in reply) return { results: resultsOf(reply) };
  if (!("error" in reply)) return { result: reply.result };
  throw thrown ?? new RequestMalformedError(excerpt(`params: ${isJsonObject(reply.error) && reply.error.message}`));
}
