import type { RuntimeLimits } from "../config/tuning.ts";
import type { Failure, Grant, Reply } from "../model/protocol.ts";
import type { ModelEndpoint } from "../model/spec.ts";
import type { Authorizer, Network } from "../net/client.ts";
import { DialError } from "../net/dial-error.ts";
import type { Route } from "../net/remote.ts";
import type { AgentChannel, AgentLost } from "../process/processes.ts";
import { Breaker } from "../util/breaker.ts";
import { messageOf } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";

/** A model endpoint with what the supervisor knows of it, which lasts across runs. */
export interface Endpoint extends ModelEndpoint {
  /** A replay has none. */
  readonly authorizer?: Authorizer;
  readonly breaker: Breaker;
  /** The service tiers that it last billed, which an account can set without any request asking. */
  readonly billed: { tiers: readonly string[] };
}

export function openEndpoint(endpoint: ModelEndpoint, network: Network, tuning: RuntimeLimits): Endpoint {
  const { spec, credentials } = endpoint;
  return {
    ...endpoint,
    authorizer: spec.provider === "replay" ? undefined : network.authorizer({ url: spec.url, credentials }),
    breaker: new Breaker(tuning.breaker_failures, tuning.breaker_cooldown_ms),
    billed: { tiers: [] },
  };
}

/** `route` is the one that the attempt used, which a challenge is about. */
export type RequestFailure = Failure & { readonly route?: Route };

interface Grantee {
  readonly process: AgentChannel;
  readonly signal: AbortSignal;
  /** Called only once the grant is sure to be sent. */
  terms(): Omit<Grant, "type" | "model" | "route">;
  onDelta(text: string): void;
}

/** Grants an agent process one attempt on one endpoint, and signs its request if the scheme needs that. */
export async function grantRequest(
  { spec, authorizer }: Endpoint,
  grantee: Grantee,
): Promise<Reply | RequestFailure | AgentLost> {
  const { process, signal } = grantee;
  const authorize = (bodySha256?: string) =>
    authorizer?.authorize({ method: "POST", url: spec.url, bodySha256 }, signal);
  let route: Route | undefined;
  try {
    // A signing scheme is tried first too, so that missing credentials never leave the agent waiting.
    route = await authorize(authorizer?.signsBody ? sha256("") : undefined);
    process.send({ type: "grant", model: spec, route: authorizer?.signsBody ? "unsigned" : route, ...grantee.terms() });
  } catch (error) {
    const kind = error instanceof DialError && error.reason === "denied" ? "unauthorized" : "network";
    return { type: "failure", kind, detail: `cannot get credentials: ${messageOf(error)}` };
  }
  for (;;) {
    const answer = await process.receive(grantee.onDelta);
    if (answer.type !== "sign") return answer.type === "failure" ? { ...answer, route } : answer;
    // An abort has closed the conversation, which the next answer says.
    route = await authorize(answer.bodySha256)?.catch((error: unknown) =>
      signal.aborted ? undefined : Promise.reject(error),
    );
    if (route) process.send({ type: "signed", route });
  }
}
