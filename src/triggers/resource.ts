import type { LoadedAgent } from "../agents/loaded-agent.ts";
import { inputWith } from "../model/input.ts";
import type { ToolResult } from "../model/message.ts";
import { isCrash } from "../runs/outcome.ts";
import type { Run } from "../runs/run.ts";
import type { ToolServer, UpdateCause } from "../tools/tool-server.ts";
import { Fault } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import { excerpt } from "../util/text.ts";
import { formatTraceparent, parseTraceparent } from "../util/trace.ts";
import { limiter, unlessAborted } from "../util/waiting.ts";
import { applyRules, bodyOf, identityOf } from "./event.ts";
import type { ArmedTrigger, Firings } from "./firings.ts";
import type { Resource } from "./trigger.ts";

// A read that gives an error may be a transient fault, or a resource that is gone.
const READ_ATTEMPTS = 3;

/** One subscribed resource of one agent. */
interface Watched {
  readonly subscription: Resource;
  readonly agent: string;
  readonly server: ToolServer;
  /** Updates merge into one until the resource is next read. The debounce counts from the first. */
  update?: { cause: UpdateCause; readonly at: number };
  /** Of the content that this process last handled. */
  lastHash?: string;
}

/** The agent never got to judge the content: something that an operator can mend was broken. */
function wasCutShort({ outcome }: Run): boolean {
  return outcome !== undefined && (isCrash(outcome) || ["model", "mcp", "config"].includes(outcome.reason ?? ""));
}

/** Runs an agent on each subscribed resource: once at the start, and again whenever it is updated. */
export class Resources {
  readonly #pending = new Set<Watched>();
  readonly #inTurn: ReturnType<typeof limiter>;

  constructor(private readonly firings: Firings) {
    this.#inTurn = limiter(firings.app.config.maxConcurrent);
  }

  /** Rejects with an `mcp` fault if no server accepts. */
  async subscribe(subscription: Resource, agent: LoadedAgent): Promise<ArmedTrigger> {
    const { uri, server: named } = subscription;
    for (const server of await this.#candidates(subscription, agent)) {
      const watched: Watched = { subscription, agent: agent.name, server };
      let updated = Promise.withResolvers<void>();
      const onUpdate = (cause: UpdateCause): void => {
        const { update = { cause, at: this.firings.app.clock.monotonic() } } = watched;
        this.#setUpdate(watched, cause === "notified" ? { ...update, cause } : update);
        updated.resolve();
      };
      const unsubscribe = await server.subscribe(uri, onUpdate);
      if (!unsubscribe) continue;
      return {
        fits: ({ servers }) => servers.includes(server),
        close: () => {
          unsubscribe();
          this.#setUpdate(watched, undefined);
        },
        run: async (signal) => {
          this.firings.app.bus.emit("info", "trigger.subscribed", { trigger: uri, server: server.spec.name });
          onUpdate("reconnected");
          while (!signal.aborted) {
            updated = Promise.withResolvers();
            if (watched.update) await this.#handle(watched, watched.update.at, onUpdate, signal);
            else await unlessAborted(updated.promise, signal);
          }
        },
      };
    }
    const who = named === undefined ? "no MCP server accepts" : `the MCP server ${named} does not accept`;
    throw new Fault("mcp", `${who} a subscription to ${uri}`);
  }

