import type { AgentConfig } from "../config/config.ts";
import type { ContextPlan, RunRules, RuntimeLimits } from "../config/tuning.ts";
import type { Endpoint } from "../loop/endpoint.ts";
import type { ModelEndpoint } from "../model/spec.ts";
import type { Destination } from "../runs/outbox.ts";
import type { Limits, Run, Subscriber, Terms } from "../runs/run.ts";
import type { Peer } from "../tools/peer.ts";
import { Policy, restricts } from "../tools/policy.ts";
import { delegateTool, READ_RESOURCE, resourceTool, serverTools } from "../tools/remote.ts";
import type { Tool } from "../tools/tool.ts";
import type { ToolServer } from "../tools/tool-server.ts";
import { canonicalJson, type Json } from "../util/json.ts";
import type { Mask } from "../util/secrets.ts";
import { matchesGlob } from "../util/text.ts";
import { hashOf, queueOf, targetOf } from "./definition.ts";
import { type Catalog, checkGuard, enforce, unmatchedGuards } from "./guards.ts";

interface AgentParts {
  readonly config: AgentConfig;
  readonly plan: ContextPlan;
  readonly tuning: RuntimeLimits;
  readonly mask: Mask;
  readonly endpoints: readonly Endpoint[];
  readonly servers: readonly ToolServer[];
  readonly peers: readonly Peer[];
  readonly webhooks: readonly (Destination & Subscriber)[];
  builtIns(): readonly Tool[];
  open(endpoint: ModelEndpoint): Endpoint;
  /** What is wrong with its workflow's steps. */
  checkSteps?(catalog: Catalog, policy: Policy): string[];
  /** The agent of this name that is now in force, which after a reload is another. */
  current(): LoadedAgent | undefined;
  warn(detail: string): void;
}

function union<Item>(a: readonly Item[], b: readonly Item[]): Item[] {
  return [...new Map([...a, ...b].map((item) => [canonicalJson(item), item])).values()];
}

/** Holds a run to both sets of budgets. Its timeouts stay those of `own`. */
function lowerOf(own: Limits, other: Limits): Limits {
  const costs = [own, other].flatMap(({ maxCostUsd }) => maxCostUsd ?? []);
  return {
    ...own,
    maxSteps: Math.min(own.maxSteps, other.maxSteps),
    maxTokens: Math.min(own.maxTokens, other.maxTokens),
    maxCostUsd: costs.length > 0 ? Math.min(...costs) : undefined,
    maxCalls: union(own.maxCalls, other.maxCalls),
    budgets: union(own.budgets, other.budgets),
    deadlineMs: Math.min(own.deadlineMs, other.deadlineMs),
    maxDepth: Math.min(own.maxDepth, other.maxDepth),
  };
}

/** One version of an agent's definition, with its connections. An attempt keeps the one that it began with. */
export class LoadedAgent {
  readonly name: string;
  readonly config: AgentConfig;
  readonly plan: ContextPlan;
  readonly tuning: RuntimeLimits;
  readonly policy: Policy;
  readonly endpoints: readonly Endpoint[];
  readonly servers: readonly ToolServer[];
  readonly destinations: readonly Destination[];
  readonly subscribers: readonly Subscriber[];
  /** Without one, this process can only queue the agent's runs. A workflow that needs none counts as having one. */
  readonly hasModel: boolean;
  /** The smallest of the endpoints', so that any of them can take over. */
  readonly contextWindow: number;
  readonly #byModel = new Map<string | undefined, LoadedAgent>();
  #hash: string | undefined;
  #portable: Json | undefined;
  #catalog: (Catalog & { readonly lists: readonly unknown[] }) | undefined;

  constructor(private readonly parts: AgentParts) {
    const { config, endpoints, webhooks } = parts;
    this.name = config.name;
    this.config = config;
    this.plan = parts.plan;
    this.tuning = parts.tuning;
    this.policy = new Policy(config.policy, parts.mask);
    this.endpoints = endpoints;
    this.servers = parts.servers;
    this.destinations = webhooks;
    this.subscribers = webhooks.map(({ target, events, format, publicUrl }) => ({ target, events, format, publicUrl }));
    this.hasModel = endpoints.length > 0 || config.workflow?.runsHere === true;
    this.contextWindow = Math.min(...endpoints.map(({ spec }) => spec.contextWindow));
  }

  /** One of its runs may come to wait for a person. */
  get mayAsk(): boolean {
    const { workflow, offersWorkflows, asksQuestions } = this.config;
    return this.policy.canAsk || workflow !== undefined || offersWorkflows || asksQuestions;
  }

  get hash(): string {
    this.#hash ??= hashOf(this.config, this.parts.mask);
    return this.#hash;
  }

  /** Where its runs wait in a store that other processes may share. */
  get queue(): string {
    return this.hasModel ? queueOf(this.config, () => this.hash) : this.name;
  }

  /** The same for all of its replicas, and for no other agent. */
  get identity(): string {
    return this.config.isNamed ? this.name : this.queue;
  }

