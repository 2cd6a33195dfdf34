import type { Route } from "../net/remote.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { AssistantMessage, ToolCall, ToolDeclaration, ToolMessage, UserMessage } from "./message.ts";
import type { Failure, FailureKind, Reply } from "./protocol.ts";
import type { TokenUsage } from "./usage.ts";

/** A reply with one result for each of its calls, in call order, so that nothing can separate them. */
export interface Exchange {
  readonly role: "assistant";
  readonly reply: AssistantMessage;
  readonly results: readonly ToolMessage[];
}

/** Never changed once made, so a wire can keep its bytes by identity. Call ids are unique across entries. */
export type Entry = UserMessage | Exchange;

export interface Prompt {
  readonly system: string;
  readonly tools: readonly ToolDeclaration[];
  readonly entries: readonly Entry[];
  /** What has been added since the last reply, as it was before any compaction. */
  readonly unanswered: readonly (UserMessage | ToolMessage)[];
  readonly step: number;
  readonly forbidTools: boolean;
  readonly estimatedTokens: number;
  /** The output tokens that the window and the budgets leave. */
  readonly outputRoom: number;
  /** Money limits the reply, so the request must hold it to `outputRoom`. */
  readonly mustCap: boolean;
  /** For the endpoint to enforce. Some then allow no tool call, so it is set only where none is wanted. */
  readonly outputSchema?: JsonObject;
}

export interface ModelRequest {
  route(body: Uint8Array): Promise<Route>;
  onText(text: string): void;
  /** Hangs up on the model. What the call then gives is of no use. */
  readonly signal?: AbortSignal;
}

export interface Completion {
  readonly type: "completion";
  readonly text: string;
  readonly calls: readonly ToolCall[];
  readonly finish: Reply["finish"];
  readonly opaque?: Json;
  /** A count of 0 is one that the endpoint did not report. */
  readonly usage: TokenUsage;
  readonly tiers?: Reply["tiers"];
}

/**
 * After `context_overflow` a smaller prompt may pass, after `stale_state` one without its reasoning state,
 * and after `empty` or `markup` one that asks for a proper answer.
 */
export type ModelFailure = Omit<Failure, "kind"> & {
  readonly kind: FailureKind | "stale_state" | "empty" | "markup";
  /** The endpoint's codes and words, where they may tell of something that it does not support. */
  readonly error?: string;
};

/** One model of one endpoint, for one agent. */
export interface Model {
  complete(prompt: Prompt, request: ModelRequest): Promise<Completion | ModelFailure>;
}
