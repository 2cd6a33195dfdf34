import type { Json, JsonObject } from "../util/json.ts";

/** Who vouches for an item: agentd itself, whoever gave the task, or nobody. */
export type Trust = "platform" | "operator" | "untrusted";

/** Anthropic's limit, which is the lowest of the providers'. */
export const MAX_IMAGE_BASE64 = 5 * 1024 * 1024;

/** An image or a PDF. */
export interface Media {
  readonly mediaType: string;
  /** Empty in the journal, which keeps the data once, in `artifact`. An agent process is always given it. */
  readonly base64: string;
  readonly artifact?: { readonly runId: string; readonly id: string };
}

/** A file that a tool offers to whoever gave the task. agentd never fetches it. */
export type FileLink = { readonly url: string; readonly name: string; readonly media_type?: string };

export const MAX_LINKS = 32;

export interface ToolCall {
  /** Unique within its assistant message. */
  readonly id: string;
  /** The name on the wire. */
  readonly name: string;
  /** As the model wrote them, which may not be JSON. */
  readonly arguments: string;
}

export interface UserMessage {
  readonly role: "user";
  /** `instruction` is a job's task and ends the stable prefix. `date` differs between otherwise equal runs. */
  readonly kind: "instruction" | "prompt" | "input" | "date" | "notice" | "skill" | "memory";
  readonly text: string;
  readonly trust: Trust;
  readonly media?: readonly Media[];
}

export interface AssistantMessage {
  readonly role: "assistant";
  readonly text: string;
  readonly calls: readonly ToolCall[];
  /** Reasoning state that goes back only to the endpoint that `source` names. */
  readonly opaque?: { readonly source: string; readonly data: Json };
}

export interface ToolResult {
  readonly text: string;
  readonly isError: boolean;
  readonly media?: readonly Media[];
  readonly links?: readonly FileLink[];
  /** The server's structured content, which a workflow takes in place of the text. */
  readonly structured?: Json;
  /** It is a skill's instructions, which compaction keeps. */
  readonly isSkill?: true;
}

export interface ToolMessage extends Omit<ToolResult, "structured"> {
  readonly role: "tool";
  readonly callId: string;
  readonly trust: Trust;
  /** What `result.read` takes to give the whole text. Absent for results too small to be worth keeping. */
  readonly resultId?: string;
}

export type Message = UserMessage | AssistantMessage | ToolMessage;

/** A tool as the model sees it: a name that every provider accepts and an object schema. */
export interface ToolDeclaration {
  readonly name: string;
  readonly description: string;
  readonly parameters: JsonObject;
}

/** What agentd itself tells the model. */
export function notice(text: string): UserMessage {
  return { role: "user", kind: "notice", trust: "platform", text };
}

export function toolError(text: string): ToolResult {
  return { text, isError: true };
}

export function toolText(text: string): ToolResult {
  return { text, isError: false };
}

/** The outcome of a call that is known to have failed. */
export function failedCall(text: string): { readonly type: "result"; readonly result: ToolResult } {
  return { type: "result", result: toolError(text) };
}
