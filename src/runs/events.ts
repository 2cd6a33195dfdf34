import type { Event, Level } from "../telemetry/event.ts";
import type { JournalEvents, StepStatus } from "../telemetry/events/run.ts";
import { sha256 } from "../util/hash.ts";
import { parseTraceparent } from "../util/trace.ts";
import type { Entry, EntryType } from "./journal.ts";
import type { Run } from "./run.ts";

/** Each entry's event, with its level, and its level when the entry tells of a failure. */
const EVENTS: Readonly<Record<Exclude<EntryType, "note" | "damaged">, readonly [keyof JournalEvents, Level, Level?]>> =
  {
    started: ["run.started", "info"],
    suspended: ["run.suspended", "info"],
    requeued: ["run.requeued", "info", "warn"],
    ended: ["run.completed", "info", "error"],
    message: ["message.added", "debug", "info"],
    reply: ["model.call.completed", "info"],
    model_failure: ["model.call.failed", "warn"],
    compaction: ["context.compacted", "info"],
    call: ["tool.call.started", "info"],
    call_unsent: ["tool.call.unsent", "warn"],
    call_paused: ["tool.call.paused", "info"],
    result: ["tool.call.completed", "info", "warn"],
    approval_request: ["approval.requested", "info"],
    approval_answer: ["approval.resolved", "info"],
    spawn: ["subagent.spawn", "info"],
    subagent_ended: ["subagent.completed", "info", "warn"],
    workflow: ["workflow.started", "debug"],
    step_started: ["step.started", "debug"],
    step_tried: ["step.retried", "debug", "warn"],
    step_ended: ["step.completed", "info", "warn"],
  };

function tellsOfFailure(entry: Entry): boolean {
  if (entry.type === "message") return entry.content.kind === "notice";
  if ("error" in entry) return entry.error !== undefined && entry.error.status !== "completed";
  if (entry.type === "requeued") return Boolean(entry.retry_in_ms);
  return entry.type === "result" ? entry.is_error : "status" in entry && entry.status !== "completed";
}

function stepFields(entry: Entry): StepStatus | undefined {
  if (entry.type !== "step_ended" && entry.type !== "step_tried") return undefined;
  if (entry.error) return { status: entry.error.status, reason: entry.error.reason, detail: entry.error.message };
  return entry.type === "step_ended" ? { status: entry.skipped ? "skipped" : "completed" } : undefined;
}

export function traceIdOf({ id, createdAt, task }: Run): string {
  return parseTraceparent(task.traceparent ?? "")?.traceId ?? sha256(`${id} ${createdAt}`).slice(0, 32);
}

/** What the log, the metrics and the API show of an entry. */
export function eventOf(entry: Entry, runId: string, traceId: string): Event {
  const { ts, path } = entry;
  const scope = { run_id: runId, agent_path: path, trace_id: traceId };
  if (entry.type === "note") return { ts, ...entry.event, ...scope } as Event;
  if (entry.type === "damaged") {
    return { ts, level: "error", event: "store.failed", ...scope, detail: "this entry of the journal is damaged" };
  }
  const [event, usual, failed = usual] = EVENTS[entry.type];
  const {
    type: _type,
    path: _path,
    transcript: _transcript,
    state: _state,
    digest: _digest,
    document: _document,
    signals: _signals,
    data: _data,
    value: _value,
    error: _error,
    effect: _effect,
    question_key: _key,
    is_run_limit: _isRunLimit,
    ...fields
  }: Record<string, unknown> = entry;
  return {
    ts,
    level: tellsOfFailure(entry) ? failed : usual,
    event,
    ...scope,
    ...fields,
    ...stepFields(entry),
  } as Event;
}
