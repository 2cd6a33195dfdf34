import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import { MAX_BODY_BYTES } from "../../net/remote.ts";
import { restoreNumbers } from "../../util/marked-numbers.ts";

/** The transport of one connection, with the state that the SDK's interface lacks. */
export interface Link {
  readonly transport: Transport;
  /** Why the far end is gone, once it is. */
  loss?: string;
  /** The server said that it speaks the 2026 revision, though perhaps after the probe had been given up. */
  offeredModern?: boolean;
  /** The end of a program's stderr, and of its stdout before the first message. */
  readonly outputTail?: string;
  onLoss?: (detail: string) => void;
  /** Notifications may have been missed, though the session lives on. */
  onGap?: () => void;
  /** Whether a 2025 server has a way to send notifications. Rejects when that way is broken. */
  canNotify(): Promise<boolean>;
  /** Ends the session or stops the program. It never rejects. */
  end(withinMs: number): Promise<void>;
}

export function withOutputTail(detail: string, { outputTail }: Pick<Link, "outputTail">): string {
  return outputTail ? `${detail}; its output ends: ${outputTail}` : detail;
}

export function reportLoss(link: Link, detail: string): void {
  if (link.loss !== undefined) return;
  link.loss = detail;
  link.onLoss?.(detail);
}

/** A result keeps every digit. Any other message is for the SDK, whose schemas take only doubles. */
export function unmarkNumbers(message: JSONRPCMessage): void {
  restoreNumbers(message, "result" in message ? JSON.rawJSON : Number);
}

export const TOO_LARGE = `The server answered, but with more than ${MAX_BODY_BYTES / 2 ** 20} MiB. Ask for less.`;

/** A connection or stream that lasts this long is not part of a crash loop. */
export const STEADY_MS = 3000;
export const LONGEST_BACKOFF_MS = 30_000;
/** For a link that is given up while the process goes on. */
export const END_LINK_MS = 2000;

/**
 * How a connection opens. `probe` asks for the 2026 revision and falls back; `wait_for_probe` also waits for the answer;
 * `legacy` goes straight to the 2025 handshake; `sse` does that over the old transport.
 */
export type Handshake = "probe" | "wait_for_probe" | "legacy" | "sse";

export class ConnectFailure extends Error {
  constructor(
    message: string,
    /** The server looks as it would while it starts. */
    readonly transient: boolean,
    readonly alternative?: Handshake,
  ) {
    super(message);
  }
}
