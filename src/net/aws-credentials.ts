import type { Environment } from "../util/environment.ts";
import { isLoopbackHost } from "./address.ts";
import { dial } from "./dial.ts";
import { DialError } from "./dial-error.ts";
import { readCredentialFile } from "./files.ts";
import type { Expiring } from "./renewing.ts";
import { type HeaderMap, issuerError, readObject, type SchemeDeps } from "./scheme.ts";

interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

const ECS_AGENT = "169.254.170.2";
const CONTAINER_AGENTS = [ECS_AGENT, "169.254.170.23", "[fd00:ec2::23]"];
const ASSUMED_LIFETIME_MS = 15 * 60_000;

/** From the first source that the environment sets up, in the order of AWS's SDKs. */
export async function obtainAwsCredentials(
  region: string,
  deps: SchemeDeps,
  signal: AbortSignal,
): Promise<Expiring<AwsCredentials>> {
  const { env } = deps;
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (accessKeyId && secretAccessKey) {
    const sessionToken = env.AWS_SESSION_TOKEN || undefined;
    return { value: { accessKeyId, secretAccessKey, sessionToken }, lifetimeMs: Number.POSITIVE_INFINITY };
  }
  if (env.AWS_WEB_IDENTITY_TOKEN_FILE && env.AWS_ROLE_ARN) {
    const identity = { tokenFile: env.AWS_WEB_IDENTITY_TOKEN_FILE, roleArn: env.AWS_ROLE_ARN, region };
    return assumeRole(identity, deps, signal);
  }
  const container = containerUrl(env);
  if (container) return askContainerAgent(container, deps, signal);
  throw new DialError(
    "credentials",
    "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_WEB_IDENTITY_TOKEN_FILE and " +
      "AWS_ROLE_ARN, or AWS_CONTAINER_CREDENTIALS_FULL_URI",
  );
}

export function containerUrl(env: Environment): string | undefined {
  const { AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: path, AWS_CONTAINER_CREDENTIALS_FULL_URI: full } = env;
  const text = path ? `http://${ECS_AGENT}${path}` : full;
  if (!text) return undefined;
  const url = URL.parse(text);
  const isAgent =
    url?.protocol === "http:" && (isLoopbackHost(url.hostname) || CONTAINER_AGENTS.includes(url.hostname));
  if (isAgent || url?.protocol === "https:") return url.href;
  throw new DialError(
    "credentials",
    "the AWS container credentials URI must be https, loopback, or an ECS or EKS agent",
  );
}

async function assumeRole(
  { tokenFile, roleArn, region }: { tokenFile: string; roleArn: string; region: string },
  deps: SchemeDeps,
  signal: AbortSignal,
): Promise<Expiring<AwsCredentials>> {
  const { env, secrets, entropy } = deps;
  const regional = `https://sts.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const url = env.AWS_ENDPOINT_URL_STS || env.AWS_ENDPOINT_URL || regional;
  const token = readCredentialFile(tokenFile);
  secrets.addRotated(token);
  const body = new URLSearchParams({
    Action: "AssumeRoleWithWebIdentity",
    Version: "2011-06-15",
    RoleArn: roleArn,
    RoleSessionName: env.AWS_ROLE_SESSION_NAME || `agentd-${entropy.hex(6)}`,
    WebIdentityToken: token,
  });
  const response = await deps.fetchTrusting(url)(url, { method: "POST", body, redirect: "manual", signal });
  const xml = await response.text();
  // The values are base64 and dates, so there are no entities to decode.
  const field = (name: string): string | undefined => new RegExp(`<${name}>([^<]*)<`).exec(xml)?.[1]?.trim();
  return credentialsIn({ issuer: "AWS STS", response, field, tokenField: "SessionToken" }, deps);
}

async function askContainerAgent(
  url: string,
  deps: SchemeDeps,
  signal: AbortSignal,
): Promise<Expiring<AwsCredentials>> {
  const { AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file, AWS_CONTAINER_AUTHORIZATION_TOKEN: literal } = deps.env;
  const authorization = file ? readCredentialFile(file) : literal;
  if (authorization) deps.secrets.addRotated(authorization);
  const headers: HeaderMap = authorization ? { authorization } : {};
  // An agent on plain HTTP is on this host, where no proxy can reach it.
  const response = url.startsWith("http:")
    ? await dial({ url, headers }, { method: "GET", signal })
    : await deps.fetchTrusting(url)(url, { headers, redirect: "manual", signal });
  const reply = await readObject(response);
  const issuer = "the AWS container credentials endpoint";
  return credentialsIn({ issuer, response, field: (name) => reply[name], tokenField: "Token" }, deps);
}

interface Reply {
  readonly issuer: string;
  readonly response: Response;
  readonly tokenField: string;
  field(name: string): unknown;
}

function credentialsIn(
  { issuer, response, field, tokenField }: Reply,
  { clock, secrets }: SchemeDeps,
): Expiring<AwsCredentials> {
  const [accessKeyId, secretAccessKey, sessionToken] = ["AccessKeyId", "SecretAccessKey", tokenField]
    .map(field)
    .map((value) => (typeof value === "string" ? value : undefined));
  if (!response.ok || !accessKeyId || !secretAccessKey) {
    throw issuerError(secrets, issuer, response.status, field("Code"), field("Message"));
  }
  const lifetimeMs = Date.parse(String(field("Expiration"))) - clock.now();
  return {
    value: { accessKeyId, secretAccessKey, sessionToken },
    lifetimeMs: Number.isNaN(lifetimeMs) ? ASSUMED_LIFETIME_MS : lifetimeMs,
  };
}
