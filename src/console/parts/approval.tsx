import { useRef } from "preact/hooks";
import { answerIn, fieldsOf } from "../../server/answer-fields.ts";
import { objectOf } from "../../util/json.ts";
import { visible } from "../../util/terminal.ts";
import { type Approval, type Body, path, send, withQuery } from "../api.ts";
import { useAction, useApi, useViewer } from "../hooks.ts";
import { link } from "../router.ts";
import { AnswerInput } from "./answer-input.tsx";
import { submitted } from "./controls.tsx";
import { Problem } from "./states.tsx";
import { Arguments, Status, Time } from "./values.tsx";

/** A decided card makes way for the next, whose button would take the second click. */
function ignoreDoubleClick(event: MouseEvent): void {
  if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
  event.preventDefault();
  event.stopPropagation();
}

function Decision({ approval }: { approval: Approval }) {
  const action = useAction();
  const reason = useRef<HTMLInputElement>(null);
  const fields = approval.schema && fieldsOf(approval.approval_id, objectOf(approval.schema));
  const decide = (verb: string, values?: FormData): Promise<void> =>
    action.run(() =>
      send("POST", path`approvals/${approval.approval_id}/${verb}`, {
        reason: reason.current?.value || undefined,
        answer: fields && values && answerIn(values, fields),
      }),
    );
  return (
    <form class="stack" onSubmit={submitted((values) => decide("approve", values))}>
      {fields?.map((field) => (
        <AnswerInput key={field.name} field={field} />
      ))}
      <Problem error={action.error} />
      <div class="row actions" onClickCapture={ignoreDoubleClick}>
        <input
          ref={reason}
          class="grow"
          aria-label="Reason"
          placeholder="Reason (optional)"
          // Enter would approve, when the reason may be for a denial.
          onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
        />
        <button type="button" aria-disabled={action.isBusy} onClick={() => decide("deny")}>
          {fields ? "Decline" : "Deny"}
        </button>
        <button type="submit" class="primary" aria-disabled={action.isBusy}>
          {fields ? "Answer" : "Approve"}
        </button>
      </div>
    </form>
  );
}

function Decided({ approval: { status, decided_by, decided_at, reason, answer } }: { approval: Approval }) {
  return (
    <>
      <p>
        <Status status={status} /> {decided_by && `by ${decided_by}`} {decided_at && <Time iso={decided_at} />}
        {reason && `: ${reason}`}
      </p>
      <Arguments value={answer} />
    </>
  );
}

export function ApprovalCard({ approval, linksToRun }: { approval: Approval; linksToRun?: boolean }) {
  const { agent, tool, question, run_id, status, created_at, expires_at } = approval;
  const isPending = status === "pending";
  return (
    <article class={isPending ? "card stack waiting" : "card stack"}>
      <div>
        <h2 class="text">
          {question === undefined ? (
            <>
              Call <code>{visible(tool)}</code>?
            </>
          ) : (
            visible(question)
          )}
        </h2>
        <p class="facts">
          {linksToRun && <a href={link("runs", run_id)}>Run of {agent}</a>}
          <span>
            asked <Time iso={created_at} />
          </span>
          {isPending && (
            <span>
              expires <Time iso={expires_at} />
            </span>
          )}
        </p>
      </div>
      <Arguments value={approval.arguments} />
      {isPending ? <Decision approval={approval} /> : <Decided approval={approval} />}
    </article>
  );
}

/** What one run waits for, for those who may decide it. */
export function RunApprovals({ runId }: { runId: string }) {
  const route = useViewer().mayDecide ? withQuery("approvals", { run_id: runId, limit: 20 }) : undefined;
  const { data } = useApi<Body<"ApprovalList">>(route);
  return (
    <>
      {data?.approvals.map((approval) => (
        <ApprovalCard key={approval.approval_id} approval={approval} />
      ))}
    </>
  );
}
