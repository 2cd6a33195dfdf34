import type { ToolCall, UserMessage } from "../../model/message.ts";
import { ROOT_AGENT } from "../../runs/run.ts";
import type { Event } from "../../telemetry/event.ts";
import { count, dollars } from "../format.ts";

/** An event as the API gives it. */
export type ApiEvent<Each = Event> = Each extends Event ? Omit<Each, "ts"> & { readonly ts: string } : never;

type Tone = "bad" | "warn";

export interface CallLine {
  readonly type: "call";
  readonly tool: string;
  readonly args: unknown;
  result?: { readonly text: string; readonly isError: boolean };
}

type Said =
  | { readonly type: "message"; readonly kind: UserMessage["kind"] | "reply"; readonly text: string }
  | { readonly type: "remark"; readonly text: string; readonly tone?: Tone };

/** One row of the transcript. `path` is the subagent or the step that it belongs to. */
export type Line = { readonly id: number; readonly path: string } & (Said | CallLine);

/** One bar of the timeline. Its times leave out the stretches in which no process held the run. */
export interface Span {
  readonly id: number;
  readonly kind: "model" | "tool" | "subagent" | "step" | "person";
  readonly label: string;
  readonly depth: number;
  readonly start: number;
  readonly startedAt: number;
  ending?: { readonly at: number; readonly ms: number; readonly hasFailed: boolean; readonly detail?: string };
}

/** A run's events, folded into what its page shows. It only grows, so a long run is never gone through twice. */
export class Trace {
  readonly lines: Line[] = [];
  readonly spans: Span[] = [];
  /** The reply that is being written. */
  draft = "";
  activity: string | undefined;
  statusChanges = 0;
  /** The end of the timeline so far. */
  now = 0;
  #ts = 0;
  /** The time at which the timeline would have begun, had the run never been idle. */
  #origin: number | undefined;
  #idleSince: number | undefined;
  readonly #open = new Map<string, Span>();
  readonly #calls = new Map<string, CallLine>();
  /** The calls of each agent's last reply. One that was refused has its arguments only there. */
  readonly #asked = new Map<string, readonly ToolCall[]>();
  readonly #depths = new Map<string, number>();

