import {
  A2A_ERROR_CODE,
  ContentTypeNotSupportedError,
  JsonRpcRequestMalformedError,
  RequestMalformedError,
  VersionNotSupportedError,
} from "@a2a-js/sdk/errors";
import { isJsonObject, objectOf } from "../../util/json.ts";
import { excerpt } from "../../util/text.ts";
import { HttpError } from "../http-error.ts";
import type { Exchange } from "../mount.ts";
import type { Call } from "./methods.ts";
import type { Problem } from "./problem.ts";

/** How one request is read and answered. */
export interface Binding {
  /** Throws if the request is malformed. */
  read(): Call;
  wrap(result: unknown): unknown;
  wrapError(problem: Problem): { readonly body: unknown; readonly status: number };
}

const TASK = "/tasks/(?<id>[^/]+)";
const WEBHOOKS = "/tasks/(?<taskId>[^/]+)/pushNotificationConfigs";
const ROUTES = (
  [
    ["POST /message:send", "SendMessage"],
    ["POST /message:stream", "SendStreamingMessage"],
    ["GET /tasks", "ListTasks"],
    [`(GET|POST) ${TASK}:subscribe`, "SubscribeToTask"],
    [`POST ${TASK}:cancel`, "CancelTask"],
    [`GET ${TASK}`, "GetTask"],
    [`POST ${WEBHOOKS}`, "CreateTaskPushNotificationConfig"],
    [`GET ${WEBHOOKS}`, "ListTaskPushNotificationConfigs"],
    [`GET ${WEBHOOKS}/(?<id>[^/]+)`, "GetTaskPushNotificationConfig"],
    [`DELETE ${WEBHOOKS}/(?<id>[^/]+)`, "DeleteTaskPushNotificationConfig"],
    ["GET /extendedAgentCard", "GetExtendedAgentCard"],
  ] as const
).map(([route, method]) => ({ pattern: new RegExp(`^${route}$`), method }));

function checkHeaders({ request, url, text }: Exchange, versions: readonly string[]): void {
  const type = request.headers.get("content-type") ?? "application/json";
  if (text && !/^application\/(a2a\+)?json\s*(;|$)/i.test(type)) {
    throw new ContentTypeNotSupportedError(`the Content-Type must be application/json, not ${excerpt(type, 100)}`);
  }
  const version = request.headers.get("a2a-version") || url.searchParams.get("A2A-Version");
  if (version && !versions.includes(version.split(".", 2).join("."))) {
    throw new VersionNotSupportedError(
      `this binding speaks A2A ${versions.join(" and ")}, not ${excerpt(version, 20)}`,
    );
  }
}

function jsonRpc(exchange: Exchange): Binding {
  const { json } = exchange;
  const { jsonrpc, id: given = null, method, params = {} } = objectOf(json);
  const id = typeof given === "string" || typeof given === "number" ? given : null;
  return {
    read() {
      checkHeaders(exchange, ["1.0", "0.3"]);
      if (jsonrpc === "2.0" && typeof method === "string" && id === given) return { method, params };
      throw new JsonRpcRequestMalformedError(
        json === undefined
          ? { message: "the body is not JSON", envelopeCode: A2A_ERROR_CODE.PARSE_ERROR }
          : { message: "the body is not one JSON-RPC 2.0 request", envelopeCode: A2A_ERROR_CODE.INVALID_REQUEST },
      );
    },
    wrap: (result) => ({ jsonrpc: "2.0", id, result }),
    wrapError: ({ rpc: { error, status } }) => ({ body: { jsonrpc: "2.0", id, error }, status }),
  };
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new RequestMalformedError("the path has a broken escape");
  }
}

function rest(exchange: Exchange, method: string, inPath: Record<string, string> = {}): Binding {
  const { url, text, json } = exchange;
  return {
    read() {
      checkHeaders(exchange, ["1.0"]);
      const body = text === "" ? {} : json;
      if (!isJsonObject(body)) throw new RequestMalformedError("the body is not a JSON object");
      const query = [...url.searchParams].filter(([, value]) => value !== "");
      const params = {
        ...Object.fromEntries(query),
        includeArtifacts: url.searchParams.get("includeArtifacts")?.toLowerCase() === "true",
        ...body,
        ...Object.fromEntries(Object.entries(inPath).map(([name, segment]) => [name, decoded(segment)])),
      };
      return { method, params };
    },
    wrap: (result) => result ?? {},
    wrapError: ({ rest: { error, status } }) => ({ body: { error }, status }),
  };
}

export function bindingOf(exchange: Exchange): Binding {
  const { request, url } = exchange;
  const path = url.pathname.replace(/^\/a2a|\/$/g, "");
  if (path === "") {
    if (request.method === "POST") return jsonRpc(exchange);
    throw new HttpError("method_not_allowed", "JSON-RPC is sent by POST", { allow: "POST" });
  }
  for (const { pattern, method } of ROUTES) {
    const match = pattern.exec(`${request.method} ${path}`);
    if (match) return rest(exchange, method, match.groups);
  }
  throw new HttpError("not_found", `A2A has no ${request.method} at this path`);
}
