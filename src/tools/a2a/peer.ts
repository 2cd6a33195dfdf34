import type { Peer, PeerDependencies } from "../peer.ts";
import type { PeerSpec } from "../spec.ts";

/** The SDK loads, and the card is read, at the first delegation. */
export function createPeer(spec: PeerSpec, dependencies: PeerDependencies): Peer {
  let loading: Promise<Peer["delegate"]> | undefined;
  return {
    spec,
    async delegate(objective, context) {
      loading ??= import("./delegation.ts").then(({ delegateTo }) => delegateTo(spec, dependencies));
      return (await loading)(objective, context);
    },
  };
}
