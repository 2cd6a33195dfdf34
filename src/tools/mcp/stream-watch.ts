import { backoffMs } from "../../util/backoff.ts";
import type { Clock, Entropy } from "../../util/clock.ts";
import { messageOf } from "../../util/fault.ts";
import { LONGEST_BACKOFF_MS, STEADY_MS } from "./link.ts";

const COLON = 0x3a;
const LEAST_SILENCE_MS = 60_000;
const MISSED_BEATS = 3;
/** A comment that opens a stream says nothing of how often more will come. */
const LEAST_BEAT_MS = 1000;

/**
 * Passes an event stream through. Once the server has shown that it sends keep-alive comments,
 * missing several means that the connection is half open.
 */
export function watchStream(
  response: Response,
  clock: Clock,
  onSilence: (detail: string) => void,
  onEnd?: (detail: string) => void,
): Response {
  if (!response.ok || !response.body) return response;
  const reader = response.body.getReader();
  let beatMs = 0;
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const since = clock.monotonic();
    const silenceLimitMs = Math.max(LEAST_SILENCE_MS, MISSED_BEATS * beatMs);
    const cancel = beatMs >= LEAST_BEAT_MS && clock.after(silenceLimitMs, () => onSilence("its keep-alives stopped"));
    try {
      const { done, value } = await reader.read();
      if (done) {
        controller.close();
        // An answer in the last chunk is still on its way through the parser.
        if (onEnd) clock.after(0, () => onEnd("it closed the stream"));
        return;
      }
      if (value[0] === COLON) beatMs = Math.max(beatMs, clock.monotonic() - since);
      controller.enqueue(value);
    } catch (error) {
      onEnd?.(messageOf(error));
      throw error;
    } finally {
      if (cancel) cancel();
    }
  };
  return new Response(
    new ReadableStream({ pull, cancel: (why) => reader.cancel(why) }, { highWaterMark: 0 }),
    response,
  );
}

/** Awaited before each opening of a stream. It waits only when the last ones ended as soon as they began. */
export function streamPacer(clock: Clock, entropy: Entropy): (signal?: AbortSignal) => Promise<void> {
  let openedAt = -Infinity;
  let short = 0;
  return async (signal) => {
    short = clock.monotonic() - openedAt < STEADY_MS ? short + 1 : 0;
    if (short > 0) await clock.sleep(backoffMs(short, 10, LONGEST_BACKOFF_MS, entropy.fraction()), signal);
    openedAt = clock.monotonic();
  };
}
