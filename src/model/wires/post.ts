import { VERSION } from "../../build-info.ts";
import type { DialOptions } from "../../net/dial.ts";
import type { Route } from "../../net/remote.ts";
import type { Wire } from "./wire.ts";

const LARGE_BODY_BYTES = 64 * 1024;

export interface Sender {
  readonly wire: Wire;
  readonly dial: (route: Route, request: DialOptions) => Promise<Response>;
}

export const isLarge = (body: Uint8Array): boolean => body.length > LARGE_BODY_BYTES;

/** Sends a request to a model. `body` may not be used afterwards. */
export function post({ wire, dial }: Sender, route: Route, body: Uint8Array, signal: AbortSignal): Promise<Response> {
  const headers = {
    "content-type": "application/json",
    "content-length": String(body.length),
    "user-agent": `agentd/${VERSION}`,
    ...wire.headers,
    ...route.headers,
  };
  // The runtime keeps a copy of a plain body until the reply has ended, and none of a stream.
  return dial({ ...route, headers }, { method: "POST", body: isLarge(body) ? streamOnce(body) : body, signal });
}

/** Frees the bytes once they have been read, since the collector would let many whole histories pile up. */
function streamOnce(body: Uint8Array): ReadableStream<Uint8Array> {
  let isRead = false;
  const pull = (controller: ReadableStreamDefaultController<Uint8Array>): void => {
    if (!isRead) controller.enqueue(body);
    else {
      controller.close();
      if (body.buffer instanceof ArrayBuffer && body.buffer.byteLength === body.length) body.buffer.transfer(0);
    }
    isRead = true;
  };
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}
