import { ROOT_AGENT } from "../runs/run.ts";
import { activeRuns, endsRun, type RunEnding, startsSubagent } from "./active-runs.ts";
import type { Event, EventOf } from "./event.ts";
import { clip, type Description, describeAgent, describeModelCall, describeStep, describeToolCall } from "./gen-ai.ts";

export type Span = Omit<Description, "operation" | "subject"> & {
  readonly traceId: string | undefined;
  readonly spanId: string;
  readonly parentSpanId: string | undefined;
  readonly name: string;
  readonly startMs: number;
  readonly endMs: number;
};

type SpanEnding = Extract<Event, { span_id: string }>;

interface RunState {
  readonly agent: string;
  readonly sessionId: string;
  /** By agent path. A subagent's span id is learnt from the first span under it. */
  readonly subagents: Map<string, { readonly startMs: number; spanId?: string | undefined }>;
  /** By agent path: what it was told since its last model call. */
  readonly prompts: Map<string | undefined, string[]>;
  /** By agent path and call. */
  readonly callArguments: Map<string, string>;
}

function take<Key, Value>(map: Map<Key, Value>, key: Key): Value | undefined {
  const value = map.get(key);
  map.delete(key);
  return value;
}

function rememberContent(event: Event, { prompts, callArguments }: RunState): void {
  const path = event.agent_path;
  if (event.event === "message.added") prompts.set(path, [...(prompts.get(path) ?? []), clip(event.content.text)]);
  if (event.event === "tool.call.started")
    callArguments.set(`${path} ${event.call}`, clip(JSON.stringify(event.content)));
}

function followSubagents(event: Event, { subagents }: RunState): void {
  const { agent_path: path = ROOT_AGENT } = event;
  if (startsSubagent(event)) subagents.set(path, { startMs: event.ts });
  if (event.event === "subagent.completed") subagents.delete(path);
  const subagent = subagents.get(path);
  if (subagent && "span_id" in event) subagent.spanId = event.parent_span_id;
}

/** A subagent that stops with its run has no ending of its own, and the spans under it would have no parent. */
function endingsOfUnfinished(ending: RunEnding, { subagents }: RunState): EventOf<"subagent.completed">[] {
  return [...subagents].flatMap(([agent_path, { startMs, spanId }]) => {
    if (spanId === undefined) return [];
    const parent = subagents.get(agent_path.slice(0, agent_path.lastIndexOf(".")));
    const span = { span_id: spanId, parent_span_id: parent?.spanId ?? ending.span_id, dur_ms: ending.ts - startMs };
    const status = ending.status === "completed" ? "cancelled" : ending.status;
    return { ...ending, ...span, event: "subagent.completed", agent_path, status, content: undefined };
  });
}

/** The function that it returns must hear every event, and gives the spans that the event ends. */
export function spanBuilder({ content }: { content: boolean }): (event: Event) => Span[] {
  const runs = activeRuns<RunState>(({ agent, session_id }) => ({
    agent,
    sessionId: session_id,
    subagents: new Map(),
    prompts: new Map(),
    callArguments: new Map(),
  }));

  function describe(event: SpanEnding, run: RunState): Description {
    switch (event.event) {
      case "model.call.completed":
      case "model.call.failed":
        return describeModelCall(event, take(run.prompts, event.agent_path) ?? [], content);
      case "tool.call.completed":
        return describeToolCall(event, take(run.callArguments, `${event.agent_path} ${event.call}`), content);
      case "step.completed":
        return describeStep(event);
      default:
        return describeAgent(event, run.agent, content);
    }
  }

  function spanOf(event: SpanEnding, run: RunState): Span {
    const { operation, subject, kind, attributes, error } = describe(event, run);
    return {
      traceId: event.trace_id,
      spanId: event.span_id,
      parentSpanId: event.parent_span_id,
      name: `${operation} ${subject}`,
      kind,
      startMs: event.ts - event.dur_ms,
      endMs: event.ts,
      error,
      attributes: {
        "gen_ai.operation.name": operation,
        "gen_ai.conversation.id": run.sessionId,
        "agentd.run_id": event.run_id,
        "agentd.agent_path": event.agent_path,
        "error.type": error?.type,
        ...attributes,
      },
    };
  }

  return (event) => {
    const run = runs.follow(event);
    // A stored ending that is announced again was exported by the process that reached it.
    if (!run) return [];
    followSubagents(event, run);
    if (content) rememberContent(event, run);
    if (!("span_id" in event)) return [];
    return [...(endsRun(event) ? endingsOfUnfinished(event, run) : []), event].map((ending) => spanOf(ending, run));
  };
}