  /** Many servers accept a subscription to any URI, so those that have the resource go first. */
  async #candidates({ uri, server: named }: Resource, agent: LoadedAgent): Promise<Set<ToolServer>> {
    const servers = agent.servers.filter((server) =>
      named === undefined ? server.hasResources : server.spec.name === named,
    );
    const has = (server: ToolServer): Promise<boolean> =>
      this.#read(server, uri, agent, this.#newContext()).then(
        ({ isError }) => !isError,
        () => false,
      );
    const holders = servers.length > 1 ? await Promise.all(servers.map(has)) : [];
    return new Set([...servers.filter((_, at) => holders[at]), ...servers]);
  }

  #setUpdate(watched: Watched, update: Watched["update"]): void {
    const before = this.#pending.size;
    watched.update = update;
    if (update) this.#pending.add(watched);
    else this.#pending.delete(watched);
    if (this.#pending.size !== before)
      this.firings.app.bus.emit("debug", "trigger.pending", { count: this.#pending.size });
  }

  /** Reads the resource, and makes its run. It then waits for that to end, so that the next read gets the newest content. */
  async #handle(
    watched: Watched,
    updatedAt: number,
    again: (cause: UpdateCause) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const { firings } = this;
    const { app } = firings;
    const { subscription, server } = watched;
    const { uri, continues, debounceMs, overlap, twin } = subscription;
    if (debounceMs > 0) await app.clock.sleep(updatedAt + debounceMs - app.clock.monotonic(), signal);
    if (overlap && (await firings.waitForRoom(watched.agent, signal)) === 0) return;
    const cause = watched.update?.cause;
    this.#setUpdate(watched, undefined);
    const context = this.#newContext();
    const content = await this.#contentOf(watched, context, signal);
    const agent = app.agents.named(watched.agent);
    if (!content || !agent) return;

    const hash = sha256(content.text + (content.media?.map(({ base64 }) => base64) ?? ""));
    const key = `resource:${sha256(`${identityOf(app, agent)}\n${server.spec.name}\n${uri}${twin ? `\n${twin}` : ""}`).slice(0, 24)}`;
    const unchanged = (): void => app.bus.emit("debug", "trigger.skipped", { trigger: uri, reason: "unchanged" });
    // With no store every notification starts a run. With one, the store knows what any replica has handled.
    if (!app.store.durable && cause !== "notified" && hash === watched.lastHash) return unchanged();
    const fields = () => ({ path: uri, body: bodyOf(content) });
    const rules = applyRules(app, agent, subscription, { label: uri, origin: key, overlap: "skip", fields });
    if (!rules) {
      watched.lastHash = hash;
      return;
    }
    let enqueued = await firings.enqueue(uri, agent.name, () => ({
      ...rules,
      source: "subscribe",
      id: context.runId,
      traceparent: context.traceparent,
      inputs: [inputWith(uri, content.text, content.media)],
      owner: key,
      sessionId: continues ? key : undefined,
      deduplicate: app.store.durable ? { key, value: hash } : undefined,
    }));
    if (enqueued?.type === "duplicate" && watched.lastHash === undefined)
      enqueued = await this.#retryLast(watched, key);
    // With no `overlap`, updates during a run merge into one more.
    if (enqueued?.type === "overlaps" && !overlap) again(cause ?? "reconnected");
    else watched.lastHash = hash;
    if (!enqueued || !("run" in enqueued)) unchanged();
    else if (!overlap) await firings.waitFor(uri, enqueued.run.id);
    else if (enqueued.type === "overlaps") app.bus.emit("warn", "trigger.skipped", { trigger: uri, reason: "overlap" });
  }

  /** A restart is when an operator has mended what made the last run on this content fail. */
  #retryLast({ subscription: { uri }, agent }: Watched, owner: string) {
    const { runs } = this.firings.app;
    return this.firings.fire(uri, agent, async () => {
      const [last] = await runs.list({ owners: [owner], limit: 1 });
      return last && wasCutShort(last) ? { type: "created", run: await runs.retry(last.id) } : undefined;
    });
  }

  /** Undefined if it cannot be read, or once `signal` aborts. */
  async #contentOf(
    { subscription: { uri }, server, agent }: Watched,
    context: { runId: string; traceparent: string },
    signal: AbortSignal,
  ): Promise<ToolResult | undefined> {
    const { firings } = this;
    const { agents, bus } = firings.app;
    for (let reads = 1; ; reads++) {
      const content = await firings.withRetries(uri, async () => {
        const current = agents.named(agent);
        return current && !signal.aborted ? this.#inTurn(() => this.#read(server, uri, current, context)) : undefined;
      });
      if (!content?.isError || signal.aborted) return signal.aborted ? undefined : content;
      const detail = excerpt(content.text);
      if (reads === READ_ATTEMPTS)
        return void bus.emit("warn", "trigger.skipped", { trigger: uri, reason: "unreadable", detail });
      await firings.backOff(uri, reads, detail);
    }
  }

  #read(server: ToolServer, uri: string, { config }: LoadedAgent, context: { runId: string; traceparent: string }) {
    return server.read(uri, {
      ...context,
      signal: this.firings.app.lifecycle.draining,
      timeoutMs: config.limits.toolTimeoutMs,
    });
  }

  /** The read and the run that it leads to share an id and a trace. */
  #newContext(): { runId: string; traceparent: string } {
    const { config, entropy } = this.firings.app;
    const trace = parseTraceparent(config.telemetry.traceparent ?? "") ?? {
      traceId: entropy.hex(16),
      spanId: entropy.hex(8),
    };
    return { runId: entropy.ulid(), traceparent: formatTraceparent(trace) };
  }
}
