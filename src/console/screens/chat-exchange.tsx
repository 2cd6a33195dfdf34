import { ROOT_AGENT } from "../../runs/run.ts";
import { type Body, hasEnded, type Run } from "../api.ts";
import { dollars } from "../format.ts";
import { RunApprovals } from "../parts/approval.tsx";
import { Status, Text } from "../parts/values.tsx";
import { link } from "../router.ts";
import { RunActions } from "../run/actions.tsx";
import { useTrace } from "../run/follow.ts";

function LiveReply({ run }: { run: Run }) {
  const { trace } = useTrace(run);
  const last = trace.lines.at(-1);
  const text =
    trace.draft || (last?.type === "message" && last.kind === "reply" && last.path === ROOT_AGENT && last.text);
  return text ? <Text text={text} /> : <p class="muted">{trace.activity ?? "Thinking"}…</p>;
}

/** One message, and the run that answers it. */
export function Exchange({ content, run }: Body<"MessagePage">["messages"][number]) {
  return (
    <>
      {content !== null && (
        <div class="bubble">
          <span class="unseen">You: </span>
          <Text text={content} />
        </div>
      )}
      <div class="reply stack">
        {run.status === "running" && <LiveReply run={run} />}
        {!hasEnded(run) && <RunApprovals runId={run.run_id} />}
        {hasEnded(run) && run.result && <Text text={run.result} />}
        {hasEnded(run) && run.detail && <p class="callout bad">{run.detail}</p>}
        <div class="row">
          <p class="facts grow">
            {run.status !== "completed" && <Status status={run.status} />}
            {!hasEnded(run) && run.detail && <span>{run.detail}</span>}
            <a href={link("runs", run.run_id)}>Open run</a>
            <span>{dollars(run.usage.cost_usd)}</span>
          </p>
          <RunActions run={run} />
        </div>
      </div>
    </>
  );
}
