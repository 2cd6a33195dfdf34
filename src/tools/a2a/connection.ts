import type { AgentCard } from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import type { Fetch } from "../../net/client.ts";
import type { Clock } from "../../util/clock.ts";
import { withMarkedNumbers } from "../../util/marked-numbers.ts";
import type { PeerSpec } from "../spec.ts";
import { HttpStatusError, httpErrorOf } from "./failure.ts";
import { CARD_PATH } from "./protocol.ts";

const CARD_LIFETIME_MS = 300_000;
const legacyCompat = { enabled: true };

export interface Connection {
  readonly client: Client;
  readonly streams: boolean;
}

/** The URL itself if it names a card. Otherwise the well-known place below it, then the one at its origin. */
function cardUrls(peerUrl: string): string[] {
  const { origin, pathname, search } = new URL(peerUrl);
  if (pathname.endsWith(".json")) return [peerUrl];
  return [...new Set([pathname.replace(/\/+$/, ""), ""])].map((base) => origin + base + CARD_PATH + search);
}

/** Makes a client from a peer's card, and keeps it for a while. */
export class Connector {
  #kept: (Connection & { readonly until: number }) | undefined;

  constructor(
    private readonly spec: PeerSpec,
    private readonly fetch: Fetch,
    private readonly clock: Clock,
  ) {}

  async connect(signal: AbortSignal): Promise<Connection> {
    if (this.#kept && this.clock.monotonic() < this.#kept.until) return this.#kept;
    const card = await this.#readCard(signal);
    const options = { fetchImpl: this.#checkedFetch(), legacyCompat };
    const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
    this.#kept = {
      client: await new ClientFactory({ transports }).createFromAgentCard(card),
      streams: card.capabilities?.streaming === true,
      until: this.clock.monotonic() + CARD_LIFETIME_MS,
    };
    return this.#kept;
  }

  /** After a failure the peer may have moved or changed. */
  forget(): void {
    this.#kept = undefined;
  }

  async #readCard(signal: AbortSignal): Promise<AgentCard> {
    const resolver = new DefaultAgentCardResolver({ fetchImpl: this.#checkedFetch(signal), legacyCompat });
    let missing: unknown;
    for (const url of cardUrls(this.spec.url)) {
      try {
        return await resolver.resolve(url, url);
      } catch (error) {
        if (!(error instanceof HttpStatusError && [404, 405].includes(error.status))) throw error;
        missing = error;
      }
    }
    throw missing;
  }

  /** The SDK gives most HTTP statuses only as text, and its messages quote the URL. */
  #checkedFetch(signal?: AbortSignal): typeof fetch {
    const checked: Fetch = async (input, init) => {
      const response = await this.fetch(input, { signal, ...init });
      if (!response.ok) throw await httpErrorOf(response, this.clock.now());
      return withMarkedNumbers(response);
    };
    return checked as typeof fetch;
  }
}
