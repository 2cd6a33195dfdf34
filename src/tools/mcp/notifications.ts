import type { McpSubscription, RequestOptions } from "@modelcontextprotocol/client";
import type { Clock, Entropy } from "../../util/clock.ts";
import { describe, isErrorAnswer } from "./failure.ts";
import { type Link, reportLoss } from "./link.ts";
import type { LenientClient } from "./sdk-client.ts";
import { streamPacer } from "./stream-watch.ts";

/** Asks a server for notifications, in the way of its era. One change at a time. */
interface Subscriber {
  /** Those of `uris` that the server accepts. Rejects when it does not answer. */
  add(uris: readonly string[]): Promise<readonly string[]>;
  remove(uri: string): Promise<void>;
}

export function sessionSubscriber(client: LenientClient, link: Link, options: RequestOptions): Subscriber {
  const subscribe = (uri: string): Promise<string[]> =>
    client.subscribeResource({ uri }, options).then(
      () => [uri],
      (error: unknown) => (isErrorAnswer(error) ? [] : Promise.reject(error)),
    );
  return {
    add: async (uris) => ((await link.canNotify()) ? (await Promise.all(uris.map(subscribe))).flat() : []),
    remove: async (uri) => void (await client.unsubscribeResource({ uri }, options)),
  };
}

/** One stream carries all the resources, since each holds a socket. A change opens the new one before closing the old. */
export function streamSubscriber(client: LenientClient, link: Link, options: RequestOptions): Subscriber {
  let stream: McpSubscription | undefined;
  const accepted = (): string[] => stream?.honoredFilter.resourceSubscriptions ?? [];
  const listenTo = async (uris: readonly string[]): Promise<void> => {
    const old = stream;
    stream = uris.length > 0 ? await client.listen({ resourceSubscriptions: [...new Set(uris)] }, options) : undefined;
    const opened = stream;
    void opened?.closed.then((cause) => {
      if (cause !== "local" && stream === opened) reportLoss(link, "its stream of notifications ended");
    });
    // A server ends a stream that it accepts nothing for.
    if (accepted().length === 0) {
      stream = undefined;
      void opened?.close();
    }
    void old?.close();
  };
  return {
    async add(uris) {
      await listenTo([...accepted(), ...uris]).catch((error: unknown) => isErrorAnswer(error) || Promise.reject(error));
      return uris.filter((uri) => accepted().includes(uri));
    },
    remove: (uri) => listenTo(accepted().filter((other) => other !== uri)),
  };
}

/** Keeps a 2026 server telling of changes to its tools. A stream that ends is opened again, with no loss of service. */
export async function followToolChanges(
  client: LenientClient,
  link: Link,
  onGap: () => void,
  { clock, entropy, signal }: { clock: Clock; entropy: Entropy; signal: AbortSignal },
): Promise<void> {
  const pace = streamPacer(clock, entropy);
  for (let isAgain = false; !signal.aborted; isAgain = true) {
    await pace(signal);
    try {
      const stream = await client.listen({ toolsListChanged: true });
      if (!stream.honoredFilter.toolsListChanged) return await stream.close();
      if (isAgain) onGap();
      await stream.closed;
    } catch (error) {
      // A server that never could listen still serves its tools.
      if (isAgain) reportLoss(link, `its stream of notifications failed: ${describe(error)}`);
      return;
    }
  }
}