  add(event: ApiEvent): void {
    const path = event.agent_path ?? ROOT_AGENT;
    if (event.event === "model.delta") {
      this.draft = (event.append ? this.draft : "") + event.content;
      return;
    }
    this.#advance(event);
    if (path === ROOT_AGENT && event.event.startsWith("model.call.")) this.draft = "";
    const key = "call" in event ? `${path} ${event.call}` : path;
    const remark = (text: string, tone?: Tone): void => this.#say(path, { type: "remark", text, tone });

    switch (event.event) {
      case "run.started":
        if (event.attempt > 1) remark(`Attempt ${event.attempt} began`);
        break;
      case "run.requeued":
        remark(`Queued again: ${event.detail ?? event.cause ?? event.status}`, "warn");
        break;
      case "run.completed":
        for (const open of [...this.#open.keys()]) this.#end(open, true, "unfinished");
        if (event.status !== "completed") remark(`Ended as ${event.status}`, "bad");
        break;
      case "message.added":
        if (event.content.kind !== "date") this.#say(path, { type: "message", ...event.content });
        break;
      case "model.call.started":
        this.activity = undefined;
        this.#begin(`model ${path}`, "model", event.model, this.#depthOf(path));
        break;
      case "model.call.completed": {
        const { usage, content } = event;
        this.#asked.set(path, content.message.calls);
        const tokens = `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`;
        this.#end(`model ${path}`, false, `${tokens}, ${dollars(usage.cost_usd)}`);
        if (content.message.text.trim())
          this.#say(path, { type: "message", kind: "reply", text: content.message.text });
        break;
      }
      case "model.call.failed":
        this.#end(`model ${path}`, true, event.reason);
        remark(`${event.model} failed: ${event.detail}`, "warn");
        break;
      case "context.compacted":
        remark(`Compacted from ${count(event.tokens_before)} to ${count(event.tokens_after)} tokens`);
        break;
      case "tool.call.started":
        this.activity = `Calling ${event.tool}`;
        this.#call(key, path, event.tool, event.content);
        this.#begin(`tool ${key}`, "tool", event.tool, this.#depthOf(path));
        break;
      case "tool.call.completed": {
        const asked = this.#asked.get(path)?.find(({ id }) => id === event.content.callId);
        this.#call(key, path, event.tool, asked?.arguments).result = {
          text: event.content.text,
          isError: event.is_error,
        };
        this.#calls.delete(key);
        this.#end(`tool ${key}`, event.is_error);
        break;
      }
      case "approval.requested":
        if (event.question === undefined) this.#call(key, path, event.tool, event.content);
        remark(
          event.question === undefined ? `Asked for approval of ${event.tool}` : `Asked: ${event.question}`,
          "warn",
        );
        this.#begin(event.approval_id, "person", event.question ?? `Approve ${event.tool}`, this.#depthOf(path));
        break;
      case "approval.resolved":
        remark(`The request was ${event.status}${event.decided_by ? ` by ${event.decided_by}` : ""}`);
        this.#end(event.approval_id, event.status !== "approved", event.status);
        break;
      case "subagent.spawn":
        this.#depths.set(event.child, this.#depthOf(path) + 1);
        this.#begin(`subagent ${event.child}`, "subagent", event.content.instruction, this.#depthOf(path));
        break;
      case "subagent.completed":
        this.#end(`subagent ${path}`, event.status !== "completed", event.detail);
        break;
      case "step.started":
        this.#beginStep(path);
        break;
      case "step.waiting":
        remark(`Waiting for the signal ${event.signal}`, "warn");
        break;
      case "step.retried":
        if (event.detail) remark(`A try failed: ${event.detail}`, "warn");
        break;
      case "step.completed": {
        const hasFailed = event.status !== "completed" && event.status !== "skipped";
        if (!this.#open.has(`step ${path}`)) this.#beginStep(path);
        this.#end(`step ${path}`, hasFailed, event.status === "skipped" ? "skipped" : event.kind);
        remark(`Step ${event.status}${event.detail ? `: ${event.detail}` : ""}`, hasFailed ? "bad" : undefined);
        break;
      }
    }
  }

  #advance({ event, ts }: ApiEvent): void {
    this.#ts = Date.parse(ts);
    const idleMs = this.#ts - (this.#idleSince ?? this.#ts);
    this.#origin = (this.#origin ?? this.#ts) + idleMs;
    this.now = Math.max(this.now, this.#ts - this.#origin);
    const changesStatus = ["run.started", "run.suspended", "run.requeued", "run.completed"].includes(event);
    this.#idleSince = changesStatus && event !== "run.started" ? this.#ts : undefined;
    if (changesStatus) this.statusChanges++;
  }

  #say(path: string, line: Said): void {
    this.lines.push({ ...line, id: this.lines.length, path });
  }

  /** A call has one line, from its request for approval to its result. */
  #call(key: string, path: string, tool: string, args: unknown): CallLine {
    const known = this.#calls.get(key);
    if (known) return known;
    const line = { type: "call", id: this.lines.length, path, tool, args } as const;
    this.lines.push(line);
    this.#calls.set(key, line);
    return line;
  }

  /** Of what happens inside the subagent or the step that has this path, or else inside the nearest one around it. */
  #depthOf(path: string): number {
    const outer = path.slice(0, Math.max(0, path.lastIndexOf("/"), path.lastIndexOf("[")));
    return this.#depths.get(path) ?? (outer ? this.#depthOf(outer) : 0);
  }

  #beginStep(path: string): void {
    this.#depths.delete(path);
    const depth = this.#depthOf(path);
    this.#depths.set(path, depth + 1);
    this.#begin(`step ${path}`, "step", path, depth);
  }

  #begin(key: string, kind: Span["kind"], label: string, depth: number): void {
    this.#end(key, true, "interrupted");
    const span = { id: this.spans.length, kind, label, depth, start: this.now, startedAt: this.#ts };
    this.spans.push(span);
    this.#open.set(key, span);
  }

  #end(key: string, hasFailed: boolean, detail?: string): void {
    const span = this.#open.get(key);
    if (span) span.ending = { at: this.now, ms: this.#ts - span.startedAt, hasFailed, detail };
    this.#open.delete(key);
  }
}
