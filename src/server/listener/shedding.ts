import { descriptorLimit, endUnanswered, lowestFreeDescriptor } from "../../../ffi/connections.ts";
import type { Clock } from "../../util/clock.ts";
import { addCount } from "../../util/counts.ts";
import type { RequestHandler } from "../connection.ts";

const SHARE_FOR_CONNECTIONS = 3 / 4;
/** A sweep visits every descriptor. */
const SWEEP_EVERY_MS = 250;

/** Keeps descriptors free for runs. The runtime's servers have no cap on connections, and report no new one. */
export class Shedding {
  readonly #most = descriptorLimit() * SHARE_FOR_CONNECTIONS;
  /** The requests that are being handled, by their peer's port. */
  readonly #open = new Map<number, number>();
  #isSweeping = false;
  port = 0;

  constructor(private readonly clock: Clock) {}

  /** When descriptors run short, ends the connections that have made no request. */
  readonly makeRoom = (): void => {
    if (this.#isSweeping || lowestFreeDescriptor() < this.#most) return;
    this.#isSweeping = true;
    endUnanswered(this.port, (peerPort) => this.#open.has(peerPort));
    // More may be waiting to be accepted.
    this.clock.after(SWEEP_EVERY_MS, () => {
      this.#isSweeping = false;
      this.makeRoom();
    });
  };

  around(handle: RequestHandler): RequestHandler {
    return async (request, connection) => {
      addCount(this.#open, connection.port, 1);
      this.makeRoom();
      // A timer's turn comes after the response has begun to be sent.
      return handle(request, connection).finally(() =>
        this.clock.after(0, () => addCount(this.#open, connection.port, -1)),
      );
    };
  }
}
