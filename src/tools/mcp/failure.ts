import {
  InsufficientScopeError,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from "@modelcontextprotocol/client";
import { failedCall } from "../../model/message.ts";
import { DialError } from "../../net/dial-error.ts";
import { messageOf } from "../../util/fault.ts";
import { excerpt } from "../../util/text.ts";
import type { CallOutcome } from "../tool-server.ts";
import { TOO_LARGE } from "./link.ts";

/** The server did not act on the request, and a new connection may do better. `refused`: it is up, and said no. */
export interface Unsent {
  readonly type: "unsent";
  readonly detail: string;
  readonly refused: boolean;
}

/** What a server answers when it has forgotten the session. The specification says 404; many say 400 or 401. */
const SESSION_LOST = [400, 401, 404];
const NOT_UP_YET = [429, 502, 503, 504];
const UNUSABLE_ANSWER = [
  SdkErrorCode.InvalidResult,
  SdkErrorCode.UnsupportedResultType,
  SdkErrorCode.InputRequiredRoundsExceeded,
  SdkErrorCode.CapabilityNotSupported,
];

export function dialErrorIn(error: unknown): DialError | undefined {
  if (error instanceof DialError) return error;
  return error instanceof Error ? dialErrorIn(error.cause) : undefined;
}

export const statusOf = (error: unknown): number => (error instanceof SdkHttpError ? error.status : 0);

export function describe(error: unknown): string {
  if (!(error instanceof SdkHttpError)) return excerpt(messageOf(dialErrorIn(error) ?? error), 1000);
  const body = excerpt(String(error.data.text ?? ""));
  return `it answered HTTP ${error.status}${body && `: ${body}`}`;
}

/** Worth trying again shortly: this is how a server looks while it starts. */
export function isTransient(error: unknown): boolean {
  const reason = dialErrorIn(error)?.reason;
  return reason === "unreachable" || reason === "broken" || reason === "proxy" || NOT_UP_YET.includes(statusOf(error));
}

export function isTimeout(error: unknown): boolean {
  return error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;
}

export function isWrongEra(error: unknown): boolean {
  return error instanceof ProtocolError && error.code === ProtocolErrorCode.UnsupportedProtocolVersion;
}

/** Whether the server itself said no, rather than failed to answer. */
export function isErrorAnswer(error: unknown): boolean {
  return error instanceof ProtocolError && !isWrongEra(error);
}

/** What a failed request means for its caller. Anything not known to be safe is `unknown`. */
export function outcomeOf(error: unknown): CallOutcome | Unsent {
  const detail = describe(error);
  const status = statusOf(error);
  if (SESSION_LOST.includes(status) || isWrongEra(error)) return { type: "unsent", detail, refused: true };
  const turnedAway = (status >= 300 && status < 500) || error instanceof InsufficientScopeError;
  if (turnedAway) return failedCall(`The server refused the request: ${detail}`);
  if (error instanceof ProtocolError) {
    // Servers built on the first SDK have put the same words in the message already.
    const head = `MCP error ${error.code}: `;
    return failedCall(head + error.message.replace(head, ""));
  }
  if (error instanceof SdkError && UNUSABLE_ANSWER.includes(error.code)) return failedCall(detail);
  if (dialErrorIn(error)?.reason === "too_large") return failedCall(TOO_LARGE);
  if (error instanceof DialError && error.reason !== "broken") return { type: "unsent", detail, refused: false };
  return { type: "unknown", detail };
}
