import type { PolicyRules, RunRules } from "../config/tuning.ts";
import type { Media } from "../model/message.ts";
import { NO_USAGE, type Usage } from "../model/usage.ts";
import type { Remote } from "../net/remote.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { ExitOverrides } from "./exit-code.ts";
import { type Outcome, TERMINAL_STATUSES } from "./outcome.ts";
import type { Budget } from "./spending.ts";

export const RUN_ID_PATTERN = /^[\w.:/-]{1,128}$/;
export const SIGNAL_NAME = /^[\w.:@-]{1,200}$/;
export const ROOT_AGENT = "0";
/** The task of an agent with no instruction where a caller reached it. Input stays data, whatever a worker's own is. */
export const PROMPT_FOR_INPUT = "Respond to the input.";
/** Owns what is made from the command line or by a trigger. */
export const LOCAL_OWNER = "local";

export const ROLES = ["caller", "approver", "operator"] as const;
export type Role = (typeof ROLES)[number];

/** Owns what a caller makes. It holds the agent's name, since agents that share a store do not share tokens. */
export const accountOf = (principal: string, agent: string): string => `${principal}@${agent}`;

export interface NotifyTarget extends Remote {
  readonly events: readonly ("run.completed" | "run.failed" | "approval.requested" | "budget.exhausted")[];
  readonly format: "json" | "slack" | "slack-markdown";
  /** Where the link in a post about an approval leads. */
  readonly publicUrl?: string;
}

export interface Limits {
  readonly maxSteps: number;
  readonly maxTokens: number;
  readonly maxCostUsd?: number | undefined;
  /** The agent's own, over all of its runs. The daily one comes first. */
  readonly budgets: readonly Budget[];
  readonly maxCalls: readonly { readonly glob: string; readonly calls: number }[];
  readonly deadlineMs: number;
  readonly maxDepth: number;
  readonly toolTimeoutMs: number;
  readonly approvalTimeoutMs: number;
  /** How long a model call, or a job's notification, is tried again through an outage. */
  readonly retryForMs: number;
}

/** A workflow's own limits for one agent step and its subagents. They only narrow the run's. */
export interface StepLimits {
  readonly max_steps?: number;
  readonly max_tokens?: number;
  readonly max_cost?: number;
}

/** Data for the agent, never instructions. */
export interface Input {
  readonly label: string;
  readonly text: string;
  readonly media?: readonly Media[];
}

export interface Task {
  /** Done under the agent's standing instructions. */
  readonly prompt?: string;
  /** The task of a run with no prompt. It is kept with the run, so that whoever resumes it does the same work. */
  readonly instruction?: string;
  /** A caller's deadline, which can only shorten the agent's own. */
  readonly deadlineMs?: number;
  readonly traceparent?: string;
  /** The caller's own name for its request. */
  readonly messageId?: string;
  /** The caller takes no JSON, so even an answer in JSON goes to it as text. */
  readonly wantsText?: true;
  /** The principal that asked for it, when that is not its owner: an operator who wrote in another's session. */
  readonly startedBy?: string;
}

/** A webhook without its URL, which is a secret. */
export type Subscriber = Pick<NotifyTarget, "events" | "format" | "publicUrl"> & { readonly target: string };

/** Where a job's `--output-file` and `--report-file` go, and what their text depends on. */
export interface ResultFiles extends ExitOverrides {
  /** Only a process of this machine and user writes them. */
  readonly machine?: string;
  readonly outputFile?: string;
  readonly reportFile?: string;
  readonly json: boolean;
}

/** The most that a scheduled run may do and spend, which is what the run that made its schedule could. */
export interface Inherited {
  readonly rules: readonly PolicyRules[];
  readonly limits: Limits;
}

/** What holds for a run whichever process continues it. */
export interface Terms {
  /** The hash of the definition that it began under. A run that was only queued has none. */
  readonly definition?: string;
  /** They bind every attempt, as well as the rules then in force. */
  readonly rules?: RunRules;
  /** The source of its `--fail-if`, which binds in the same way. */
  readonly failIf?: string;
  readonly inherited?: Inherited;
  readonly notify?: readonly Subscriber[];
  readonly files?: ResultFiles;
  /** No caller can ask again for a trigger's run, so a crash is retried as an outage is. */
  readonly retriesCrashes?: true;
}

/** The part of a run that is written once. */
export interface RunRequest {
  readonly task: Task;
  /** Tells a retry from another task under the same id. */
  readonly taskHash: string;
  readonly terms?: Terms;
  /** How to rebuild the agent, with secrets as references. Only the user's own SQLite file keeps it. */
  readonly config?: Json;
}

export const RUN_STATUSES = ["queued", "running", "suspended", ...TERMINAL_STATUSES] as const;
export type RunStatus = (typeof RUN_STATUSES)[number];

