import type { Clock } from "../util/clock.ts";
import type { Environment } from "../util/environment.ts";
import type { Event, Level } from "./event.ts";
import type { Output } from "./output.ts";

export interface LogOptions {
  readonly output: Output;
  readonly format: "json" | "text";
  /** Asked for each event, since a reload can change it. */
  readonly level: () => Level;
  readonly content: boolean;
  /** Allows colour and the live line, and has JSON escape what could drive a terminal. */
  readonly terminal: boolean;
  readonly clock: Clock;
  /** For `NO_COLOR` and `TERM`. */
  readonly env: Environment;
}

export interface LogFormat {
  /** Hears every event. Only one that is `shown` is printed. */
  write(event: Event, shown: boolean): void;
  /** Leaves the screen clean for whoever writes next. */
  settle(): void;
}
