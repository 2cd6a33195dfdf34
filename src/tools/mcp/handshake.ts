import { SdkError, SdkErrorCode } from "@modelcontextprotocol/client";
import { type Connection, type ConnectionDeps, createConnection } from "./connection.ts";
import { describe, dialErrorIn, isTransient, isWrongEra, statusOf } from "./failure.ts";
import { ConnectFailure, type Handshake, type Link } from "./link.ts";
import { sdkTimeout } from "./open-request.ts";
import { LenientClient } from "./sdk-client.ts";

/** After this a stdio server, which may simply ignore what it does not know, is sent `initialize` as well. */
const STDIO_PROBE_MS = 1000;

/** The handshake to try next, after `handshake` has failed with `error`. */
function alternative(error: unknown, handshake: Handshake, link: Link, isRemote: boolean): Handshake | undefined {
  if (isWrongEra(error) || link.offeredModern) return "wait_for_probe";
  if (handshake === "sse") return undefined;
  if (!isRemote) return link.loss === undefined ? undefined : "legacy";
  const status = statusOf(error);
  if (status === 404 || status === 405) return "sse";
  const probeFailed = error instanceof SdkError && error.code === SdkErrorCode.EraNegotiationFailed;
  return probeFailed && !isTransient(error) && !dialErrorIn(error) ? "legacy" : undefined;
}

function likelyFix(error: unknown): string {
  const status = statusOf(error);
  if (status === 401 || status === 403) return "; check the server's token, headers or oauth in the config file";
  const isOtherPage = error instanceof SdkError && error.code === SdkErrorCode.ClientHttpUnexpectedContent;
  return status === 404 || status === 405 || isOtherPage ? "; check the URL's path, which is often /mcp" : "";
}

export async function runHandshake(link: Link, handshake: Handshake, deps: ConnectionDeps): Promise<Connection> {
  // Longer than the dialer's own deadline, which has the better message.
  const timeout = sdkTimeout(2 * deps.timeoutMs);
  const timeoutMs = handshake === "probe" && !deps.isRemote ? STDIO_PROBE_MS : timeout;
  const probes = handshake === "probe" || handshake === "wait_for_probe";
  const client = new LenientClient(probes ? { mode: "auto", probe: { timeoutMs } } : { mode: "legacy" }, deps.skipped);
  try {
    await client.connect(link.transport, { timeout });
    return createConnection(client, link, deps);
  } catch (error) {
    const next = alternative(error, handshake, link, deps.isRemote);
    throw new ConnectFailure(link.loss ?? describe(error) + likelyFix(error), isTransient(error), next);
  }
}
