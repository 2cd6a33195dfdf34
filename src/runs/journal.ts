import type { Decision } from "../config/tuning.ts";
import type { AssistantMessage, Message, ToolMessage, UserMessage } from "../model/message.ts";
import type { FailureKind, Reply } from "../model/protocol.ts";
import type { Provider } from "../model/spec.ts";
import type { Usage } from "../model/usage.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { Note } from "./notes.ts";
import type { FailureReason, Outcome } from "./outcome.ts";
import type { Approval, Wait } from "./run.ts";
import type { ScheduleChange } from "./schedules.ts";
import type { StepEntries } from "./step-entries.ts";

/** Raise it when a stored entry would be read wrongly, and teach `readEntry` the old form. */
export const JOURNAL_VERSION = 2;

/** An entry with these fields ends a span that began `dur_ms` before it. */
type Span = { span_id: string; parent_span_id?: string; dur_ms: number };

type Ending = Span & {
  status: Outcome["status"];
  reason?: FailureReason;
  detail?: string;
  usage: Usage;
  /** The result or the partial. */
  content?: string;
};

type ModelCall = Span & { step: number; provider: Provider; model: string; endpoint: string };

/** `call` names it within its path, as `3.1` is step 3's first. `tool` is `SERVER.TOOL` or a built-in's name. */
export type Call = { call: string; tool: string };

type Asked = Pick<Approval, "question" | "schema">;

/** What an MCP server asked for in its latest round, and the state that it wants back. */
export type PausedCall = { round: number; requests: JsonObject; state?: string; target?: string };

/** What an agent is running out of. */
export type Shortage = "exhausted_steps" | "exhausted_tokens" | "deadline";

/**
 * Why a run went back to the queue. `no_process`: this worker could not start an agent process.
 * `finally`: it was cancelled in a process that cannot run its workflow's last steps.
 */
export type RequeueCause = "drain" | "budget" | "outage" | "crash" | "no_process" | "finally";

export type SubagentBrief = {
  readonly instruction: string;
  readonly context?: string;
  readonly tools?: readonly string[];
  readonly output_schema?: JsonObject;
  readonly async?: boolean;
};

/** What a built-in tool changes in the store. It is made in the transaction that stores the call's result. */
export type Effect =
  | { readonly type: "save_note"; readonly note: Note }
  | { readonly type: "forget_note"; readonly id: string }
  | ScheduleChange;

/** All that can happen to a run. Its state is these, applied in order. */
export interface Entries {
  started: { attempt: number; agent: string; session_id: string };
  suspended: Ending;
  requeued: Ending & { cause?: RequeueCause; retry_in_ms?: number };
  /** Every terminal status. */
  ended: Ending;

  /** With `sums_up`, it asks for a last answer, and `detail` says which limit is near. */
  message: { content: UserMessage; sums_up?: Shortage; detail?: string; is_run_limit?: true };
  reply: ModelCall & {
    finish: Reply["finish"];
    usage: Usage;
    usage_estimated: boolean;
    prefix_sha256: string;
    content: { message: AssistantMessage; output?: Reply["output"] };
  };
  model_failure: ModelCall & { reason: FailureKind; detail: string; usage?: Usage; retry_in_ms?: number };
  /** `transcript` replaces the agent's conversation. With `state`, a resume needs no earlier entry. */
  compaction: { tokens_before: number; tokens_after: number; transcript: readonly Message[]; state?: string };

  /** Stored before the call is sent. */
  call: Call & { idempotency_key: string; decision: Decision; policy_version: string; content: Json };
  /** Its server was down, so the call is known not to have been made. */
  call_unsent: Call;
  /** Its server wants it repeated with answers. */
  call_paused: Call & { data: PausedCall };
  /** `digest` is equal for the same result from the same call. */
  result: Call &
    Span & { is_error: boolean; outcome_unknown?: true; digest?: string; effect?: Effect; content: ToolMessage };
  approval_request: Call &
    Asked & { approval_id: string; question_key?: string; policy_version: string; expires_at: number; content: Json };
  approval_answer: Call & Asked & { approval_id: string; status: Wait["status"]; decided_by?: string };

  spawn: { call: string; child: string; content: SubagentBrief };
  subagent_ended: Ending;

  /** The run's own copy of its workflow. `signals` has a glob for each name that a step may wait for. */
  workflow: { has_finally: boolean; signals?: readonly string[]; document: Json };
  step_started: StepEntries["step_started"];
  step_tried: StepEntries["step_tried"];
  step_ended: Span & StepEntries["step_ended"];

  /** An event that belongs in the run's trace, and changes no state. */
  note: { event: { level: string; event: string } };
  /** Never written: it stands for a row that cannot be read. */
  damaged: object;
}

export type EntryType = keyof Entries;

export type EntryOf<Type extends EntryType> = {
  readonly type: Type;
  /** The agent or step that it is about. */
  readonly path: string;
  /** Milliseconds since the Unix epoch. */
  readonly ts: number;
} & Readonly<Entries[Type]>;

export type Entry = { [Type in EntryType]: EntryOf<Type> }[EntryType];

export function isCheckpoint(entry: Entry): boolean {
  return entry.type === "compaction" && entry.state !== undefined;
}

/** The run has come a step further, where a start or a failure only tries the same step again. */
export function isProgress(entry: Entry): boolean {
  const { type } = entry;
  if (entry.type === "step_ended") return !entry.error;
  return type === "reply" || type === "result" || type === "subagent_ended";
}
