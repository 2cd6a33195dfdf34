import type { AgentConfig } from "../config/config.ts";
import type { Command } from "../process/command.ts";
import type { PeerSpec, ServerSpec } from "../tools/spec.ts";
import { sha256 } from "../util/hash.ts";
import { canonicalJson } from "../util/json.ts";
import type { Mask } from "../util/secrets.ts";

const shortHash = (value: unknown): string => sha256(canonicalJson(value)).slice(0, 12);

/** A `cwd` that only repeats where the agent was started does not count, and nor do a sandbox's limits. */
function identityOf({ argv, env, cwd, sandbox }: Command, { cwd: home }: Pick<AgentConfig, "cwd">) {
  const reach = sandbox && { ...sandbox, memoryBytes: undefined, processes: undefined };
  return { argv, env, cwd: cwd === home ? undefined : cwd, sandbox: reach };
}

/** Where calls go. */
function addressOf(to: ServerSpec | PeerSpec | Command, config: AgentConfig) {
  const remote = "transport" in to ? to.transport : to;
  return "url" in remote ? remote.url : identityOf(remote, config);
}

/** What an approval of a call to these covers. It includes their secrets, which may be all that tells two apart. */
export function targetOf(config: AgentConfig, remotes: readonly (ServerSpec | PeerSpec | Command)[]): string {
  return shortHash(remotes.map((remote) => addressOf(remote, config)));
}

/** Covers what an agent does and may do. It leaves out models, limits and secrets, which may differ among replicas. */
export function hashOf(config: AgentConfig, mask: Mask): string {
  const { instruction, servers, peers, shell, commands, policy, requireTools, outputSchema } = config;
  const { hardline: _hardline, ...rules } = policy;
  return shortHash(
    mask.redact({
      instruction,
      workflow: config.workflow?.document,
      offersWorkflows: config.offersWorkflows || undefined,
      asksQuestions: config.asksQuestions || undefined,
      context: config.context,
      skills: config.skills?.map(({ name, description, body }) => [name, description, body]),
      servers: Object.fromEntries(servers.map((server) => [server.name, [addressOf(server, config), server.tools]])),
      peers: Object.fromEntries(peers.map(({ name, url }) => [name, url])),
      shell: shell && addressOf(shell.command, config),
      commands: Object.fromEntries(commands.map(({ name, command }) => [name, addressOf(command, config)])),
      rules,
      requireTools,
      outputSchema,
    }),
  );
}

/**
 * The queue of the runs that begin under a definition. Agents with an explicit name share it by that name, and others
 * only if their hashes agree. A run that was only queued is in the queue of the bare name, which all of them serve.
 */
export function queueOf({ name, isNamed }: AgentConfig, hash: () => string): string {
  return `${name}#${isNamed ? "" : hash()}`;
}
