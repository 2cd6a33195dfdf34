import { failedCall } from "../../model/message.ts";
import { backoffMs } from "../../util/backoff.ts";
import { Fault, messageOf } from "../../util/fault.ts";
import { matchesGlob } from "../../util/text.ts";
import { unlessAborted } from "../../util/waiting.ts";
import type { ServerSpec } from "../spec.ts";
import type { CallOutcome, InputRequired, ServerTool, ToolServer } from "../tool-server.ts";
import type { Connection } from "./connection.ts";
import { createDialer, type ToolServerDeps } from "./dialer.ts";
import type { Unsent } from "./failure.ts";
import { ConnectFailure, LONGEST_BACKOFF_MS, reportLoss, STEADY_MS, withOutputTail } from "./link.ts";
import { createWatchers } from "./watchers.ts";

const RETRY_REFUSED_MS = 10_000;
const FIRST_BACKOFF_MS = 50;
/** The longest wait between attempts while a caller is waiting. */
const URGENT_BACKOFF_MS = 500;
/** A server that connects and soon dies is mostly being restarted, so this many losses count as one failure. */
const LOSSES_PER_FAILURE = 3;
const MAX_SENDS = 3;

/** The callers who wait for a connection. */
interface Demand extends PromiseWithResolvers<Connection> {
  readonly retryUntil: number;
}

function passesFilter(tool: string, { tools }: ServerSpec): boolean {
  const matches = (glob: string): boolean => matchesGlob(glob, tool);
  return (tools?.include?.some(matches) ?? true) && !tools?.exclude.some(matches);
}

