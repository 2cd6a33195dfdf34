import { retryAfterMs } from "../util/backoff.ts";
import { sha256 } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";
import { type Signing, signRequest } from "./aauth-signer.ts";
import { DialError } from "./dial-error.ts";
import { challengeParameter, type HeaderMap, issuerError, readObject, type SchemeDeps } from "./scheme.ts";

export interface TokenRequest {
  readonly personServer: string;
  readonly kind: "person_token" | "auth_token";
  readonly parameters: JsonObject;
  readonly signing: Signing;
}

const POLL_MS = 5_000;
const MIN_POLL_MS = 100;

/** Waits out a pending approval for as long as `signal` allows. */
export async function requestToken(
  { personServer, kind, parameters, signing }: TokenRequest,
  deps: SchemeDeps,
  signal: AbortSignal,
): Promise<string> {
  const fetch = deps.fetchTrusting(personServer);
  const issuer = personServer.replace(/\/$/, "");
  const who = `the AAuth person server at ${new URL(issuer).origin}`;
  const send = async (method: string, url: string, body?: string): Promise<Response> => {
    const headers: HeaderMap = body ? { "content-type": "application/json" } : {};
    const signed = await signRequest({ method, url, headers, bodySha256: body && sha256(body) }, signing, deps);
    return fetch(url, { method, body, headers: { ...headers, ...signed }, redirect: "manual", signal });
  };

  const metadata = await readObject(await fetch(`${issuer}/.well-known/aauth-person.json`, { signal }));
  if (metadata.issuer !== issuer) throw new DialError("credentials", `${who} has no metadata that names it as issuer`);
  // Servers at revision 10 have one endpoint, which issues auth tokens.
  const listed = metadata[`${kind}_endpoint`] ?? (kind === "auth_token" ? metadata.token_endpoint : undefined);
  const endpoint = typeof listed === "string" && URL.parse(listed);
  if (!endpoint) throw new DialError("credentials", `${who} publishes no ${kind}_endpoint`);

  let response = await send("POST", endpoint.href, JSON.stringify(parameters));
  let pending: URL | null = null;
  let slowdownMs = 0;
  while (response.status === 202 || (pending && [429, 503].includes(response.status))) {
    await response.body?.cancel();
    const requirement = challengeParameter(response.headers.get("aauth-requirement"), "requirement") ?? "approval";
    if (requirement !== "approval") {
      throw new DialError("credentials", `${who} needs a person to take part, and an unattended agent has none`);
    }
    const location = response.headers.get("location");
    if (location) pending = URL.parse(location, endpoint.href);
    if (pending?.origin !== endpoint.origin)
      throw new DialError("credentials", `${who} gave no pending URL of its own`);
    if (response.status === 429) slowdownMs += POLL_MS;
    const askedMs = retryAfterMs(response.headers.toJSON(), deps.clock.now()) ?? POLL_MS;
    await deps.clock.sleep(Math.max(askedMs, MIN_POLL_MS) + slowdownMs, signal);
    response = await send("GET", pending.href);
  }
  const { [kind]: token, error, detail } = await readObject(response);
  if (!response.ok || typeof token !== "string") throw issuerError(deps.secrets, who, response.status, error, detail);
  deps.secrets.addRotated(token);
  return token;
}
