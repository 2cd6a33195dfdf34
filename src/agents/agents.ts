import type { AgentConfig, Config } from "../config/config.ts";
import type { ToolServer } from "../tools/tool-server.ts";
import { addCount } from "../util/counts.ts";
import type { LoadedAgent } from "./loaded-agent.ts";

const CLOSE_SERVER_WITHIN_MS = 5000;
/** An agent with no explicit name leaves a definition behind at each reload that changes it. */
const MAX_RETIRED_PER_NAME = 16;

/** Makes an agent of `config`, taking over those of `servers` that it would have made the same. */
export type AgentLoader = (agent: AgentConfig, config: Config, servers: readonly ToolServer[]) => Promise<LoadedAgent>;

/** The registry: the config's agents, and the older ones that runs still need. A server closes with its last user. */
export class Agents {
  readonly #holds = new Map<LoadedAgent, number>();
  readonly #listeners: (() => void)[] = [];
  #current: readonly LoadedAgent[] = [];
  /** Definitions that a reload replaced. Their unfinished runs may go on under no other. */
  #retired: LoadedAgent[] = [];
  #queues: ReadonlyMap<string, LoadedAgent> | undefined;
  /** Passes a reload's agents before they take over, or rejects. */
  accept = async (_agents: readonly LoadedAgent[]): Promise<void> => {};

  constructor(
    private readonly loader: AgentLoader,
    /** Other processes may share the store, so a queue must say which definitions may serve it. */
    private readonly isShared: boolean,
  ) {}

  get all(): readonly LoadedAgent[] {
    return this.#current;
  }

  /** The agent of a job, and the one that a request gets when it names none. */
  get first(): LoadedAgent {
    return this.#current[0] as LoadedAgent;
  }

  /** Every agent that is loaded, current or not. */
  get loaded(): LoadedAgent[] {
    return [...this.#holds.keys()];
  }

  named(name: string): LoadedAgent | undefined {
    return this.#current.find((agent) => agent.name === name);
  }

  queueOf(agent: LoadedAgent): string {
    return this.isShared ? agent.queue : agent.name;
  }

  /** The agent that works on each queue that this process can serve. */
  get queues(): ReadonlyMap<string, LoadedAgent> {
    this.#queues ??= new Map([
      ...this.#retired.map((agent) => [this.queueOf(agent), agent] as const),
      ...this.#current
        .filter((agent) => agent.hasModel)
        .flatMap((agent) => [agent.name, this.queueOf(agent)].map((queue) => [queue, agent] as const)),
    ]);
    return this.#queues;
  }

  /** Loads an agent that is not the config's, such as a stored run's. Nothing is dialled until it is prepared. */
  async load(agent: AgentConfig, config: Config): Promise<LoadedAgent> {
    const loaded = await this.loader(agent, config, this.#servers());
    this.#holds.set(loaded, 1);
    return loaded;
  }

  /** Keeps an agent's servers open until the result is called. */
  hold(agent: LoadedAgent): () => void {
    addCount(this.#holds, agent, 1);
    return () => this.release(agent);
  }

  /** Undoes `load`. */
  release(agent: LoadedAgent): void {
    if (addCount(this.#holds, agent, -1) > 0) return;
    const inUse = this.#servers();
    for (const server of agent.servers) if (!inUse.includes(server)) void server.close(CLOSE_SERVER_WITHIN_MS);
  }

  /** Makes the config's agents the current ones. A reload first connects them, and changes nothing if that fails. */
  async apply(config: Config): Promise<void> {
    const next: LoadedAgent[] = [];
    try {
      for (const agent of config.agents) next.push(await this.load(agent, config));
      if (this.#current.length > 0) {
        await Promise.all(next.filter((agent) => agent.hasModel).map((agent) => agent.prepare()));
        await this.accept(next);
      }
    } catch (error) {
      for (const agent of next) this.release(agent);
      throw error;
    }
    this.#retired.push(...this.#current);
    this.#current = next;
    const served = new Set(this.#retired.length > 0 ? next.map((agent) => this.queueOf(agent)) : []);
    this.keepRetired((queue) => !served.has(queue));
    for (const listener of this.#listeners) listener();
  }

  get hasRetired(): boolean {
    return this.#retired.length > 0;
  }

  /** Lets go of the replaced definitions whose queues are not `isNeeded`. */
  keepRetired(isNeeded: (queue: string) => boolean): void {
    const needed = this.#retired.filter((agent) => agent.hasModel && isNeeded(this.queueOf(agent)));
    const kept = [...Map.groupBy(needed, ({ name }) => name).values()].flatMap((own) =>
      own.slice(-MAX_RETIRED_PER_NAME),
    );
    for (const agent of this.#retired) if (!kept.includes(agent)) this.release(agent);
    this.#retired = kept;
    this.#queues = undefined;
  }

  /** Hears each reload that is applied. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  async close(withinMs: number): Promise<void> {
    await Promise.all(this.#servers().map((server) => server.close(withinMs)));
  }

  #servers(): ToolServer[] {
    return [...new Set(this.loaded.flatMap((agent) => agent.servers))];
  }
}
