import { isJsonObject, isText, objectOf, parseJson } from "../../util/json.ts";
import { excerpt } from "../../util/text.ts";
import type { ModelFailure } from "../model.ts";
import { anyOf, TOO_MANY_BYTES } from "../patterns.ts";

const MAX_MATCHED_LENGTH = 2000;

// Endpoints share no codes for these, so their own words are all there is to go by.
const OVERFLOW = anyOf(
  /context[ _](length|window|size|limit)|reduce the length/,
  TOO_MANY_BYTES,
  /(prompt|input) (is )?too long|(prompt|input) token count.*exceeds/,
  /maximum (prompt|model|allowed input) length|exceeded model token limit/,
  // With the plea, it is Bedrock's rate limit.
  /too many (input )?tokens(?!.*please wait)/,
);
const NO_QUOTA = anyOf(
  /insufficient_quota|billing_(error|hard_limit|not_active)|(spend|organization_usage)_limit_(exceeded|reached)/,
  /credit[ _]balance|insufficient balance/,
);
// One request is above the whole rate limit, so no wait would help.
const ABOVE_RATE_LIMIT = /request too large for/i;
const FILTERED = anyOf(
  /content_filter|content filtering policy|policy_?violation|(cyber|bio)_policy|input was flagged/,
  // OpenRouter also gives this code to a request that is merely malformed.
  /invalid_prompt.*(flagged|safety|policy)/,
);
const STALE_STATE = anyOf(
  /(invalid|corrupted).{0,20}signature|thinking.*cannot be modified/,
  /invalid_encrypted_content|of type 'reasoning'|item with id 'rs_/,
);
// Groq answers 400 when its model writes a call badly, which the next attempt may not.
const BAD_CALL = /tool_use_failed/;
const RATE_LIMITED = /rate_limit/i;
// Anthropic's 529 and OpenAI's 503, once a stream has begun.
const OVERLOADED = /overloaded|service_unavailable|slow_down/;
const INVALID = /invalid_request/i;
const ASKED_WAIT = /(?:try again|retry) (?:in|after) (\d+(?:\.\d+)?) ?(ms|s|seconds?)\b/i;
const WEB_PAGE = /^\s*<(!doctype|html)/i;
const MARKUP = /<(script|style)\b.*?(<\/(script|style)>|$)|<[^<>]*>/gis;

interface ProviderError {
  readonly message: string;
  /** The codes and the message together, to match against. */
  readonly text: string;
  /** What an error inside a stream gives as its HTTP status. */
  readonly status?: number;
  /** A wait that the body asks for, as Gemini's does and any inside a stream must. */
  readonly waitMs?: number;
}

/** Reads the shapes in which endpoints and their proxies report an error. */
export function providerError(body: unknown): ProviderError {
  if (Array.isArray(body)) return providerError(body[0]);
  // A proxy wrote it, so its words say nothing of what the model takes.
  if (isText(body) && WEB_PAGE.test(body))
    return { message: excerpt(body.replace(MARKUP, " ").replace(/\s+/g, " ")), text: "" };
  if (!isJsonObject(body)) return providerError({ message: String(body ?? "") });
  if (isJsonObject(body.error)) return providerError(body.error);
  const said = body.message ?? body.error ?? body.detail ?? body;
  // OpenRouter's own message says only that its provider failed.
  const { raw, error_type } = objectOf(body.metadata);
  const cause = raw ? providerError(typeof raw === "string" ? (parseJson(raw) ?? raw) : raw) : undefined;
  const own = typeof said === "string" ? said : JSON.stringify(said);
  const details = [body.details].flat().map(objectOf);
  const codes = [body.type, body.code, body.param, error_type, ...details.map((detail) => detail.error_code)];
  const text = [...codes, own, cause?.text]
    .filter((part) => typeof part === "string")
    .join(" ")
    .slice(0, MAX_MATCHED_LENGTH);
  const delay = details.find((detail) => detail.retryDelay)?.retryDelay;
  const [, amount, unit] = ASKED_WAIT.exec(delay ? `retry in ${delay}` : text) ?? [];
  return {
    message: excerpt(cause ? `${own}: ${cause.message}` : own),
    text,
    status: typeof body.code === "number" && body.code >= 400 && body.code < 600 ? body.code : undefined,
    waitMs: amount === undefined ? undefined : Number(amount) * (unit === "ms" ? 1 : 1000),
  };
}

export function classify(httpStatus: number, error: ProviderError): ModelFailure["kind"] | "filtered" {
  const { text } = error;
  const status = httpStatus < 300 ? (error.status ?? httpStatus) : httpStatus;
  if (status === 403 && FILTERED.test(text)) return "filtered";
  if (status === 401 || status === 403) return "unauthorized";
  if (NO_QUOTA.test(text)) return "rejected";
  if (status === 413 || ABOVE_RATE_LIMIT.test(text)) return "context_overflow";
  if (status === 429) return "rate_limited";
  if (BAD_CALL.test(text)) return "bad_stream";
  if (OVERFLOW.test(text)) return "context_overflow";
  if (status >= 500 || status === 408 || status === 409) return "server_error";
  if (STALE_STATE.test(text)) return "stale_state";
  if (FILTERED.test(text)) return "filtered";
  if (status >= 300 || INVALID.test(text)) return "rejected";
  if (OVERLOADED.test(text)) return "server_error";
  return RATE_LIMITED.test(text) ? "rate_limited" : "bad_stream";
}
