import { describe, expect, test } from "bun:test";
import { containerUrl } from "../../src/net/aws-credentials.ts";
import { aauthGateway, awsGateway, listen, oauthGateway, secretFile } from "../support/auth-servers.ts";
import { expiringClock } from "../support/clocks.ts";
import { behind, failureOf } from "../support/network.ts";
import { until } from "../support/wait.ts";

const POST = { method: "POST", body: '{"text":"héllo"}', headers: { "content-type": "application/json" } };

describe("AWS SigV4", () => {
  const signedWith = (gateway, env, deps) => behind(gateway, { awsSigV4: gateway.signing }, { env, ...deps });
  const webIdentity = ({ origin }, { file }) => ({
    AWS_ENDPOINT_URL_STS: origin,
    AWS_WEB_IDENTITY_TOKEN_FILE: file,
    AWS_ROLE_ARN: "arn:aws:iam::0:role/agent",
  });

  test("keys from the environment sign what AWS's signer signs", async () => {
    const gateway = awsGateway();
    const { accessKeyId, secretAccessKey } = gateway.issue();
    const env = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey };
    const { call, server, secrets } = signedWith(gateway, env);
    expect(await call()).toBe(200);
    expect(await call("/runtimes/arn%3Aaws%2Fa b/v1:0?z=1&a=%2F é*", POST)).toBe(200);
    expect(await call("/", { headers: { "x-amz-target": "Invoke" } })).toBe(200);
    expect((await gateway.check({ ...server.requests[1], method: "PUT" })).status).toBe(403);
    expect(secrets.redact(secretAccessKey)).toContain("[redacted]");
    expect(await signedWith(gateway, { ...env, AWS_SECRET_ACCESS_KEY: "wrong" }).call()).toBe(403);
  });

  test("a web identity is exchanged once, and again with the rotated token near expiry", async () => {
    const [gateway, token, clock] = [awsGateway(), secretFile(), expiringClock()];
    const { call, secrets } = signedWith(gateway, webIdentity(gateway.issuer, token), { clock });
    expect(await Promise.all([call(), call("/", POST)])).toEqual([200, 200]);
    expect(gateway.issuer.requests).toHaveLength(1);
    expect(secrets.redact([...gateway.keys.values()][0].sessionToken)).toContain("[redacted]");
    token.rotate();
    clock.skip(56 * 60_000);
    await call();
    const { body } = await until(() => gateway.issuer.requests[1]);
    expect(Object.fromEntries(new URLSearchParams(body))).toMatchObject({
      Action: "AssumeRoleWithWebIdentity",
      RoleArn: "arn:aws:iam::0:role/agent",
      WebIdentityToken: token.value,
    });
  });

  test("container credentials are fetched again when they are refused", async () => {
    const [gateway, token] = [awsGateway(), secretFile()];
    const env = {
      AWS_CONTAINER_CREDENTIALS_FULL_URI: gateway.issuer.origin,
      AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: token.file,
    };
    const { call } = signedWith(gateway, env);
    expect(await call()).toBe(200);
    gateway.keys.clear();
    expect(await call()).toBe(200);
    expect(gateway.issuer.requests.map(({ headers }) => headers.authorization)).toEqual([token.value, token.value]);
  });

  test("the container URI is plain HTTP only for an agent on the host", () => {
    expect(containerUrl({ AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: "/v2/x" })).toBe("http://169.254.170.2/v2/x");
    expect(() => containerUrl({ AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: "@a.test/" })).toThrow("must be https");
    expect(() => containerUrl({ AWS_CONTAINER_CREDENTIALS_FULL_URI: "http://a.test/" })).toThrow("must be https");
  });

  test("missing or refused credentials are explained", async () => {
    const gateway = awsGateway();
    expect((await failureOf(signedWith(gateway, {}).call())).message).toContain("set AWS_ACCESS_KEY_ID");
    const sts = listen(
      () => new Response("<Error><Code>AccessDenied</Code><Message>No</Message></Error>", { status: 403 }),
    );
    const error = await failureOf(signedWith(gateway, webIdentity(sts, secretFile())).call());
    expect(error.message).toBe("AWS STS gave no credential (HTTP 403, AccessDenied: No)");
  });
});

