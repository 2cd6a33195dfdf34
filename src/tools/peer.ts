import type { Network } from "../net/client.ts";
import type { Clock, Entropy } from "../util/clock.ts";
import type { PeerSpec } from "./spec.ts";
import type { CallContext, CallOutcome } from "./tool-server.ts";

/** Another agent, reached over A2A. */
export interface Peer {
  readonly spec: PeerSpec;
  /** `timeoutMs` is what is left of the run's deadline. Aborting cancels the remote task. It never rejects. */
  delegate(objective: string, context: CallContext): Promise<CallOutcome>;
}

export interface PeerDependencies {
  readonly clock: Clock;
  readonly entropy: Entropy;
  readonly network: Network;
  /** How long the process may still take to shut down, which bounds the wait for a remote cancel. */
  shutdownLeftMs(): number;
}
