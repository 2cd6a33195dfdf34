import { visible } from "../util/terminal.ts";
import { isoTime, shortened } from "../util/text.ts";
import type { Approval, Run, Session, Task } from "./run.ts";
import type {
  ApprovalView,
  ListedApprovalView,
  ListedRunView,
  ListedSessionView,
  RunView,
  SessionView,
} from "./shapes.ts";
import type { ListedApproval, ListedSession } from "./store.ts";

const TASK_EXCERPT_BYTES = 200;

/** A run as every interface shows it: `--json`, a daemon's result lines, the API. */
export function runView(run: Run): RunView {
  return {
    run_id: run.id,
    status: run.status,
    reason: run.outcome?.reason,
    detail: run.outcome?.detail,
    result: run.outcome?.result ?? null,
    links: run.outcome?.links,
    usage: run.usage,
    agent: run.agent,
    owner: run.owner,
    source: run.source,
    session_id: run.sessionId,
    attempt: run.attempt,
    created_at: isoTime(run.createdAt),
    updated_at: isoTime(run.updatedAt),
  };
}

/** What a job prints, and writes to `--output-file`. */
export function resultText(run: Run, json: boolean): string {
  const text = json ? JSON.stringify(runView(run)) : run.status === "suspended" ? run.id : (run.outcome?.result ?? "");
  return text === "" || text.endsWith("\n") ? text : `${text}\n`;
}

export function approvalView(approval: Approval): ApprovalView {
  return {
    approval_id: approval.id,
    run_id: approval.runId,
    agent_path: approval.path,
    tool: approval.tool,
    arguments: approval.arguments,
    question: approval.question,
    schema: approval.schema,
    answer: approval.answer,
    policy_version: approval.policyVersion,
    status: approval.status,
    reason: approval.reason,
    decided_by: approval.decidedBy,
    decided_at: approval.decidedAt === undefined ? undefined : isoTime(approval.decidedAt),
    created_at: isoTime(approval.createdAt),
    expires_at: isoTime(approval.expiresAt),
  };
}

export function exactArguments({ arguments: args }: Pick<Approval, "arguments">): string {
  return visible(JSON.stringify(args, null, 2));
}

export function sessionView({ id, agent, owner, createdAt }: Session): SessionView {
  return { session_id: id, agent: agent ?? null, owner, created_at: isoTime(createdAt) };
}

function taskExcerpt({ prompt, instruction }: Task): string | null {
  const text = prompt ?? instruction;
  return text === undefined ? null : shortened(text.trimStart(), TASK_EXCERPT_BYTES);
}

export function listedRunView(run: Run, unserved?: string): ListedRunView {
  return { ...runView(run), task: taskExcerpt(run.task), unserved };
}

export function listedApprovalView(approval: ListedApproval): ListedApprovalView {
  return { ...approvalView(approval), agent: approval.agent };
}

export function listedSessionView(session: ListedSession): ListedSessionView {
  return { ...sessionView(session), runs: session.runs, task: taskExcerpt(session.firstTask) };
}
