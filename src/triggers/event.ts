import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { App } from "../runs/app.ts";
import type { Submission } from "../runs/new-run.ts";
import type { Input } from "../runs/run.ts";
import type { EnqueueOptions } from "../runs/store.ts";
import { messageOf } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import { canonicalJson, type Json, type JsonObject, MAX_JSON_DEPTH, nestsDeeperThan, parseJson } from "../util/json.ts";
import type { Rules } from "./trigger.ts";

export type Firing = Submission & Omit<EnqueueOptions, "claim">;

export type Identified = Pick<LoadedAgent, "name" | "identity">;

/** Something that happened, which may start a run. */
interface TriggerEvent {
  /** What the log calls it. */
  readonly label: string;
  /** Stands for the trigger, as a concurrency key and for `--recall`. */
  readonly origin: string;
  /** What holds when the entry has no `overlap`. */
  readonly overlap: NonNullable<Rules["overlap"]>;
  /** What `when` and `key` see as `event`. It is made only for them. */
  fields(): JsonObject;
}

/** An input's text as an expression sees it: the value, if it is JSON. */
export function bodyOf({ text, media }: Pick<Input, "text" | "media">): Json {
  if (media) return null;
  const json = parseJson(text);
  return json === undefined || nestsDeeperThan(json, MAX_JSON_DEPTH) ? text : json;
}

/** Tells an agent's runs of one trigger from all others in the store, and is the same for its replicas. */
export function nameFor(app: Pick<App, "store">, agent: Identified, kind: string, ...parts: unknown[]): string {
  return `${kind}-${sha256(canonicalJson([identityOf(app, agent), ...parts])).slice(0, 16)}`;
}

export function identityOf({ store }: Pick<App, "store">, agent: Identified): string {
  return store.durable ? agent.identity : agent.name;
}

/** Applies an entry's `when`, `key`, `overlap` and `instruction`. Undefined for an event that is filtered out. */
export function applyRules(
  app: Pick<App, "bus" | "store">,
  agent: LoadedAgent,
  { when, key, overlap: written, instruction: prompt }: Rules,
  event: TriggerEvent,
): Pick<Firing, "origin" | "prompt" | "key" | "overlap"> | undefined {
  const { label: trigger, origin } = event;
  const variables = when || key ? { event: event.fields() } : {};
  try {
    if (when && !when.test(variables))
      return void app.bus.emit("debug", "trigger.skipped", { trigger, reason: "filtered" });
  } catch (error) {
    const detail = `when: ${messageOf(error)}`;
    return void app.bus.emit("warn", "trigger.skipped", { trigger, reason: "filtered", detail });
  }
  const run = { origin, prompt };
  const overlap = written ?? (key && event.overlap === "allow" ? "queue" : event.overlap);
  if (overlap === "allow") return run;
  try {
    return { ...run, overlap, key: key ? nameFor(app, agent, "key", key.evaluate(variables)) : origin };
  } catch (error) {
    // Such events have nothing to do with each other, so none may skip or replace another.
    app.bus.emit("warn", "trigger.key.failed", { trigger, detail: messageOf(error) });
    return { ...run, overlap: "queue", key: origin };
  }
}

/** Stores a trigger's run. */
export function enqueueFiring({ runs, config }: Pick<App, "runs" | "config">, agent: LoadedAgent, firing: Firing) {
  const { overlap, deduplicate, sighting, inputs = [], ...submission } = firing;
  const common = { traceparent: config.telemetry.traceparent, retriesCrashes: true } as const;
  const all = { ...common, ...submission, inputs: [...agent.config.inputs, ...inputs] };
  return runs.enqueue(agent, all, { overlap, deduplicate, sighting });
}
