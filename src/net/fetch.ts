import { sha256 } from "../util/hash.ts";
import { rejectOnAbort } from "../util/waiting.ts";
import type { Authorizer, Fetch } from "./client.ts";
import type { CookieJar } from "./cookies.ts";
import { type DialOptions, dial } from "./dial.ts";
import { DialError } from "./dial-error.ts";
import type { Route } from "./remote.ts";
import type { HeaderMap } from "./scheme.ts";

export interface FetchRules {
  /** The way to a URL without any credential. It throws for a URL that may not be dialled. */
  routeTo(url: URL): Route;
  /** The only addresses that may be dialled for `url`. Undefined for a host that the operator vouches for. */
  guard(url: URL): Promise<readonly string[]> | undefined;
  readonly home?: Home;
}

/** The one origin that gets credentials and cookies. */
interface Home {
  readonly origin: string;
  readonly authorizer: Authorizer;
  readonly cookies: CookieJar;
}

interface Hop extends DialOptions {
  readonly url: URL;
  readonly body?: Uint8Array;
  readonly headers: HeaderMap;
  /** A redirect has crossed origins, so the rest of the chain is another party's choice, even if it comes back. */
  readonly hasStrayed: boolean;
}

const MAX_REDIRECTS = 5;
const MAX_CHALLENGES = 3;
const MAX_ADDRESSES = 4;
const REDIRECTS = [301, 302, 303, 307, 308];
// Any other header of the caller's may be a credential or a session.
const HARMLESS_HEADER =
  /^(accept|content-type|user-agent|idempotency-key|a2a-version|mcp-(protocol-version|method|name))$/;

export function createFetch(rules: FetchRules): Fetch {
  return async (input, init) => {
    const { redirect, ...first } = await readRequest(input, init);
    let hop: Hop = first;
    for (let redirects = 0; ; redirects++) {
      const { home } = rules;
      const isHome = home?.origin === hop.url.origin && !hop.hasStrayed;
      const response = await (isHome ? sendAuthorized(hop, home) : sendBare(hop, rules));
      const location = REDIRECTS.includes(response.status) && response.headers.get("location");
      if (!location || redirect === "manual") return response;
      await discard(response);
      const target = URL.parse(location, hop.url.href);
      if (!target || redirect === "error" || redirects === MAX_REDIRECTS) {
        throw new DialError("blocked", `${hop.url.origin} sent a redirect that is malformed, unwanted or one too many`);
      }
      hop = follow(hop, response.status, target);
    }
  };
}

/** The body is held whole, since it may be signed and sent more than once. */
async function readRequest(input: string | URL | Request, init?: RequestInit): Promise<Hop & { redirect: string }> {
  const url = URL.parse(input instanceof Request ? input.url : String(input));
  if (!url) throw new DialError("blocked", "refused to dial something that is not a URL");
  url.hash = "";
  let request: Request;
  try {
    request = input instanceof Request ? new Request(input, init) : new Request(url.href, init);
  } catch {
    // The runtime's message quotes the header's value.
    throw new DialError(
      "blocked",
      `a request to ${url.origin} has a line break in a header, or is otherwise malformed`,
    );
  }
  const { host: _, ...headers } = Object.fromEntries(request.headers);
  const body = await request.bytes();
  return {
    url,
    headers,
    method: request.method,
    body: body.length > 0 ? body : undefined,
    signal: init?.signal ?? (input instanceof Request ? input.signal : undefined),
    redirect: request.redirect,
    hasStrayed: false,
  };
}

function follow(hop: Hop, status: number, url: URL): Hop {
  const hasStrayed = hop.hasStrayed || url.origin !== hop.url.origin;
  const becomesGet = status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST";
  const kept = Object.entries(hop.headers).filter(
    ([name]) => (!hasStrayed || HARMLESS_HEADER.test(name)) && !(becomesGet && name.startsWith("content-")),
  );
  url.hash = "";
  const next = { ...hop, url, hasStrayed, headers: Object.fromEntries(kept) };
  return becomesGet ? { ...next, method: "GET", body: undefined } : next;
}

async function sendAuthorized(hop: Hop, { authorizer, cookies }: Home): Promise<Response> {
  const { method, headers, body, signal } = hop;
  const bodySha256 = authorizer.signsBody && body ? sha256(body) : undefined;
  for (let challenges = 0; ; challenges++) {
    const route = await authorizer.authorize({ method, url: hop.url.href, headers, bodySha256 }, signal);
    const response = await dial({ ...route, headers: cookies.addTo({ ...headers, ...route.headers }) }, hop);
    cookies.keep(response.headers);
    const { status } = response;
    if ((status !== 401 && status !== 403) || challenges === MAX_CHALLENGES) return response;
    let isFinal = false;
    try {
      isFinal = !(await authorizer.answerChallenge(
        { status, headers: Object.fromEntries(response.headers), route },
        signal,
      ));
      if (isFinal) return response;
    } finally {
      if (!isFinal) await discard(response);
    }
  }
}

async function sendBare(hop: Hop, { routeTo, guard }: FetchRules): Promise<Response> {
  const route = { ...routeTo(hop.url), headers: hop.headers };
  const checking = guard(hop.url);
  if (!checking) return dial(route, hop);
  const addresses = (await rejectOnAbort(checking, hop.signal)).slice(0, MAX_ADDRESSES);
  let failure: unknown;
  for (const address of addresses) {
    try {
      return await dial(route, { ...hop, address });
    } catch (error) {
      if (!(error instanceof DialError && error.reason === "unreachable")) throw error;
      failure = error;
    }
  }
  throw failure;
}

async function discard(response: Response): Promise<void> {
  await response.body?.cancel().catch(() => {});
}
