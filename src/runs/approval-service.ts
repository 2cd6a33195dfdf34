import type { Processes } from "../process/processes.ts";
import type { Clock } from "../util/clock.ts";
import { Fault } from "../util/fault.ts";
import { canonicalJson, isText, type Json, type JsonObject, parseJson } from "../util/json.ts";
import type { Mask } from "../util/secrets.ts";
import { excerpt } from "../util/text.ts";
import type { Approval } from "./run.ts";
import type { ApprovalQuery, ListedApproval, Page, Store } from "./store.ts";

export const MAX_LISTED = 1000;
export const MAX_REASON = 4000;

export interface ApprovalDecision {
  readonly status: "approved" | "denied";
  readonly reason?: string;
  readonly decidedBy: string;
  /** For approving a question. */
  readonly answer?: Json;
}

async function checkedAnswer(
  processes: Processes,
  { id, schema }: Approval,
  { status, answer }: ApprovalDecision,
): Promise<Json | undefined> {
  if (!schema || status === "denied") {
    if (answer === undefined) return undefined;
    throw new Fault(
      "invalid",
      schema ? "a denial takes no answer" : `the approval ${id} is no question, and takes no answer`,
    );
  }
  if (answer === undefined) {
    const wanted = excerpt(JSON.stringify(schema), 1000);
    throw new Fault("invalid", `the approval ${id} is a question; give an answer that fits ${wanted}`);
  }
  const checked = await (await import("./schema-check.ts")).checkSchema(processes, JSON.stringify(answer), schema);
  if ("value" in checked) return checked.value;
  throw new Fault("invalid", `the answer does not fit the question's schema: ${checked.problem}`);
}

/** Where a method takes `agents`, the approvals of any other agent's runs do not exist. */
export class ApprovalService {
  constructor(
    private readonly store: Store,
    private readonly mask: Mask,
    private readonly clock: Clock,
    private readonly processes: Processes,
  ) {}

  /** Those of a run that can still be decided, oldest first. */
  async pending(runId: string): Promise<Approval[]> {
    await this.store.expireWaits();
    const waits = await this.store.listWaits({ runId, kind: "approval", pendingOnly: true, limit: MAX_LISTED });
    return waits.filter((wait) => wait.kind === "approval");
  }

  async list(query: ApprovalQuery): Promise<Page<ListedApproval>> {
    if (query.after !== undefined) await this.get(query.after, query.agents);
    await this.store.expireWaits();
    return this.store.listApprovals(query);
  }

  async get(id: string, agents?: readonly string[]): Promise<Approval> {
    const wait = await this.store.getWait(id);
    const isVisible = wait && (!agents || agents.includes((await this.store.getRun(wait.runId))?.agent ?? ""));
    if (wait?.kind !== "approval" || !isVisible) throw new Fault("not_found", `there is no approval ${id}`);
    return wait;
  }

  /** The decision as it is to be stored. Rejects one that the approval does not take. */
  async check(approval: Approval, decision: ApprovalDecision): Promise<ApprovalDecision> {
    if ((decision.reason?.length ?? 0) > MAX_REASON) {
      throw new Fault("invalid", `the reason is over ${MAX_REASON} characters`);
    }
    return { ...decision, answer: await checkedAnswer(this.processes, approval, decision) };
  }

  /** Queues the run once none of its approvals is pending. Making the same decision again changes nothing. */
  async decide(id: string, decision: ApprovalDecision): Promise<Approval> {
    const asked = await this.get(id);
    const wanted = this.mask.conceal(await this.check(asked, decision));
    const settled = await this.store.settleWait(id, { ...wanted, decidedAt: this.clock.now() });
    const approval = settled?.kind === "approval" ? settled : asked;
    if (approval.status !== wanted.status || canonicalJson(approval.answer) !== canonicalJson(wanted.answer)) {
      throw new Fault("conflict", `the approval ${id} is already ${approval.status}`);
    }
    return approval;
  }
}

/** An answer as a person types it: JSON, or plain words where the question takes text. */
export function typedAnswer(text: string, schema: JsonObject): Json | undefined {
  const value = parseJson(text);
  return schema.type === "string" && !isText(value) ? text || undefined : value;
}
