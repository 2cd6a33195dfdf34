import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { run } from "../support/agentd.ts";
import {
  aauthGateway,
  awsGateway,
  forwardProxy,
  listen,
  oauthGateway,
  redirect,
  refuse,
  secretFile,
} from "../support/auth-servers.ts";
import { tempDir } from "../support/cleanup.ts";
import { mcpHttp } from "../support/mcp.ts";
import { mockModel } from "../support/model.ts";
import { certificates } from "../support/tls.ts";

const OPEN = { check() {} };

/** Puts `gateway` before the server at `url`. */
function fronted(url, gateway, serve) {
  const { origin, pathname } = new URL(url);
  const front = listen(async (request) => {
    const { method, headers, body, path } = request;
    const { host: _, ...passed } = headers;
    return (
      (await gateway.check(request)) ??
      fetch(origin + path, { method, headers: passed, body: body || undefined, proxy: false })
    );
  }, serve);
  return { ...front, url: front.origin + pathname };
}

/** A job of two model calls around one tool call. `between` runs during the first model call. */
async function job(target, { gateway = OPEN, serve, host, keys, args = [], env, between }) {
  const mcp = mcpHttp();
  const model = mockModel(({ turn, tools }) => {
    if (turn > 0) return "done";
    between?.();
    return { calls: [[tools.find((name) => name.endsWith("echo")), { text: "hi" }]] };
  });
  const front = fronted(target === "model" ? model.url : mcp.url, gateway, serve);
  const guarded = { endpoint: host ? front.url.replace("127.0.0.1", host) : front.url, ...keys };
  const config = {
    instruction: "Say hi.",
    model: "mock",
    intelligence: [target === "model" ? guarded : { endpoint: model.url }],
    mcp_servers: [{ name: "fx", ...(target === "model" ? { endpoint: mcp.url } : guarded) }],
  };
  const file = join(tempDir({ "agent.json": JSON.stringify(config) }), "agent.json");
  const agentd = await run(["--config", file, "--log-level", "debug", "--log-content", ...args], { env });
  return { ...agentd, front, mcp };
}

function expectDone({ code, stdout, stderr, mcp }) {
  expect({ code, stdout, calls: mcp.calls.length }, stderr).toEqual({ code: 0, stdout: "done\n", calls: 1 });
}

const SCHEMES = {
  "a token file that rotates": () => {
    const token = secretFile();
    const check = ({ headers }) => (headers.authorization === `Bearer ${token.value}` ? undefined : refuse());
    return {
      gateway: { check },
      keys: { token_file: token.file },
      between: token.rotate,
      secrets: () => [token.value],
    };
  },
  "a header template": () => {
    const key = secretFile();
    const check = ({ headers }) => (headers["x-api-key"] === `team/${key.value}` ? undefined : refuse());
    const headers = { "X-Api-Key": `team/{{secret-file:${key.file}}}` };
    return { gateway: { check }, keys: { headers }, between: key.rotate, secrets: () => [key.value] };
  },
  "a client certificate and a private CA": () => {
    const { ca, caFile, server, client } = certificates();
    return {
      serve: { tls: { ...server, ca, requestCert: true } },
      keys: { tls: { cert_file: client.certFile, key_file: client.keyFile } },
      args: ["--tls-ca", caFile],
      secrets: () => [client.key.split("\n")[1]],
    };
  },
  "a CA from SSL_CERT_FILE": () => {
    const { caFile, server } = certificates();
    return { serve: { tls: server }, env: { SSL_CERT_FILE: caFile }, secrets: () => [] };
  },
  "OAuth with a secret, and a token that is revoked": () => {
    const [gateway, secret] = [oauthGateway(), secretFile()];
    const oauth = { token_url: gateway.tokenUrl, client_id: "agent", client_secret_file: secret.file };
    return {
      gateway,
      keys: { oauth },
      between: () => gateway.tokens.clear(),
      secrets: () => [secret.value, ...gateway.tokens.keys()],
    };
  },
  "OAuth with an assertion and discovery": () => {
    const [gateway, assertion] = [oauthGateway({ scopesFor: () => ["use"] }), secretFile()];
    const oauth = { client_id: "agent", client_assertion_file: assertion.file };
    return {
      gateway,
      keys: { oauth },
      args: ["--allow-http", "127.0.0.1"],
      secrets: () => [assertion.value, ...gateway.tokens.keys()],
    };
  },
  "SigV4 with keys in the environment": () => {
    const gateway = awsGateway();
    const { accessKeyId, secretAccessKey } = gateway.issue();
    const env = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey };
    return { gateway, keys: { aws_sigv4: gateway.signing }, env, secrets: () => [secretAccessKey] };
  },
  "SigV4 with a web identity": () => {
    const [gateway, token] = [awsGateway(), secretFile()];
    const env = {
      AWS_ENDPOINT_URL_STS: gateway.issuer.origin,
      AWS_WEB_IDENTITY_TOKEN_FILE: token.file,
      AWS_ROLE_ARN: "role",
    };
    return { gateway, keys: { aws_sigv4: gateway.signing }, env, secrets: () => [token.value] };
  },
  "SigV4 with container credentials that are revoked": () => {
    const gateway = awsGateway();
    return {
      gateway,
      keys: { aws_sigv4: gateway.signing },
      env: { AWS_CONTAINER_CREDENTIALS_FULL_URI: gateway.issuer.origin },
      between: () => gateway.keys.clear(),
      secrets: () => [...gateway.keys.values()].map(({ sessionToken }) => sessionToken),
    };
  },
  "AAuth through a person server": async () => {
    const gateway = await aauthGateway({ needs: "auth" });
    const aauth = { key_file: gateway.key.file, agent_token_file: gateway.agentToken.file };
    return { gateway, keys: { aauth }, secrets: () => [gateway.agentToken.value] };
  },
};

