import { retryAfterMs } from "../util/backoff.ts";
import type { Clock } from "../util/clock.ts";
import { withTimeLimit } from "../util/waiting.ts";
import type { Fetch } from "./client.ts";
import { DialError, type DialFailure } from "./dial-error.ts";

const TIMEOUT_MS = 10_000;

const DIAL_FAILURES: Readonly<Record<DialFailure, string>> = {
  unreachable: "the host is unknown or refused the connection",
  tls: "TLS failed; a private CA needs --tls-ca",
  proxy: "the proxy refused the connection",
  broken: "the connection broke",
  too_large: "the answer was too large",
  blocked: "agentd refused to dial it: the URL or a header is not allowed",
  credentials: "a credential could not be obtained",
  denied: "the issuer refused to give a credential",
};

export interface PostFailure {
  /** It names no part of the URL and quotes no response, which could echo it. */
  readonly detail: string;
  readonly transient: boolean;
  readonly status?: number;
  /** What `Retry-After` asked for. */
  readonly waitMs?: number;
}

interface Post {
  readonly url: string;
  readonly body: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
}

/** One try at posting to a webhook. Undefined when it was taken. */
export function postOnce(send: Fetch, clock: Clock, { url, body, ...post }: Post): Promise<PostFailure | undefined> {
  return withTimeLimit(clock, { ms: TIMEOUT_MS, signal: post.signal }, async (signal) => {
    try {
      const headers = { "content-type": "application/json", ...post.headers };
      // A redirect can turn the POST into a GET, whose 200 would pass for a delivery.
      const response = await send(url, { method: "POST", headers, body, redirect: "manual", signal });
      void response.body?.cancel().catch(() => {});
      if (response.ok) return undefined;
      const { status } = response;
      const waitMs = retryAfterMs(Object.fromEntries(response.headers), clock.now());
      return { detail: `HTTP ${status}`, status, waitMs, transient: status === 408 || status === 429 || status >= 500 };
    } catch (error) {
      if (signal.aborted) return { detail: "no answer in time", transient: true };
      const reason = error instanceof DialError ? error.reason : "broken";
      return { detail: DIAL_FAILURES[reason], transient: reason !== "blocked" };
    }
  });
}