export interface Session {
  readonly id: string;
  readonly owner: string;
  /** Set by its first run, if not before. No other agent may join it. */
  readonly agent?: string;
  readonly createdAt: number;
}

export interface NewRun extends RunRequest {
  readonly id: string;
  /** A run outside any conversation has a session of its own, named as the run is. */
  readonly sessionId: string;
  readonly agent: string;
  /** Says which workers may claim it. See `queueOf`. */
  readonly queue: string;
  /** Runs with the same key never overlap. It is the session's id unless a trigger gave one. */
  readonly key: string;
  readonly owner: string;
  /** What started it: `cli`, `api`, `a2a`, `mcp`, or a kind of trigger. */
  readonly source: string;
  /** Tells apart an agent's triggers of one kind, for `--recall`. */
  readonly origin?: string;
  readonly inputs: readonly Input[];
  readonly createdAt: number;
}

/** A run's record. The inputs can be large, so only a claim has them. */
export interface Run extends Omit<NewRun, "inputs"> {
  readonly status: RunStatus;
  /** Set while the run is suspended or ended. */
  readonly outcome?: Outcome;
  readonly usage: Usage;
  /** How many times the run has been claimed. It is also the fencing epoch. */
  readonly attempt: number;
  readonly cancelRequested: boolean;
  readonly startedAt?: number;
  readonly updatedAt: number;
}

/** A run that this process holds. */
export interface Claim extends Run {
  /** Absent when the stored request is damaged. */
  readonly inputs?: readonly Input[];
  /** Claims in a row, this one included, that have stored no further step. */
  readonly attemptsWithoutProgress: number;
}

export const APPROVAL_STATUSES = ["pending", "approved", "denied", "expired"] as const;

export interface WaitAnswer {
  readonly status: "approved" | "denied" | "expired";
  readonly reason?: string;
  readonly decidedBy?: string;
  /** A question's answer, or a signal's body. */
  readonly answer?: Json;
  readonly decidedAt?: number;
}

/** Something that one branch of a run waits for, with no process. */
interface WaitOf<Kind extends string> extends Omit<WaitAnswer, "status"> {
  readonly id: string;
  readonly kind: Kind;
  readonly runId: string;
  /** The agent or step that waits. */
  readonly path: string;
  readonly status: "pending" | WaitAnswer["status"];
  /** Its answer queues the run at once, where otherwise the run waits until none is pending. */
  readonly wakesAlone?: true;
  readonly createdAt: number;
  readonly expiresAt: number;
}

export interface Approval extends WaitOf<"approval"> {
  readonly tool: string;
  readonly arguments: Json;
  /** Stands for the endpoint or command that the call was to go to. The approval covers no other. */
  readonly target?: string;
  readonly policyVersion: string;
  /** Set when no policy asks, but a step or a tool. Then `arguments` is what is shown with it. */
  readonly question?: string;
  /** A server holds its call open for the answer, so the run stays at work. */
  readonly isLive?: true;
  /** Approving it takes an answer that fits this. */
  readonly schema?: JsonObject;
}

/** It is `approved` once its signal has come. */
export interface Signal extends WaitOf<"signal"> {
  readonly name: string;
}

/** A timer does nothing but expire. */
export type Wait = Approval | Signal | WaitOf<"timer">;

export interface Artifact {
  /** Unique within its run. */
  readonly id: string;
  readonly runId: string;
  readonly kind: "tool_result" | "output" | "media";
  /** For media, a `data:` URL. */
  readonly text: string;
}

export function queuedRun({ inputs: _inputs, ...run }: NewRun): Run {
  return { ...run, status: "queued", usage: NO_USAGE, attempt: 0, cancelRequested: false, updatedAt: run.createdAt };
}

/** For a run that is claimed as it is made. */
export function firstClaimOf(run: NewRun): Claim {
  const { inputs, createdAt: startedAt } = run;
  return { ...queuedRun(run), inputs, status: "running", attempt: 1, attemptsWithoutProgress: 1, startedAt };
}

/** Nothing will happen to the run until someone acts on it. */
export function isSettled(status: RunStatus): boolean {
  return status !== "queued" && status !== "running";
}

export function isTerminal(status: RunStatus): boolean {
  return isSettled(status) && status !== "suspended";
}

export function canRetry({ status, outcome }: Pick<Run, "status" | "outcome">): boolean {
  return isTerminal(status) && !outcome?.isFinal && status !== "completed" && status !== "refused";
}

/** For a queue that no live process serves. */
export function whyUnserved(queue: Run["queue"]): string {
  const [name, hash] = queue.split("#");
  if (!hash) return `no daemon or worker of the agent "${name}" is running`;
  return `no daemon or worker has its definition (${hash}); give the command that began it again, or start one with the same instruction, servers and policy`;
}
