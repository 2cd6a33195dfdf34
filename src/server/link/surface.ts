import type { ServeLimits } from "../../config/tuning.ts";
import type { App } from "../../runs/app.ts";
import { isSigned, LINK_PATH, SIGNATURE_PARAMETER } from "../../runs/approval-link.ts";
import type { ApprovalDecision, ApprovalService } from "../../runs/approval-service.ts";
import type { Approval } from "../../runs/run.ts";
import { isFault, messageOf, unlessFault } from "../../util/fault.ts";
import { answerIn, fieldsOf, textIn } from "../answer-fields.ts";
import { bodyReader } from "../body.ts";
import { HttpError } from "../http-error.ts";
import type { RequestContext } from "../mount.ts";
import { decisionPage, notice, receiptPage } from "./page.ts";

/** A run's further calls have links of their own. */
const MAX_SHOWN = 50;
const METHODS = ["GET", "HEAD", "POST"];

/** Undefined if the form has none for this approval, as for one that was asked after the page was opened. */
async function decisionIn(
  approvals: ApprovalService,
  form: URLSearchParams,
  approval: Approval,
): Promise<ApprovalDecision | undefined> {
  const { id, schema } = approval;
  const status = form.get(`decision.${id}`);
  if (status !== "approved" && status !== "denied") return undefined;
  const answer = schema && status === "approved" ? answerIn(form, fieldsOf(id, schema)) : undefined;
  const reason = textIn(form, `reason.${id}`).trim() || undefined;
  return approvals.check(approval, { status, reason, answer, decidedBy: "link" });
}

/** Answers what is under `LINK_PATH`, where a signature stands in for a caller. */
export function createLinkPages(app: App, limits: ServeLimits): (context: RequestContext) => Promise<Response> {
  const { approvals } = app;
  const readBody = bodyReader(app.clock, limits);

  /** The link's own approval, and then the others that its run waits for. Or else the page that says why not. */
  async function open({ url, agents }: RequestContext) {
    const id = url.pathname.slice(LINK_PATH.length);
    const isGenuine = await isSigned(app, id, url.searchParams.get(SIGNATURE_PARAMETER) ?? "");
    const own = isGenuine && (await unlessFault("not_found", approvals.get(id, agents)));
    if (!own)
      return notice(
        404,
        "This link is not valid",
        "Check that all of it was copied. Its run may also have been deleted.",
      );
    const { items } = await approvals.list({
      runId: own.runId,
      statuses: ["pending"],
      oldestFirst: true,
      limit: MAX_SHOWN,
    });
    const [first] = items;
    // The listing has just expired whatever was due.
    const { status } = await approvals.get(id);
    if (status === "pending" && first)
      return [{ ...own, agent: first.agent }, ...items.filter((other) => other.id !== id)] as const;
    if (status === "expired")
      return notice(410, "This link has expired", "Nobody decided in time, or the run has ended.");
    return notice(410, "Already decided", `This request was ${status}, so its link no longer works.`);
  }

  return async (context) => {
    const { request } = context;
    if (!METHODS.includes(request.method)) {
      throw new HttpError("method_not_allowed", "this is a page for a browser", { allow: METHODS.join(", ") });
    }
    const shown = await open(context);
    if (shown instanceof Response) return shown;
    if (request.method !== "POST") return decisionPage(shown);

    const form = new URLSearchParams((await readBody(request)).text);
    let decisions: (ApprovalDecision | undefined)[];
    try {
      decisions = await Promise.all(shown.map((approval) => decisionIn(approvals, form, approval)));
    } catch (error) {
      if (!isFault(error, "invalid")) throw error;
      return decisionPage(shown, { form, problem: messageOf(error) });
    }
    // Deciding its own approval is what uses the link up, so that comes first and cannot be left out.
    if (!decisions[0]) return decisionPage(shown, { form, problem: "choose an answer for each request" });
    const decided: Approval[] = [];
    for (const [at, { id }] of shown.entries()) {
      const decision = decisions[at];
      const approval = decision && (await unlessFault("conflict", approvals.decide(id, decision)));
      if (decision) decided.push(approval ?? (await approvals.get(id)));
      if (at === 0 && !approval) break;
    }
    return receiptPage(decided);
  };
}