  get #rules(): RunRules {
    const { name, profile, allow, ask, deny } = this.config.policy;
    return { name, profile, allow, ask, deny, requireTools: this.config.requireTools };
  }

  /** What each of its stored runs carries. */
  get terms(): Terms {
    const rules = this.#rules;
    return {
      definition: this.hasModel ? this.hash : undefined,
      rules: restricts(rules) ? rules : undefined,
      failIf: this.config.failIf?.source,
      notify: this.subscribers.length > 0 ? this.subscribers : undefined,
    };
  }

  get portable(): Json {
    this.#portable ??= this.parts.mask.conceal(this.config.portable());
    return this.#portable;
  }

  /** The same agent for a step of its workflow, which may name a model of its own. */
  withModel(model: string | undefined): LoadedAgent {
    const { workflow } = this.config;
    // A replay in an eval stands for every model.
    if (!workflow || (this.endpoints[0] && (!model || this.endpoints[0].spec.provider === "replay"))) return this;
    const agent =
      this.#byModel.get(model) ??
      new LoadedAgent({ ...this.parts, endpoints: workflow.endpointsFor(model).map(this.parts.open) });
    this.#byModel.set(model, agent);
    return agent;
  }

  /** The lower of this agent's limits and those that a scheduled run has inherited. */
  limitsFor({ terms }: Run): Limits {
    const { limits } = this.config;
    return terms?.inherited ? lowerOf(limits, terms.inherited.limits) : limits;
  }

  /** The strictest of this agent's rules, the run's own, and those of a reload since. */
  policyFor({ terms }: Run): Policy {
    const others = [
      ...[terms?.rules, ...(terms?.inherited?.rules ?? [])].map(
        (rules) => rules && new Policy({ ...this.config.policy, ...rules }, this.parts.mask),
      ),
      this.parts.current()?.policy,
    ];
    return others.reduce<Policy>((policy, other) => (other ? policy.and(other) : policy), this.policy);
  }

  /**
   * Connects the servers side by side, and gives every tool that there is now, in order of preference.
   * Rejects with an `mcp` fault for a required server, and the first time with `invalid` for a glob that fits no tool.
   */
  async prepare(): Promise<readonly Tool[]> {
    const isFirst = !this.#catalog;
    const connecting = this.servers.map((server) => {
      if (!server.spec.optional) return server.ready();
      const attempt = server.ready().catch(() => {});
      // Later runs go ahead without an optional server that is down.
      return isFirst ? attempt : undefined;
    });
    const builtIns = this.parts.builtIns();
    await Promise.all(connecting);

    const up = this.servers.filter((server) => server.connected || !server.spec.optional);
    const lists = this.servers.map((server) => up.includes(server) && server.tools);
    if (this.#catalog?.lists.every((list, at) => list === lists[at])) return this.#catalog.tools;
    const servers = this.servers.map((server) => ({ name: server.spec.name, isUp: up.includes(server) }));
    const catalog = { lists, servers, tools: [...builtIns, ...this.#remoteTools(up)] };
    if (isFirst) {
      const caps = this.config.limits.maxCalls.flatMap(({ glob }) => checkGuard("--max-calls", glob, catalog));
      const steps = this.parts.checkSteps?.(catalog, this.policy).map((detail) => ({ detail, isMistake: true })) ?? [];
      enforce([...unmatchedGuards(this.#rules, this.policy, catalog), ...caps, ...steps], this.parts.warn);
    }
    this.#catalog = catalog;
    return catalog.tools;
  }

  /** As of the last `prepare`. */
  get catalog(): Catalog {
    return this.#catalog ?? { tools: [], servers: [] };
  }

  /** The catalog's tools for a run that `policy` binds. Throws `invalid` if a guard of the run's own is a mistake. */
  toolsFor({ terms }: Run, policy: Policy): readonly Tool[] {
    const { catalog } = this;
    if (policy === this.policy) return catalog.tools;
    // A run that was only queued has never had its guards checked against any tools.
    if (terms?.rules && !terms.definition) enforce(unmatchedGuards(terms.rules, policy, catalog), this.parts.warn);
    return catalog.tools.flatMap((tool) =>
      tool.id === READ_RESOURCE.id ? this.#resourceTool(policy, catalog.tools) : tool,
    );
  }

  #reaching(tool: Tool, remotes: readonly (ToolServer | Peer)[]): Tool {
    const specs = remotes.map(({ spec }) => spec);
    return { ...tool, target: () => targetOf(this.config, specs) };
  }

  #resourceTool(policy: Policy, tools: readonly Tool[]): Tool[] {
    const readable = this.servers.filter(({ hasResources, connected, spec: { name, optional } }) => {
      const own = tools.filter((tool) => tool.server === name);
      return hasResources && (connected || !optional) && policy.letsRead(READ_RESOURCE, name, own);
    });
    return readable.length > 0 ? [this.#reaching(resourceTool(readable), readable)] : [];
  }

  #remoteTools(up: readonly ToolServer[]): Tool[] {
    const { peers } = this.parts;
    const listed = serverTools(up, this.parts.builtIns(), this.config.asksQuestions).map((tool) => {
      const servers = up.filter(({ spec }) => spec.name === tool.server);
      return this.#reaching(tool, servers);
    });
    const isRequired = (tool: Tool): boolean => this.config.requireTools.some((glob) => matchesGlob(glob, tool.id));
    return [
      ...this.#resourceTool(this.policy, listed),
      ...(peers.length > 0 ? [this.#reaching(delegateTool(peers), peers)] : []),
      ...listed.filter(isRequired),
      ...listed.filter((tool) => !isRequired(tool)),
    ];
  }
}
