import { type Body, hasEnded, path, type Run, withQuery } from "../api.ts";
import { count, dollars, duration } from "../format.ts";
import { useApi } from "../hooks.ts";
import { RunApprovals } from "../parts/approval.tsx";
import { Tabs } from "../parts/controls.tsx";
import { Empty, Figures, Loaded, Problem, Screen } from "../parts/states.tsx";
import { Status, Text, Time } from "../parts/values.tsx";
import type { Place } from "../router.ts";
import { RunActions } from "./actions.tsx";
import { useTrace } from "./follow.ts";
import { Timeline } from "./timeline.tsx";
import { Transcript } from "./transcript.tsx";

const VIEWS = [
  ["", "Transcript"],
  ["timeline", "Timeline"],
] as const;

/** Only a listing says why nobody will take a run. */
function Unserved({ run: { run_id, session_id, status } }: { run: Run }) {
  const { data } = useApi<Body<"RunPage">>(withQuery("runs", { session_id, status }));
  const why = data?.runs.find((listed) => listed.run_id === run_id)?.unserved;
  return why ? <p class="callout warn">Nobody will continue this run: {why}.</p> : null;
}

function Outcome({ run }: { run: Run }) {
  const { status, reason, detail, result } = run;
  if (!hasEnded(run)) return null;
  return (
    <>
      {status !== "completed" && (
        <section class="callout bad">
          <h2>Why it ended{reason && `: ${reason.replaceAll("_", " ")}`}</h2>
          <Text text={detail ?? status} />
        </section>
      )}
      {result && (
        <section class="card stack">
          <h2>{status === "completed" ? "Result" : "Partial result"}</h2>
          <Text text={result} />
        </section>
      )}
    </>
  );
}

function Details({ run, query }: { run: Run } & Pick<Place, "query">) {
  const { trace, error } = useTrace(run);
  const { usage, status } = run;
  const View = query.view === "timeline" ? Timeline : Transcript;
  return (
    <>
      <p class="facts">
        <Status status={status} />
        {!hasEnded(run) && run.detail && <span>{run.detail}</span>}
        <code>{run.run_id}</code>
        <span>
          from {run.source}, for {run.owner}
        </span>
        <Time iso={run.created_at} />
      </p>
      <Figures
        figures={{
          Cost: dollars(usage.cost_usd),
          "Working time": duration(trace.now),
          Tokens: count(usage.input_tokens + usage.output_tokens),
          "Model calls": count(usage.model_calls),
          "Tool calls": count(usage.tool_calls),
        }}
      />
      {(status === "queued" || status === "suspended") && <Unserved run={run} />}
      {!hasEnded(run) && <RunApprovals runId={run.run_id} />}
      <Outcome run={run} />
      <Tabs label="Views of the run" choices={VIEWS} query={query} />
      <Problem error={error} isRetried />
      {trace.lines.length > 0 ? (
        <View trace={trace} />
      ) : (
        <Empty title="No steps yet">They appear here as the run takes them.</Empty>
      )}
    </>
  );
}

export function RunScreen({ id, query }: Place & { id: string }) {
  const resource = useApi<Run>(path`runs/${id}`);
  const run = resource.data;
  return (
    <Screen title={run ? `Run of ${run.agent}` : "Run"} tools={run && <RunActions run={run} />}>
      <Loaded resource={resource}>{(loaded) => <Details run={loaded} query={query} />}</Loaded>
    </Screen>
  );
}
