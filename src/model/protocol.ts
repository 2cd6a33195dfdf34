import type { ContextPlan } from "../config/tuning.ts";
import type { Route } from "../net/remote.ts";
import type { JsonObject } from "../util/json.ts";
import type { AssistantMessage, Message, ToolDeclaration } from "./message.ts";
import type { ModelSpec } from "./spec.ts";
import type { TokenUsage } from "./usage.ts";

// The supervisor and an agent process exchange these frames as JSON lines on the agent's stdin and stdout.

export const MAX_FRAME_BYTES = 256 * 1024 * 1024;

export interface Start {
  readonly type: "start";
  readonly agentPath: string;
  readonly system: string;
  readonly tools: readonly ToolDeclaration[];
  readonly plan: ContextPlan;
  /** Checked in the agent process, where a runaway `pattern` can be killed. */
  readonly outputSchema?: JsonObject;
  readonly record: boolean;
}

/** Leave for one model attempt. The agent answers with one `Reply` or one `Failure`. */
export interface Grant {
  readonly type: "grant";
  /** Counts this agent's turns in this run from 1. A retry keeps its number. */
  readonly step: number;
  readonly model: ModelSpec;
  /** `unsigned` asks for a `sign` frame first. A replay has no route. */
  readonly route?: Route | "unsigned";
  /** The model is to answer in text. The tools stay declared, so that the prefix holds. */
  readonly forbidTools: boolean;
  /** What the budgets still allow. A prompt estimated above it is not sent. */
  readonly tokenAllowance: number;
  /** The output tokens that `--max-cost` pays for, when the model could write more. */
  readonly outputAllowance?: number;
}

/** Asks whether a text fits a schema, apart from any conversation. */
export interface Check {
  readonly type: "check";
  readonly schema: JsonObject;
  readonly text: string;
}

/** The JSON that fits, or what is wrong with it. */
export type OutputCheckResult = { readonly json: string } | { readonly errors: readonly string[] };

export interface CheckReply {
  readonly type: "checked";
  readonly result: OutputCheckResult;
}

/** In a shared process, a frame that is about one conversation names it. */
type Addressed<Frame> = Frame & { readonly id?: number };

export type ToAgent = Addressed<
  /** Opens the model's connection while the supervisor is still connecting. */
  | { readonly type: "preconnect"; readonly route: Route }
  | Start
  /** Begins another conversation with the last `Start`, so that they share its system text and tools. */
  | { readonly type: "start_alike" }
  /** Adds to the conversation between grants. The agent adds its own replies itself. */
  | { readonly type: "append"; readonly messages: readonly Message[] }
  | Grant
  /** Asks for `delta` frames from now on, beginning with what has come of a reply that is under way. */
  | { readonly type: "watch" }
  | { readonly type: "signed"; readonly route: Route }
  /** Forgets the conversation and aborts its model call. With `confirm`, the agent answers `closed`. */
  | { readonly type: "close"; readonly confirm?: true }
  | { readonly type: "ping" }
  | Check
>;

export interface Reply {
  readonly type: "reply";
  /** When `finish` is `length` it holds no calls, since the last may be cut. */
  readonly message: AssistantMessage;
  readonly finish: "stop" | "length" | "refusal";
  readonly usage: TokenUsage;
  readonly usageEstimated: boolean;
  /** The service tiers that the endpoint says it billed, such as `flex`. Absent when it does not say. */
  readonly tiers?: readonly string[];
  readonly prefixHash: string;
  /** With an output schema, for any non-empty text. */
  readonly output?: OutputCheckResult;
  /** Present when the conversation was cut since the last reply. The journal keeps it in place of all that came before. */
  readonly compaction?: {
    readonly tokensBefore: number;
    readonly tokensAfter: number;
    /** The conversation just before this reply. Media that are in an artifact come without their data. */
    readonly transcript: readonly Message[];
  };
  /** One line for the `--record` file. */
  readonly recording?: string;
}

export type FailureKind =
  | "network"
  | "timeout"
  /** The stream was cut, malformed, empty or carried an error. */
  | "bad_stream"
  | "server_error"
  | "rate_limited"
  | "unauthorized"
  /** The endpoint will refuse the same request again. */
  | "rejected"
  /** The agent has changed its request to suit the error (compacted it, or learnt a quirk), so try again at once. */
  | "adapted"
  /** What must be kept does not fit the window. */
  | "context_overflow"
  | "over_allowance"
  /** The supervisor stopped the call, or lost its agent process. */
  | "interrupted"
  | "replay_mismatch";

export interface Failure {
  readonly type: "failure";
  readonly kind: FailureKind;
  readonly detail: string;
  /** Present when the endpoint answered. The supervisor reads `retry-after` and challenges from it. */
  readonly response?: { readonly status: number; readonly headers: Readonly<Record<string, string>> };
  /** With `over_allowance`: the prompt's estimate. A grant of no tokens asks for just this. */
  readonly promptTokens?: number;
  /** What a stream that broke had already cost. */
  readonly usage?: TokenUsage;
  readonly tiers?: Reply["tiers"];
}

export interface Sign {
  readonly type: "sign";
  readonly bodySha256: string;
}

export type FromAgent = Addressed<
  | { readonly type: "hello"; readonly buildId: string }
  | { readonly type: "pong" | "closed" }
  | { readonly type: "delta"; readonly text: string }
  | CheckReply
  | Sign
  | Reply
  | Failure
>;
