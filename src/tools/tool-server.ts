import type { ToolResult } from "../model/message.ts";
import type { JsonObject } from "../util/json.ts";
import type { ServerSpec } from "./spec.ts";

/** A tool as its server declared it. */
export interface ServerTool {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: JsonObject;
  readonly annotations: JsonObject;
}

export interface ReadContext {
  readonly runId: string;
  readonly traceparent: string;
  /** Aborting cancels the request at the server too. */
  readonly signal: AbortSignal;
  /** How long the server may go without progress. */
  readonly timeoutMs: number;
}

export interface CallContext extends ReadContext {
  readonly idempotencyKey: string;
}

/** `unknown`: the request was sent and no answer came, so it may have taken effect. */
export type CallOutcome =
  { readonly type: "result"; readonly result: ToolResult } | { readonly type: "unknown"; readonly detail: string };

/** How a 2026 server ends a call that it wants repeated, with answers to `requests` and with `state` as it is. */
export interface InputRequired {
  readonly type: "input_required";
  readonly requests: JsonObject;
  readonly state?: string;
}

/** What a call has for a server that asks for input. */
export interface Asking {
  /** For a repeat, after `InputRequired`. */
  readonly responses?: JsonObject;
  readonly state?: string;
  /** Answers an older server, which asks while the call is open. */
  elicit(request: JsonObject, withdrawn: AbortSignal): Promise<JsonObject>;
}

/** After `reconnected` the resource may or may not have changed. */
export type UpdateCause = "notified" | "reconnected";

/** One MCP server. After a loss it reconnects by itself, with backoff, until it is closed. */
export interface ToolServer {
  readonly spec: ServerSpec;
  /** Connected, with every subscription in place. */
  readonly connected: boolean;
  /** The latest list. It is a new array only when the list has changed. */
  readonly tools: readonly ServerTool[];
  readonly hasResources: boolean;
  /** The server's own advice on using it, cut to a few KiB. Empty when it gives none. */
  readonly instructions: string;
  /** Connects if need be. Rejects with an `mcp` fault once the start timeout or the retries run out. */
  ready(): Promise<void>;
  /** Rejects, with an `mcp` fault, only when the call was never sent: the server is down, or the wait for it was cancelled. */
  call(tool: string, args: JsonObject, context: CallContext): Promise<CallOutcome>;
  /** As `call`, which declines whatever the server asks. */
  callAsking(
    tool: string,
    args: JsonObject,
    context: CallContext,
    asking: Asking,
  ): Promise<CallOutcome | InputRequired>;
  /** A resource that the server does not have is an error result. Rejects when the server does not answer. */
  read(uri: string, context: ReadContext): Promise<ToolResult>;
  /**
   * `onUpdate` fires for each notification, and again after each reconnect, for what was missed.
   * Resolves to the function that unsubscribes, or to undefined when the server does not accept the subscription.
   * Rejects with an `mcp` fault when the server does not answer.
   */
  subscribe(uri: string, onUpdate: (cause: UpdateCause) => void): Promise<(() => void) | undefined>;
  close(withinMs: number): Promise<void>;
}
