import type { JsonObject } from "../util/json.ts";
import type { Fetch } from "./client.ts";
import { renderTemplate } from "./files.ts";
import {
  discoverResource,
  discoverTokenEndpoint,
  type ProtectedResource,
  type TokenEndpoint,
} from "./oauth-discovery.ts";
import type { OAuthClient } from "./remote.ts";
import { type Expiring, renewing } from "./renewing.ts";
import { challengeParameter, type HeaderMap, issuerError, readObject, type Scheme, type SchemeDeps } from "./scheme.ts";

const JWT_BEARER_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const JWT_BEARER_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSUMED_LIFETIME_S = 3600;
const MAX_SCOPES = 64;

const words = (text?: string): string[] => text?.split(" ").filter(Boolean) ?? [];
const offersOnly = (offered: readonly string[], wanted: string, preferred: string): boolean =>
  offered.includes(wanted) && !offered.includes(preferred);

export function oauthScheme(client: OAuthClient, deps: SchemeDeps): Scheme {
  const { clock, secrets, resourceUrl } = deps;
  const fetch = deps.fetchTrusting(client.tokenUrl);
  const { origin, pathname } = new URL(resourceUrl);
  // Kept once found, so that the client's credential never moves to a second issuer.
  let endpoint: TokenEndpoint | undefined = client.tokenUrl
    ? { url: client.tokenUrl, authMethods: [], grantTypes: [] }
    : undefined;
  let protectedResource: ProtectedResource | undefined;
  let metadataUrl: string | undefined;
  let wasChallenged = false;
  let scopes = words(client.scope);

  async function discover(signal: AbortSignal): Promise<TokenEndpoint> {
    const get: Fetch = (url) => fetch(url, { signal, headers: { accept: "application/json" } });
    if (endpoint) {
      // Beside a configured endpoint the metadata only refines the request, so the token is worth trying without.
      if (metadataUrl)
        protectedResource ??= await discoverResource(get, resourceUrl, metadataUrl).catch(() => undefined);
      return endpoint;
    }
    protectedResource = (await discoverResource(get, resourceUrl, metadataUrl)) ?? ownResource();
    endpoint = await discoverTokenEndpoint(get, protectedResource.issuer ?? origin);
    return endpoint;
  }

  const ownResource = (): ProtectedResource => ({ resource: origin + pathname.replace(/^\/$/, ""), scopes: [] });

  function proof({ authMethods, grantTypes }: TokenEndpoint): { form: HeaderMap; headers?: HeaderMap } {
    const form = { grant_type: "client_credentials", client_id: client.clientId };
    if (client.clientAssertion) {
      const jwt = renderTemplate(client.clientAssertion, secrets);
      return offersOnly(grantTypes, JWT_BEARER_GRANT, "client_credentials")
        ? { form: { ...form, grant_type: JWT_BEARER_GRANT, assertion: jwt } }
        : { form: { ...form, client_assertion_type: JWT_BEARER_ASSERTION, client_assertion: jwt } };
    }
    if (!client.clientSecret) return { form };
    const secret = renderTemplate(client.clientSecret, secrets);
    if (offersOnly(authMethods, "client_secret_post", "client_secret_basic")) {
      return { form: { ...form, client_secret: secret } };
    }
    const basic = btoa(`${encodeURIComponent(client.clientId)}:${encodeURIComponent(secret)}`);
    secrets.addRotated(basic);
    return { form: { grant_type: form.grant_type }, headers: { authorization: `Basic ${basic}` } };
  }

  async function ask(at: TokenEndpoint, signal: AbortSignal): Promise<{ status: number; reply: JsonObject }> {
    const { form, headers } = proof(at);
    const body = new URLSearchParams(form);
    const scope = wantedScopes().join(" ");
    if (scope) body.set("scope", scope);
    if (client.audience) body.set("audience", client.audience);
    if (protectedResource) body.set("resource", protectedResource.resource);
    const response = await fetch(at.url, {
      method: "POST",
      headers: { ...headers, accept: "application/json", "content-type": "application/x-www-form-urlencoded" },
      body: body.toString(),
      redirect: "manual",
      signal,
    });
    return { status: response.status, reply: await readObject(response) };
  }

  const wantedScopes = (): readonly string[] => (scopes.length > 0 ? scopes : (protectedResource?.scopes ?? []));

  async function mint(signal: AbortSignal): Promise<Expiring<{ header: string; scopes: readonly string[] }>> {
    const at = await discover(signal);
    const asked = wantedScopes();
    let { status, reply } = await ask(at, signal);
    // With no metadata to go by, the refusal says what this server needs.
    const refusesBasic = status === 401 || reply.error === "invalid_client" || reply.error === "invalid_request";
    if (refusesBasic && client.clientSecret && at.authMethods.length === 0) {
      const withPost = { ...at, authMethods: ["client_secret_post"] };
      ({ status, reply } = await ask(withPost, signal));
      if (status === 200) endpoint = withPost;
    }
    if (reply.error === "invalid_target" && !protectedResource) {
      protectedResource = ownResource();
      return mint(signal);
    }
    const { access_token: value, expires_in: seconds, error, error_description: description } = reply;
    if (status !== 200 || typeof value !== "string" || value === "") {
      throw issuerError(secrets, `the OAuth token endpoint at ${new URL(at.url).origin}`, status, error, description);
    }
    secrets.addRotated(value);
    const lifetimeMs = 1000 * (Number(seconds) > 0 ? Number(seconds) : ASSUMED_LIFETIME_S);
    return { value: { header: `Bearer ${value}`, scopes: asked }, lifetimeMs };
  }

  const token = renewing(clock, `an OAuth token for ${origin}`, mint);

  return {
    async headers(_request, signal): Promise<HeaderMap> {
      // Discovery starts from the server's challenge, so the first request goes bare.
      if (!endpoint && !wasChallenged) return {};
      const { header } = await token.get(signal);
      secrets.addRotated(header.slice("Bearer ".length));
      return { authorization: header };
    },

    async answer({ status, headers, route }, signal) {
      const parameter = (name: string): string | undefined => challengeParameter(headers["www-authenticate"], name);
      const isStepUp = parameter("error") === "insufficient_scope";
      if (status !== 401 && !isStepUp) return false;
      wasChallenged = true;
      metadataUrl = parameter("resource_metadata") ?? metadataUrl;
      // A scope that the operator wrote is a ceiling.
      const demanded = client.scope ? [] : words(parameter("scope"));
      if (demanded.length > 0) scopes = [...new Set([...wantedScopes(), ...demanded])].slice(-MAX_SCOPES);
      const sent = route.headers.authorization;
      token.discard((held) =>
        isStepUp ? demanded.some((scope) => !held.scopes.includes(scope)) : held.header === sent,
      );
      return (await token.get(signal)).header !== sent;
    },
  };
}
