import { type AgentLoader, Agents } from "../agents/agents.ts";
import { targetOf } from "../agents/definition.ts";
import { LoadedAgent } from "../agents/loaded-agent.ts";
import type { AgentConfig, Config } from "../config/config.ts";
import { type Endpoint, openEndpoint } from "../loop/endpoint.ts";
import type { ModelEndpoint } from "../model/spec.ts";
import type { Network } from "../net/client.ts";
import type { NotifyTarget } from "../runs/run.ts";
import type { Runtime } from "../runs/runtime.ts";
import { basicTools } from "../tools/builtin/basics.ts";
import { commandTools } from "../tools/builtin/commands.ts";
import { execTool } from "../tools/builtin/exec.ts";
import { subagentTools } from "../tools/builtin/subagent.ts";
import type { Peer } from "../tools/peer.ts";
import type { PeerSpec, ServerSpec } from "../tools/spec.ts";
import type { Tool } from "../tools/tool.ts";
import type { ToolServer } from "../tools/tool-server.ts";
import { sha256 } from "../util/hash.ts";
import { canonicalJson } from "../util/json.ts";

function builtInsOf(agent: AgentConfig, config: Config, { clock, processes }: Runtime): Tool[] {
  const { policy, limits } = agent;
  const { execPrograms: programs } = policy;
  return [
    ...basicTools(clock),
    ...(programs.length > 0
      ? [execTool({ programs, maxOutputBytes: config.runtime.exec_output_bytes, processes, clock })]
      : []),
    ...commandTools(agent, { processes, clock }, (command) => targetOf(agent, [command])),
    ...(limits.maxDepth > 0 ? subagentTools() : []),
  ];
}

/** The built-ins that most agents lack, and so never load. */
async function optionalBuiltInsOf(
  { offersWorkflows, asksQuestions, skills, memory, makesSchedules, timezone }: AgentConfig,
  { runtime }: Config,
): Promise<Tool[]> {
  return [
    ...(offersWorkflows ? [(await import("../tools/builtin/workflow.ts")).workflowTool()] : []),
    ...(asksQuestions ? [(await import("../tools/questions.ts")).humanTool()] : []),
    ...(skills ? [(await import("../tools/builtin/skills.ts")).skillTool(skills)] : []),
    ...(memory ? (await import("../tools/builtin/memory.ts")).memoryTools(runtime.notes_per_owner) : []),
    ...(makesSchedules ? (await import("../tools/builtin/schedules.ts")).scheduleTools(timezone, runtime) : []),
  ];
}

async function openServer(
  spec: ServerSpec,
  startTimeoutMs: number,
  runtime: Runtime,
  network: Network,
): Promise<ToolServer> {
  const { clock, entropy, bus, processes, health } = runtime;
  const { createToolServer } = await import("../tools/mcp/tool-server.ts");
  const server = createToolServer(spec, {
    clock,
    entropy,
    emit: bus.emit,
    network,
    processes,
    startTimeoutMs,
    onConnected: () => health?.reviewServers(),
    onLost: (detail) => health?.serverLost(server, detail),
  });
  return server;
}

async function openPeer(spec: PeerSpec, { clock, entropy, lifecycle }: Runtime, network: Network): Promise<Peer> {
  const { createPeer } = await import("../tools/a2a/peer.ts");
  return createPeer(spec, { clock, entropy, network, shutdownLeftMs: () => lifecycle.timeLeftMs() });
}

async function openWebhook(webhook: NotifyTarget, place: number, { clock }: Runtime, network: Network) {
  const { postOnce } = await import("../net/webhook.ts");
  const { url, events, format, publicUrl } = webhook;
  const send = network.fetchFor(webhook);
  const post = (body: string, signal: AbortSignal) => postOnce(send, clock, { url, body, signal });
  return { target: sha256(`${format} ${url}`).slice(0, 24), place, events, format, publicUrl, post };
}

/** Nothing is dialled or started here: that waits for `LoadedAgent.prepare`. */
export function createAgents(runtime: Runtime, networkFor: (config: Config) => Network, isShared: boolean): Agents {
  const { bus, mask } = runtime;
  const load: AgentLoader = async (agent, config, inUse) => {
    const network = networkFor(config);
    const serverFor = (spec: ServerSpec): ToolServer | Promise<ToolServer> =>
      inUse.find((server) => canonicalJson(server.spec) === canonicalJson(spec)) ??
      openServer(spec, agent.mcpStartTimeoutMs, runtime, network);
    if (agent.offLimits) runtime.processes.keepFromSandboxes(agent.offLimits);
    const optional = await optionalBuiltInsOf(agent, config);
    let builtIns: Tool[] | undefined;
    const open = (endpoint: ModelEndpoint): Endpoint => openEndpoint(endpoint, network, config.runtime);
    const { loaded } = agent.workflow ?? {};
    return new LoadedAgent({
      open,
      checkSteps: loaded && (await import("../workflow/connected.ts")).stepChecker(loaded),
      config: agent,
      plan: config.plan,
      tuning: config.runtime,
      mask,
      endpoints: agent.endpoints.map(open),
      servers: await Promise.all(agent.servers.map(serverFor)),
      peers: await Promise.all(agent.peers.map((spec) => openPeer(spec, runtime, network))),
      webhooks: await Promise.all(agent.notify.map((webhook, place) => openWebhook(webhook, place, runtime, network))),
      builtIns: () => (builtIns ??= [...builtInsOf(agent, config, runtime), ...optional]),
      current: () => (config.needs.isService ? agents.named(agent.name) : undefined),
      warn: (detail) => bus.emit("warn", "config.warn", { detail }),
    });
  };
  const agents = new Agents(load, isShared);
  return agents;
}
