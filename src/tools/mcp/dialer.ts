import type { Fetch, Network } from "../../net/client.ts";
import type { Processes } from "../../process/processes.ts";
import type { Emit } from "../../telemetry/event.ts";
import type { Clock, Entropy } from "../../util/clock.ts";
import { withMarkedNumbers } from "../../util/marked-numbers.ts";
import type { ServerSpec } from "../spec.ts";
import type { Connection } from "./connection.ts";
import { ConnectFailure, END_LINK_MS, type Greeting, type Link } from "./link.ts";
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
  readonly lastWords: string | undefined;
  endAll(withinMs: number): Promise<void>;
}

/** A probe that has hung this long gets a rival with no probe. A program may be downloading itself meanwhile. */
const RIVAL_AFTER_MS = { remote: 2000, program: 30_000 };

export function createDialer({ name, transport }: ServerSpec, deps: ToolServerDeps): Dialer {
  const { clock, entropy, emit, startTimeoutMs } = deps;
  const isRemote = transport.type !== "stdio";
  const links = new Set<Link>();
  const skipped = (detail: string): void => emit("warn", "mcp.tools.skipped", { server: name, detail });
  const usual: Greeting = transport.type === "sse" ? "sse" : "probe";
  let opening: Greeting = usual;
  let guessed = false;
  let latest: Link | undefined;

  async function openLink(greeting: Greeting): Promise<Link> {
    if (transport.type === "stdio") return stdioLink(name, transport, deps);
    const { sseLink, streamableLink } = await import("./http-link.ts");
    const request = deps.network.fetchFor(transport);
    const send: Fetch = (input, init) => request(input, init).then(withMarkedNumbers);
    return (greeting === "sse" ? sseLink : streamableLink)(transport.url, { clock, entropy, send });
  }

  /** Keeps the link among those that `endAll` waits for, until it has ended. */
  function tracked(link: Link): Link {
    const end = link.end;
    link.end = (withinMs) => end(withinMs).finally(() => links.delete(link));
    links.add(link);
    latest = link;
    return link;
  }

  async function greet(greeting: Greeting, signal: AbortSignal): Promise<Connection> {
    const link = tracked(await openLink(greeting));
    const giveUp = (): void => void link.end(END_LINK_MS);
    signal.addEventListener("abort", giveUp);
    try {
      const { shakeHands } = await import("./handshake.ts");
      signal.throwIfAborted();
      return await shakeHands(link, greeting, { clock, entropy, isRemote, skipped, timeoutMs: startTimeoutMs });
    } catch (error) {
      giveUp();
      throw error;
    }
  }

  function remember(greeting: Greeting, { isModern, link }: Connection): void {
    guessed = !isModern && opening !== "patient" && (greeting === "plain" || link.offeredModern === true);
    if (isModern || link.offeredModern) opening = "patient";
    // A remote server is always probed: after an upgrade it would still serve a 2025 client, but never notify it.
    else opening = greeting === "plain" && isRemote ? usual : greeting === "patient" ? usual : greeting;
  }

  function connect(signal: AbortSignal): Promise<Connection> {
    const { promise, resolve, reject } = Promise.withResolvers<Connection>();
    const rivals = new Map<Greeting, AbortController>();
    const failures: unknown[] = [];
    let won = false;
    const enter = (greeting: Greeting | undefined): void => {
      if (!greeting || rivals.has(greeting) || won || signal.aborted) return;
      const rival = new AbortController();
      rivals.set(greeting, rival);
      greet(greeting, rival.signal).then(
        (connection) => {
          if (won) return;
          won = true;
          for (const other of rivals.values()) if (other !== rival) other.abort();
          remember(greeting, connection);
          resolve(connection);
        },
        (error: unknown) => {
          failures.push(error);
          if (error instanceof ConnectFailure) enter(error.alternative);
          if (failures.length < rivals.size) return;
          if (opening !== "patient") opening = usual;
          // Falling back to the old transport is a long shot, so its failure explains nothing.
          reject(greeting === "sse" ? failures[0] : error);
        },
      );
    };
    signal.addEventListener("abort", () => {
      for (const rival of rivals.values()) rival.abort();
      reject(signal.reason);
    });
    const rivalAfterMs = RIVAL_AFTER_MS[isRemote && opening === "probe" ? "remote" : "program"];
    const cancelRival = clock.after(Math.min(rivalAfterMs, startTimeoutMs / 2), () => {
      if (opening !== "sse") enter("plain");
    });
    enter(opening);
    return promise.finally(cancelRival);
  }

  return {
    connect,
    doubtEra() {
      if (guessed) opening = "patient";
      return guessed;
    },
    get lastWords() {
      return latest?.lastWords;
    },
    endAll: async (withinMs) => void (await Promise.all([...links].map((link) => link.end(withinMs)))),
  };
}