describe("AAuth", () => {
  const asAgent = (gateway, deps) =>
    behind(gateway, { aauth: { key: [gateway.key], agentToken: [gateway.agentToken] } }, deps);
  const pending = (headers) =>
    new Response(null, { status: 202, headers: { location: "/pending", "retry-after": "0", ...headers } });
  const pathsOf = ({ requests }) => requests.map(({ path }) => path).filter((path) => !path.includes("well-known"));

  test("an independent verifier accepts the signature, and not for another request", async () => {
    const gateway = await aauthGateway();
    const { call, server } = asAgent(gateway);
    expect([await call(), await call(), await call("/a%20b?q=1", POST)]).toEqual([200, 200, 200]);
    expect(server.requests[0].headers.signature).not.toBe(server.requests[1].headers.signature);
    for (const change of [{ method: "PUT" }, { body: "{}" }, { url: `${server.origin}/other` }]) {
      expect((await gateway.check({ ...server.requests[2], ...change })).status).toBe(401);
    }
  });

  test("a JWK with no agent token signs with the key inline", async () => {
    const gateway = await aauthGateway({ needs: "key" });
    expect(await behind(gateway, { aauth: { key: [JSON.stringify(gateway.privateJwk)] } }).call()).toBe(200);
    const { d: _, ...publicJwk } = gateway.privateJwk;
    for (const key of ["{hidden", JSON.stringify(publicJwk)]) {
      expect((await failureOf(behind(gateway, { aauth: { key: [key] } }).call())).message).toMatch(
        /^the AAuth key must be/,
      );
    }
  });

  test("the signature covers an OAuth token that is configured beside it", async () => {
    const [gateway, oauth] = [await aauthGateway({ alsoCover: ["authorization"] }), oauthGateway()];
    const both = { check: async (request) => (await gateway.check(request)) ?? oauth.check(request) };
    const { call } = behind(both, {
      aauth: { key: [gateway.key], agentToken: [gateway.agentToken] },
      oauth: { tokenUrl: oauth.tokenUrl, clientId: "agent", clientSecret: ["word"] },
    });
    expect(await call()).toBe(200);
    oauth.tokens.clear();
    expect(await call()).toBe(200);
  });

  test("components that the server asks for are covered from then on", async () => {
    const { call, server } = asAgent(await aauthGateway({ alsoCover: ["@query"] }));
    expect([await call("/?a=1"), await call("/?a=2"), server.requests.length]).toEqual([200, 200, 3]);
  });

  test("challenges are met with a person token, then an auth token, which is kept", async () => {
    const gateway = await aauthGateway({ needs: "auth" });
    const { call, server, secrets } = asAgent(gateway);
    expect([await call("/", POST), await call()]).toEqual([200, 200]);
    expect(server.requests).toHaveLength(4);
    expect(pathsOf(gateway.personServer)).toEqual(["/person", "/auth"]);
    expect(secrets.redact(server.requests[3].headers["signature-key"])).toContain("[redacted]");
  });

  test("concurrent requests share the exchanges", async () => {
    const gateway = await aauthGateway({ needs: "auth" });
    const { call } = asAgent(gateway);
    expect(await Promise.all(Array.from({ length: 6 }, () => call()))).toEqual(Array(6).fill(200));
    expect(pathsOf(gateway.personServer)).toEqual(["/person", "/auth"]);
  });

  test("a pending approval is polled, up to a deadline", async () => {
    const approved = await aauthGateway({ needs: "auth", answer: ({ path }) => path === "/auth" && pending() });
    expect(await asAgent(approved).call()).toBe(200);
    expect(pathsOf(approved.personServer)).toEqual(["/person", "/auth", "/pending"]);
    const [ignored, clock] = [await aauthGateway({ needs: "auth", answer: () => pending() }), expiringClock()];
    const failure = failureOf(asAgent(ignored, { clock }).call());
    await until(() => pathsOf(ignored.personServer).includes("/pending"));
    clock.expire();
    expect((await failure).message).toContain("within 60s");
  });

  test.each([
    ["meant for others", { resourceClaims: { iss: "https://other.localhost" } }],
    ["meant for others", { resourceClaims: { agent_jkt: "other" } }],
    ["needs a person", { answer: () => pending({ "aauth-requirement": 'requirement=interaction; code="A"' }) }],
    ["no pending URL of its own", { answer: () => pending({ location: "https://other.localhost/" }) }],
    ["HTTP 403, denied", { answer: () => Response.json({ error: "denied" }, { status: 403 }) }],
  ])("an exchange fails with: %s", async (problem, options) => {
    const error = await failureOf(asAgent(await aauthGateway({ needs: "auth", ...options })).call());
    const reason = problem.includes("403") ? "denied" : "credentials";
    expect(error).toMatchObject({ reason, message: expect.stringContaining(problem) });
  });

  test("a resource that is never satisfied gets a bounded number of attempts", async () => {
    const { call, server } = asAgent(await aauthGateway({ needs: "more" }));
    expect([await call(), server.requests.length]).toEqual([401, 4]);
  });
});
