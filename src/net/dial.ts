import { codeOf } from "../util/fault.ts";
import { objectOf } from "../util/json.ts";
import { DialError, type DialFailure } from "./dial-error.ts";
import { HEADER_NAME, MAX_BODY_BYTES, type Route } from "./remote.ts";

export interface DialOptions {
  readonly method: string;
  readonly body?: string | Uint8Array | ReadableStream<Uint8Array>;
  readonly signal?: AbortSignal;
  /** Connect here instead of resolving the URL's host, which still names the server. */
  readonly address?: string;
}

const PROXY_VARIABLES = "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY";
const LF = 0x0a;
const CR = 0x0d;
const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;

/** One request, exactly as routed. It rejects with a `DialError`, or with the signal's reason, and so does the body. */
export async function dial(route: Route, options: DialOptions): Promise<Response> {
  return capped(await dialUncapped(route, options), route, options.signal);
}

/** For a caller that bounds the body itself. An error in reading it is the runtime's own, and may quote the URL. */
export async function dialUncapped(route: Route, { method, body, signal, address }: DialOptions): Promise<Response> {
  const url = new URL(route.url);
  const { host, hostname } = url;
  checkHeaders(route.headers);
  if (address) url.hostname = address.includes(":") ? `[${address}]` : address;
  const tls = url.protocol === "https:" ? await tlsOptions(route, address && hostname) : undefined;
  // Not awaited here, so that nothing holds the body for as long as the server takes.
  return fetch(url, {
    method,
    body,
    signal,
    tls,
    headers: address ? { ...route.headers, host } : route.headers,
    redirect: "manual",
    timeout: false,
    proxy: route.proxy ? { url: route.proxy, respectNoProxy: false } : false,
  }).catch((error: unknown) => Promise.reject(explain(error, route, signal)));
}

/** Does early what the first `dial` of a route would wait for. It never fails: the request says what is wrong. */
export async function preconnect({ url, proxy, tls }: Route): Promise<void> {
  try {
    // A request through a proxy, or with TLS options, passes over this connection.
    if (!proxy && !tls) fetch.preconnect(url);
    if (tls?.ca) await defaultRoots();
    // The runtime sets up requests and streams at their first use. A data URL gets that done with no socket.
    await (await dialUncapped({ url: "data:,x", headers: {} }, { method: "GET" })).body?.getReader().read();
  } catch {}
}

/** The runtime keeps them after the first call, which takes milliseconds. */
async function defaultRoots(): Promise<string[]> {
  return (await import("node:tls")).getCACertificates("default");
}

function checkHeaders(headers: Readonly<Record<string, string>>): void {
  for (const [name, value] of Object.entries(headers)) {
    if (!HEADER_NAME.test(name)) throw new DialError("blocked", `${JSON.stringify(name)} is not a header name`);
    if (!HEADER_VALUE.test(value)) {
      throw new DialError("blocked", `the ${name} header holds a line break or another character that HTTP forbids`);
    }
  }
}

async function tlsOptions({ tls }: Route, serverName?: string): Promise<Bun.TLSOptions | undefined> {
  // With any options at all, a request passes over the connection that `fetch.preconnect` opened.
  if (!tls && !serverName && process.env.NODE_TLS_REJECT_UNAUTHORIZED === undefined) return undefined;
  // Bun's `ca` replaces the default roots, which include the system's and those named by the environment.
  const ca = tls?.ca && [tls.ca, ...(await defaultRoots())].join("\n");
  // Left out, `rejectUnauthorized` would follow NODE_TLS_REJECT_UNAUTHORIZED.
  return { ...tls, ca, serverName, rejectUnauthorized: true };
}

