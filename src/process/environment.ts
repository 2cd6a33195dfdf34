import type { Environment } from "../util/environment.ts";
import type { Sandbox } from "./command.ts";

/** Makes the static link report a missing symbol, in every role. */
const FOR_KEEPERS = ["STATIC_TRACE_DLSYM"];
const TRUST_ROOTS = ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA"];
const FOR_AGENTS = [...FOR_KEEPERS, ...TRUST_ROOTS];
/** The variables that name certificate files and directories. */
export const TRUST_PATHS = [
  "SSL_CERT_FILE",
  "SSL_CERT_DIR",
  "NODE_EXTRA_CA_CERTS",
  "REQUESTS_CA_BUNDLE",
  "CURL_CA_BUNDLE",
];
const PROXIES = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"].flatMap((name) => [name, name.toLowerCase()]);
// By name, since people use ssh's forwarding of LC_* to carry other things.
const LOCALE_CATEGORIES = ["ALL", "COLLATE", "CTYPE", "MESSAGES", "MONETARY", "NUMERIC", "TIME"];
const FOR_PROGRAMS = [
  ...["PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE"],
  ...LOCALE_CATEGORIES.map((category) => `LC_${category}`),
  ...TRUST_ROOTS,
  ...TRUST_PATHS,
];

function pick(env: Environment, names: readonly string[]): Record<string, string> {
  const picked: Record<string, string> = {};
  for (const name of names) {
    const value = env[name];
    if (value) picked[name] = value;
  }
  return picked;
}

export const keeperEnvironment = (env: Environment) => pick(env, FOR_KEEPERS);
export const agentEnvironment = (env: Environment) => pick(env, FOR_AGENTS);

export function programEnvironment(env: Environment, sandbox?: Sandbox): Record<string, string> {
  if (!sandbox) return pick(env, [...FOR_PROGRAMS, ...PROXIES]);
  // A proxy's URL may hold a password, so only a program that can reach the proxy gets it.
  return pick(env, sandbox.network === "all" ? [...FOR_PROGRAMS, ...PROXIES] : FOR_PROGRAMS);
}
