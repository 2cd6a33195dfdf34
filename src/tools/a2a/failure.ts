import { A2AError, TaskNotFoundError } from "@a2a-js/sdk/errors";
import { DialError } from "../../net/dial-error.ts";
import { retryAfterMs } from "../../util/backoff.ts";
import { isJsonObject, parseJson } from "../../util/json.ts";
import { excerpt } from "../../util/text.ts";

export class HttpStatusError extends Error {
  constructor(
    readonly status: number,
    detail: string,
    readonly retryInMs: number | undefined,
  ) {
    super(`HTTP ${status}${detail && `: ${excerpt(detail)}`}`);
  }
}

export async function httpErrorOf(response: Response, now: number): Promise<HttpStatusError> {
  const text = await response.text().catch(() => "");
  const body = parseJson(text);
  const message = isJsonObject(body) && isJsonObject(body.error) ? body.error.message : undefined;
  const retryInMs = retryAfterMs(Object.fromEntries(response.headers), now);
  return new HttpStatusError(response.status, typeof message === "string" ? message : text, retryInMs);
}

/**
 * What a failed request says about the message that it carried.
 * `later`: not taken, and another try may be. `refused`: not taken. `unknown`: it may have been.
 */
export function fateOf(error: unknown): "later" | "refused" | "unknown" {
  if (error instanceof DialError) {
    if (error.reason === "unreachable") return "later";
    return error.reason === "broken" || error.reason === "too_large" ? "unknown" : "refused";
  }
  if (error instanceof HttpStatusError) {
    if (error.status === 429 || error.status === 503) return "later";
    return error.status < 500 || error.status === 501 ? "refused" : "unknown";
  }
  // The SDK wraps an error that came as an event of a stream.
  return error instanceof A2AError || (error instanceof Error && error.cause instanceof A2AError)
    ? "refused"
    : "unknown";
}

export function isTaskGone(error: unknown): boolean {
  return error instanceof TaskNotFoundError || (error instanceof HttpStatusError && error.status === 404);
}