describe.each([
  ["model", 4],
  ["MCP server", 6],
])("the %s", (target, failureCode) => {
  test.each(Object.keys(SCHEMES))("is reached with %s", async (name) => {
    const scheme = await SCHEMES[name]();
    const agentd = await job(target, scheme);
    expectDone(agentd);
    for (const secret of scheme.secrets()) expect(agentd.stderr).not.toContain(secret);
  });

  test("fails the job with the issuer's reason when no token is given", async () => {
    const secret = secretFile();
    const refusal = { error: "unauthorized_client", error_description: secret.value };
    const gateway = oauthGateway({ answer: () => Response.json(refusal, { status: 400 }) });
    const oauth = { token_url: gateway.tokenUrl, client_id: "agent", client_secret_file: secret.file };
    const { code, stderr } = await job(target, { gateway, keys: { oauth } });
    expect(code).toBe(failureCode);
    expect(stderr).toContain("unauthorized_client: [redacted]");
  });

  test("is not trusted for NODE_TLS_REJECT_UNAUTHORIZED=0", async () => {
    const env = { NODE_TLS_REJECT_UNAUTHORIZED: "0" };
    const { code, stderr, front } = await job(target, { serve: { tls: certificates().server }, env });
    expect([code, front.requests]).toEqual([failureCode, []]);
    expect(stderr).toContain("--tls-ca");
  });

  test("cannot redirect the job to a private address", async () => {
    const inner = listen();
    const { code } = await job(target, {
      gateway: { check: () => redirect(inner.origin) },
      keys: { token_file: secretFile().file },
    });
    expect([code, inner.requests]).toEqual([failureCode, []]);
  });

  test("is reached through the proxy, which loopback bypasses", async () => {
    const [{ caFile, server }, proxy] = [certificates(["far.localhost"]), await forwardProxy()];
    const env = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };
    const agentd = await job(target, {
      host: "far.localhost",
      serve: { tls: server },
      args: ["--tls-ca", caFile],
      env,
    });
    expectDone(agentd);
    expect(new Set(proxy.heads.map((head) => head.split(" HTTP/")[0]))).toEqual(
      new Set([`CONNECT far.localhost:${agentd.front.port}`]),
    );
  });
});

test.each([
  [401, "invalid_client", ["unauthorized"]],
  [400, "invalid_client", ["unauthorized"]],
  [400, "invalid_grant", ["unauthorized"]],
  [403, undefined, Array(5).fill("network")],
  [503, "temporarily_unavailable", Array(5).fill("network")],
])("a token endpoint that answers %d %s is asked again only if that may help", async (status, error, reasons) => {
  const gateway = oauthGateway({ answer: () => Response.json({ error }, { status }) });
  const oauth = { token_url: gateway.tokenUrl, client_id: "agent", client_secret_file: secretFile().file };
  const { code, stderr } = await job("model", { gateway, keys: { oauth } });
  expect(stderr.match(/(?<="reason":")(unauthorized|network)/g)).toEqual(reasons);
  expect(code).toBe(4);
});