/** Bun's own errors quote the whole URL, so only their codes are used. */
function explain(error: unknown, { url, proxy, tls }: Route, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return signal.reason;
  if (error instanceof DialError) return error;
  const { origin } = new URL(url);
  const code = codeOf(error) ?? "no error code";
  const target = proxy ? `${origin} through the proxy ${URL.parse(proxy)?.host}` : origin;
  const unreached = (reason: DialFailure, why: string): DialError =>
    new DialError(reason, `cannot reach ${target}: ${why}${proxy ? `; check ${PROXY_VARIABLES}` : ""}`);
  if (code === "ERR_PROXY_TUNNEL") return unreached("proxy", `it answered ${objectOf(error).status}`);
  if (code === "ECONNREFUSED" || code === "ConnectionRefused") {
    return unreached("unreachable", "connection refused");
  }
  if (code === "FailedToOpenSocket" && (tls?.ca || tls?.cert)) {
    return new DialError("tls", `cannot open a connection to ${target}: check the CA, certificate and key files`);
  }
  if (code === "EPROTO") {
    return new DialError(
      "tls",
      `TLS with ${target} failed: it does not speak TLS, or wants another client certificate`,
    );
  }
  if (/^(ENOTFOUND|EAI_|E(HOST|NET)UNREACH|FailedToOpenSocket)/.test(code)) {
    return unreached("unreachable", `no such host, or no route to it (${code})`);
  }
  if (/CERT|TLS|SSL|UNABLE_TO/.test(code)) {
    const hint = /SELF_SIGNED|UNABLE_TO/.test(code) ? "; a private CA needs --tls-ca" : "";
    return new DialError("tls", `TLS with ${target} failed (${code})${hint}`);
  }
  return new DialError("broken", `the connection to ${target} broke (${code})`);
}

function capped(response: Response, route: Route, signal: AbortSignal | undefined): Response {
  if (!response.body) return response;
  const isEventStream = /^text\/event-stream/i.test(response.headers.get("content-type") ?? "");
  const fits = isEventStream ? eventMeter() : bodyMeter();
  const source = response.body;
  let reader: Pick<ReadableStreamDefaultReader<Uint8Array>, "read" | "cancel"> | undefined;
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    try {
      reader ??= source.getReader();
      const { done, value } = await reader.read();
      if (done) return controller.close();
      if (fits(value)) return controller.enqueue(value);
      await reader.cancel();
      const what = isEventStream ? "an event" : "a body";
      throw new DialError(
        "too_large",
        `${new URL(route.url).origin} sent ${what} over ${MAX_BODY_BYTES / 2 ** 20} MiB`,
      );
    } catch (error) {
      throw explain(error, route, signal);
    }
  };
  const body = new ReadableStream({ pull, cancel: (why) => (reader ?? source).cancel(why) }, { highWaterMark: 0 });
  const limited = new Response(body, response);
  if (isKnownToFit(response.headers)) {
    // The runtime reads a whole body with fewer copies than a stream makes.
    const text = (): Promise<string> =>
      response.text().catch((error: unknown) => Promise.reject(explain(error, route, signal)));
    Object.defineProperty(limited, "text", { value: text, configurable: true });
  }
  return Object.defineProperty(limited, "url", { value: route.url });
}

/** With either encoding, the length says nothing of the body's size. */
function isKnownToFit(headers: Headers): boolean {
  if (headers.has("content-encoding") || headers.has("transfer-encoding")) return false;
  return Number(headers.get("content-length") ?? Infinity) <= MAX_BODY_BYTES;
}

function bodyMeter(): (chunk: Uint8Array) => boolean {
  let size = 0;
  return (chunk) => {
    size += chunk.length;
    return size <= MAX_BODY_BYTES;
  };
}

/** An event ends at a blank line, and a line at CR, LF or CRLF. */
function eventMeter(): (chunk: Uint8Array) => boolean {
  let size = 0;
  let previous: number | undefined;
  return (chunk) => {
    // Up to the first line end, which in a large event is far off, there is nothing to look at.
    const [lf, cr] = [chunk.indexOf(LF), chunk.indexOf(CR)];
    const skipped = Math.min(lf < 0 ? chunk.length : lf, cr < 0 ? chunk.length : cr);
    if (skipped > 0) previous = undefined;
    size += skipped;
    if (size > MAX_BODY_BYTES) return false;
    for (let index = skipped; index < chunk.length; index++) {
      const byte = chunk[index];
      const isBlankLine = previous === LF ? byte === LF || byte === CR : previous === CR && byte === CR;
      size = isBlankLine ? 0 : size + 1;
      if (size > MAX_BODY_BYTES) return false;
      previous = byte;
    }
    return true;
  };
}
