import type { ProcessEvents } from "./events/process.ts";
import type { RunEvents } from "./events/run.ts";

export const LEVELS = ["debug", "info", "warn", "error"] as const;
export type Level = (typeof LEVELS)[number];

/**
 * Each event's name and fields, for the log, the stored trace, SSE and metrics.
 * Prompts and tool content go only in a field named `content`, which the log leaves out unless asked.
 */
type Vocabulary = RunEvents & ProcessEvents;
type EventName = keyof Vocabulary;

/** Where in the work an event happened. */
interface Scope {
  readonly run_id?: string;
  readonly agent_path?: string;
  readonly trace_id?: string;
}

export type EventOf<Name extends EventName> = Scope & {
  /** Milliseconds since the Unix epoch. */
  readonly ts: number;
  readonly level: Level;
  readonly event: Name;
} & Readonly<Vocabulary[Name]>;

export type Event = { [Name in EventName]: EventOf<Name> }[EventName];

/** `seq` counts a session's events from 1, without gaps. */
export type StoredEvent = Event & { readonly seq: number };

export type Emit = <Name extends EventName>(level: Level, event: Name, fields: Vocabulary[Name] & Scope) => void;
