import type { FileLink, Message, ToolMessage } from "../model/message.ts";
import { NO_USAGE, type Usage } from "../model/usage.ts";
import type { IdempotencyKeys } from "./idempotency.ts";
import type { EntryOf, PausedCall, Shortage, SubagentBrief } from "./journal.ts";
import type { Outcome } from "./outcome.ts";
import type { Repeats } from "./repeats.ts";
import { ROOT_AGENT } from "./run.ts";

export const REFUSE = "agent.refuse";

/** What the journal holds about one tool call. */
interface CallState {
  approvalId?: string;
  /** Set once the call has been dispatched. */
  idempotencyKey?: string;
  /** It was dispatched, but is known not to have been sent, or its server wants it again. */
  isUnsent?: boolean;
  /** The waits of the questions that it has asked, by key. */
  questions?: Record<string, string>;
  paused?: PausedCall;
  result?: ToolMessage;
}

export interface AgentState {
  readonly path: string;
  /** For a subagent: what its parent asked for, and in which call. */
  readonly origin?: { readonly brief: SubagentBrief; readonly call: string };
  /** Their paths. */
  readonly children: string[];
  /** Messages that no agent process has been given yet. After a resume, all that its window holds. */
  unsent: Message[];
  /** All of its window, for a step's agent, which may wait and go on in a new process within one attempt. */
  kept?: Message[];
  /** Its conversation now starts from a compaction, which also stands for the session before this run. */
  isCompacted?: true;
  /** How many of its opening messages it has. */
  opened: number;
  steps: number;
  usage: Usage;
  /** `addedTokens` estimates what has joined the conversation since. */
  lastCall?: { readonly usage: Usage; readonly durationMs: number; addedTokens: number };
  /** The model's last reply, until it has been dealt with in full. */
  reply?: EntryOf<"reply">;
  repeats: Repeats;
  schemaRetries: number;
  partial?: string;
  refusal?: string;
  summingUp?: { readonly status: Shortage; readonly detail: string; readonly isRunLimit?: true };
  /** Why an earlier attempt's last answer was not the end. */
  lastFailure?: string;
  outcome?: Outcome;
  /** For the agent of a workflow's step: the tool of a call, its own or a subagent's, that was refused approval. */
  deniedTool?: string;
}

/** A run as its journal leaves it. It is plain data, so that a checkpoint is its JSON. */
export interface RunState {
  readonly agents: Record<string, AgentState> & { readonly [ROOT_AGENT]: AgentState };
  /** The calls that are under way, by path and name. */
  readonly calls: Record<string, CallState>;
  readonly keys: IdempotencyKeys;
  readonly succeededTools: string[];
  /** How many calls each tool has had, by its id. */
  readonly callCounts: Record<string, number>;
  readonly links: FileLink[];
  /** The model endpoints that have answered this run. */
  readonly answeredBy: string[];
  usage: Usage;
  /** The cost of the calls that had a price, which goes on counting once `usage` has none. */
  knownCostUsd: number;
  /** The tool of a call that was refused approval. */
  deniedTool?: string;
  /** Time on the deadline's clock: before the latest attempt, when that began, and as of its last step. */
  readonly time: { beforeMs: number; startedAt: number; spentMs: number };
  /** The requeues since the run's last step, and when the first was. */
  outage?: { readonly since: number; retries: number };
  crashes: number;
  /** Set once a workflow has begun. */
  workflow?: { readonly hasFinally: boolean };
}

export const noRepeats = (): Repeats => ({ seen: [], progress: 0, worst: 0 });

export function newAgent(path: string, origin?: AgentState["origin"]): AgentState {
  const counts = { opened: 0, steps: 0, schemaRetries: 0 };
  return { path, origin, children: [], unsent: [], usage: NO_USAGE, repeats: noRepeats(), ...counts };
}

export function newState(): RunState {
  return {
    // A workflow's step may be named `constructor`.
    agents: Object.assign(Object.create(null), { [ROOT_AGENT]: newAgent(ROOT_AGENT) }),
    calls: {},
    keys: { counts: {}, unknown: [] },
    succeededTools: [],
    callCounts: {},
    links: [],
    answeredBy: [],
    usage: NO_USAGE,
    knownCostUsd: 0,
    time: { beforeMs: 0, startedAt: 0, spentMs: 0 },
    crashes: 0,
  };
}

/** The name of each call in an agent's open reply, in order. */
export function callNames({ reply }: AgentState): string[] {
  return reply?.content.message.calls.map((_call, index) => `${reply.step}.${index + 1}`) ?? [];
}

export function callAt(state: RunState, path: string, call: string): CallState {
  const key = `${path} ${call}`;
  state.calls[key] ??= {};
  return state.calls[key];
}

/** The time on the deadline's clock at `now`. It leaves out waits between attempts. */
export function spentAt({ time }: RunState, now: number): number {
  return time.beforeMs + Math.max(0, now - time.startedAt);
}