export function createToolServer(spec: ServerSpec, deps: ToolServerDeps): ToolServer {
  const { clock, entropy, emit, startTimeoutMs } = deps;
  const server = spec.name;
  const dialer = createDialer(spec, deps);
  const watchers = createWatchers();
  const fault = (detail: string): Fault => new Fault("mcp", `MCP server ${server}: ${detail}`);
  let tools: readonly ServerTool[] = [];
  let hasResources = false;
  let instructions = "";
  let current: Connection | undefined;
  let demand: Demand | undefined;
  let reconnecting = false;
  let closed = false;
  let quickLosses = 0;
  /** Ends the wait, or the attempt, that is under way. */
  let backoff: AbortController | undefined;
  let attempt: AbortController | undefined;

  function setTools(listed: readonly ServerTool[]): boolean {
    const latest = listed.filter(({ name }) => passesFilter(name, spec));
    if (Bun.deepEquals(latest, tools)) return false;
    tools = latest;
    return true;
  }

  function follow(connection: Connection, since: number): Promise<readonly ServerTool[]> {
    return connection.begin({
      onTools(latest) {
        if (!connection.link.loss && setTools(latest))
          emit("info", "mcp.tools.changed", { server, tools: tools.length });
      },
      onUpdate: (uri) => connection === current && watchers.notify(uri),
      onLoss(detail) {
        connection.retire();
        if (connection !== current) return;
        current = undefined;
        quickLosses = clock.monotonic() - since < STEADY_MS ? quickLosses + 1 : 1;
        emit("warn", "mcp.disconnected", { server, detail });
        deps.onLost?.(detail);
        void reconnect();
      },
    });
  }

  async function connectOnce(): Promise<void> {
    const startedAt = clock.monotonic();
    const own = new AbortController();
    attempt = own;
    const cancelTimeout = clock.after(startTimeoutMs, () => {
      own.abort(new Error(withOutputTail(`it was not ready within ${startTimeoutMs / 1000}s`, dialer)));
    });
    try {
      const connection = await dialer.connect(own.signal);
      const uris = watchers.uris();
      const listed = follow(connection, clock.monotonic()).then(setTools);
      const [, accepted] = await Promise.all([listed, connection.subscribe(uris)]);
      own.signal.throwIfAborted();
      if (connection.link.loss) throw new ConnectFailure(connection.link.loss, spec.transport.type !== "stdio");
      const refused = uris.find((uri) => !accepted.includes(uri) && watchers.has(uri));
      if (refused) throw new ConnectFailure(`it no longer accepts the subscription to ${refused}`, dialer.doubtEra());
      current = connection;
      hasResources = connection.hasResources;
      instructions = connection.instructions;
      const dur_ms = Math.round(clock.monotonic() - startedAt);
      emit("info", "mcp.connected", { server, protocol: connection.protocol, tools: tools.length, dur_ms });
      deps.onConnected?.();
    } catch (error) {
      own.abort(error);
      throw own.signal.reason;
    } finally {
      attempt = undefined;
      cancelTimeout();
    }
  }

  /** A waiting caller cuts the wait short, though never to nothing once attempts are failing. */
  async function pause(failures: number): Promise<void> {
    const strikes = failures + quickLosses / LOSSES_PER_FAILURE;
    const startedAt = clock.monotonic();
    const waitMs = backoffMs(strikes, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS, entropy.fraction());
    backoff = new AbortController();
    if (!demand) await clock.sleep(waitMs, backoff.signal);
    attempt = new AbortController();
    const leftMs = Math.min(waitMs, URGENT_BACKOFF_MS) - (clock.monotonic() - startedAt);
    if (demand && leftMs > 0) await clock.sleep(leftMs, attempt.signal);
  }

  async function reconnect(): Promise<void> {
    if (reconnecting) return;
    reconnecting = true;
    let reported: string | undefined;
    for (let failures = 0; !closed && !current; failures++) {
      if (failures + quickLosses > 0) await pause(failures);
      if (closed) break;
      try {
        await connectOnce();
      } catch (error) {
        const transient = error instanceof ConnectFailure && error.transient;
        if (closed || (transient && demand && clock.monotonic() < demand.retryUntil)) continue;
        const detail = messageOf(error);
        const level = demand && !spec.optional ? "error" : detail === reported ? "debug" : "warn";
        emit(level, "mcp.failed", { server, detail });
        reported = detail;
        // A failure that does not look like a restart doubles the backoff once more.
        if (!transient) failures++;
        demand?.reject(fault(detail));
        demand = undefined;
      }
    }
    reconnecting = false;
    if (!current) return;
    demand?.resolve(current);
    demand = undefined;
    watchers.notify();
  }

  async function connected(signal?: AbortSignal): Promise<Connection> {
    if (closed) throw fault("it is closed");
    if (current) return current;
    if (signal?.aborted) throw fault("the wait for it was cancelled");
    const retryUntil = clock.monotonic() + Math.min(RETRY_REFUSED_MS, startTimeoutMs);
    demand ??= { ...Promise.withResolvers<Connection>(), retryUntil };
    const { promise } = demand;
    backoff?.abort();
    void reconnect();
    const connection = await (signal ? unlessAborted(promise, signal) : promise);
    if (!connection) throw fault("the wait for it was cancelled");
    return connection;
  }

  /** Sends again, over a new connection, only what the server certainly did not act on. */
  async function deliver<Other extends InputRequired>(
    signal: AbortSignal,
    send: (connection: Connection) => Promise<CallOutcome | Unsent | Other>,
  ): Promise<CallOutcome | Other> {
    for (let sends = 1; ; sends++) {
      const connection = current ?? (await connected(signal));
      if (signal.aborted) return failedCall("Cancelled before it was sent.");
      const outcome = await send(connection);
      if (outcome.type !== "unsent") return outcome;
      if (sends < MAX_SENDS) reportLoss(connection.link, outcome.detail);
      else if (outcome.refused) return failedCall(`Not run: ${outcome.detail}`);
      else throw fault(outcome.detail);
    }
  }

  async function accepts(uri: string): Promise<boolean> {
    for (let sends = 1; ; sends++) {
      const connection = await connected();
      try {
        const accepted = (await connection.subscribe([uri])).length > 0;
        if (!accepted && connection.offersSubscriptions && sends === 1 && dialer.doubtEra()) {
          throw new Error("it may take subscriptions only in the 2026 revision");
        }
        if (connection !== current) throw new Error(connection.link.loss ?? "it is closed");
        return accepted;
      } catch (error) {
        reportLoss(connection.link, messageOf(error));
        if (sends === MAX_SENDS) throw fault(messageOf(error));
      }
    }
  }

  return {
    spec,
    get connected() {
      return current !== undefined;
    },
    get tools() {
      return tools;
    },
    get hasResources() {
      return hasResources;
    },
    get instructions() {
      return instructions;
    },
    ready: async () => void (await connected()),
    call: (tool, args, context) => deliver<never>(context.signal, (connection) => connection.call(tool, args, context)),
    callAsking: (tool, args, context, asking) =>
      deliver<InputRequired>(context.signal, (connection) => connection.callAsking(tool, args, context, asking)),
    async read(uri, context) {
      const outcome = await deliver<never>(context.signal, (connection) => connection.read(uri, context));
      if (outcome.type === "unknown") throw fault(`reading ${uri} failed: ${outcome.detail}`);
      return outcome.result;
    },
    async subscribe(uri, onUpdate) {
      const watcher = watchers.add(uri, onUpdate);
      const unsubscribe = (): void => {
        if (watcher.remove()) current?.unsubscribe(uri);
      };
      try {
        watcher.active = await accepts(uri);
      } finally {
        if (!watcher.active) unsubscribe();
      }
      return watcher.active ? unsubscribe : undefined;
    },
    async close(withinMs) {
      closed = true;
      current = undefined;
      demand?.reject(fault("it is closed"));
      demand = undefined;
      const ended = dialer.endAll(withinMs);
      backoff?.abort();
      attempt?.abort();
      await ended;
    },
  };
}
