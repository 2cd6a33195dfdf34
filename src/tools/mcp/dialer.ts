import type { Fetch, Network } from "../../net/client.ts";
import type { Processes } from "../../process/processes.ts";
import type { Emit } from "../../telemetry/event.ts";
import type { Clock, Entropy } from "../../util/clock.ts";
import { withMarkedNumbers } from "../../util/marked-numbers.ts";
import type { ServerSpec } from "../spec.ts";
import type { Connection } from "./connection.ts";
import { ConnectFailure, END_LINK_MS, type Handshake, type Link } from "./link.ts";
import { stdioLink } from "./stdio-link.ts";

export interface ToolServerDeps {
  readonly clock: Clock;
  readonly entropy: Entropy;
  readonly emit: Emit;
  readonly network: Network;
  readonly processes: Processes;
  readonly startTimeoutMs: number;
  onConnected?(): void;
  onLost?(detail: string): void;
}

/** Finds out how a server wants to be spoken to, and remembers. */
interface Dialer {
  /** Aborting gives up every link that this call opened, the winner's too. */
  connect(signal: AbortSignal): Promise<Connection>;
  /** Has the next connection wait for the probe. False when the last one's era was no guess. */
  doubtEra(): boolean;
  /** The end of the latest program's output. */
  readonly outputTail: string | undefined;
  endAll(withinMs: number): Promise<void>;
}

/** Once a probe has hung this long, a legacy handshake starts beside it. A program may first download itself. */
const FALLBACK_AFTER_MS = { remote: 2000, program: 30_000 };

export function createDialer({ name, transport }: ServerSpec, deps: ToolServerDeps): Dialer {
  const { clock, entropy, emit, startTimeoutMs } = deps;
  const isRemote = transport.type !== "stdio";
  const links = new Set<Link>();
  const skipped = (detail: string): void => emit("warn", "mcp.tools.skipped", { server: name, detail });
  const usual: Handshake = transport.type === "sse" ? "sse" : "probe";
  let preferred: Handshake = usual;
  let guessed = false;
  let latest: Link | undefined;

  async function openLink(handshake: Handshake): Promise<Link> {
    if (transport.type === "stdio") return stdioLink(name, transport, deps);
    const { sseLink, streamableLink } = await import("./http-link.ts");
    const request = deps.network.fetchFor(transport);
    const send: Fetch = (input, init) => request(input, init).then(withMarkedNumbers);
    return (handshake === "sse" ? sseLink : streamableLink)(transport.url, { clock, entropy, send });
  }

  /** Keeps the link among those that `endAll` waits for, until it has ended. */
  function tracked(link: Link): Link {
    const end = link.end;
    link.end = (withinMs) => end(withinMs).finally(() => links.delete(link));
    links.add(link);
    latest = link;
    return link;
  }

  async function tryHandshake(handshake: Handshake, signal: AbortSignal): Promise<Connection> {
    const link = tracked(await openLink(handshake));
    const giveUp = (): void => void link.end(END_LINK_MS);
    signal.addEventListener("abort", giveUp);
    try {
      const { runHandshake } = await import("./handshake.ts");
      signal.throwIfAborted();
      return await runHandshake(link, handshake, { clock, entropy, isRemote, skipped, timeoutMs: startTimeoutMs });
    } catch (error) {
      giveUp();
      throw error;
    }
  }

  function remember(handshake: Handshake, { isModern, link }: Connection): void {
    guessed = !isModern && preferred !== "wait_for_probe" && (handshake === "legacy" || link.offeredModern === true);
    if (isModern || link.offeredModern) preferred = "wait_for_probe";
    // A remote server is always probed: after an upgrade it would still serve a 2025 client, but never notify it.
    else preferred = handshake === "legacy" && isRemote ? usual : handshake === "wait_for_probe" ? usual : handshake;
  }

  function connect(signal: AbortSignal): Promise<Connection> {
    const { promise, resolve, reject } = Promise.withResolvers<Connection>();
    const attempts = new Map<Handshake, AbortController>();
    const failures: unknown[] = [];
    let won = false;
    const start = (handshake: Handshake | undefined): void => {
      if (!handshake || attempts.has(handshake) || won || signal.aborted) return;
      const attempt = new AbortController();
      attempts.set(handshake, attempt);
      tryHandshake(handshake, attempt.signal).then(
        (connection) => {
          if (won) return;
          won = true;
          for (const other of attempts.values()) if (other !== attempt) other.abort();
          remember(handshake, connection);
          resolve(connection);
        },
        (error: unknown) => {
          failures.push(error);
          if (error instanceof ConnectFailure) start(error.alternative);
          if (failures.length < attempts.size) return;
          if (preferred !== "wait_for_probe") preferred = usual;
          // Falling back to the old transport is a long shot, so its failure explains nothing.
          reject(handshake === "sse" ? failures[0] : error);
        },
      );
    };
    signal.addEventListener("abort", () => {
      for (const attempt of attempts.values()) attempt.abort();
      reject(signal.reason);
    });
    const fallbackAfterMs = FALLBACK_AFTER_MS[isRemote && preferred === "probe" ? "remote" : "program"];
    const cancelFallback = clock.after(Math.min(fallbackAfterMs, startTimeoutMs / 2), () => {
      if (preferred !== "sse") start("legacy");
    });
    start(preferred);
    return promise.finally(cancelFallback);
  }

  return {
    connect,
    doubtEra() {
      if (guessed) preferred = "wait_for_probe";
      return guessed;
    },
    get outputTail() {
      return latest?.outputTail;
    },
    endAll: async (withinMs) => void (await Promise.all([...links].map((link) => link.end(withinMs)))),
  };
}
