import type { Clock, Entropy } from "../util/clock.ts";
import type { Environment } from "../util/environment.ts";
import { type JsonObject, objectOf, parseJson } from "../util/json.ts";
import type { Secrets } from "../util/secrets.ts";
import { excerpt } from "../util/text.ts";
import type { Challenge, Fetch, Outbound } from "./client.ts";
import { DialError } from "./dial-error.ts";

export type HeaderMap = Readonly<Record<string, string>>;

/** A credential that is more than a fixed header. */
export interface Scheme {
  headers(request: Outbound, signal?: AbortSignal): Promise<HeaderMap>;
  answer(challenge: Challenge, signal?: AbortSignal): Promise<boolean>;
}

export interface SchemeDeps {
  readonly clock: Clock;
  readonly entropy: Entropy;
  readonly secrets: Secrets;
  readonly env: Environment;
  readonly resourceUrl: string;
  /** Sends none of the remote's headers, and is guarded except for the remote's origin and those of `configured`. */
  fetchTrusting(...configured: (string | undefined)[]): Fetch;
}

/** Empty unless the body is a JSON object. */
export async function readObject(response: Response): Promise<JsonObject> {
  return objectOf(parseJson(await response.text()));
}

/** OAuth sends its refusals with HTTP 400 (RFC 6749, section 5.2). */
const OAUTH_REFUSAL = /^(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)$/;

/** An issuer's words are masked before they are cut, since some quote the credential that they refuse. */
export function issuerError(
  secrets: Secrets,
  issuer: string,
  status: number,
  code: unknown,
  detail: unknown,
): DialError {
  const said = excerpt(secrets.redact([code, detail].filter((words) => typeof words === "string").join(": ")));
  // A 403 with no error code comes from a gateway in front of the issuer, and may pass.
  const isRefusal = typeof code === "string" && (status === 401 || status === 403 || OAUTH_REFUSAL.test(code));
  const reason = isRefusal ? "denied" : "credentials";
  return new DialError(reason, `${issuer} gave no credential (HTTP ${status}${said && `, ${said}`})`);
}

/** One `name=value` or `name="value"` of a challenge header. */
export function challengeParameter(header: string | null | undefined, name: string): string | undefined {
  for (const [, key, quoted, bare] of (header ?? "").matchAll(
    /(?<![\w-])([\w-]+)=(?:"((?:[^"\\]|\\.)*)"|([^\s,;]+))/g,
  )) {
    if (key?.toLowerCase() === name) return quoted?.replace(/\\(.)/g, "$1") ?? bare;
  }
  return undefined;
}
