import type { Event } from "./event.ts";

/** Hears every event, with secrets already masked. */
export interface EventSink {
  /** Never blocks and never throws. */
  write(event: Event): void;
  /** Delivers what is buffered, giving up after `withinMs`. */
  flush(withinMs: number): Promise<void>;
}
