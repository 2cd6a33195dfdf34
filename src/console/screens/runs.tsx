import { isTerminal, RUN_STATUSES } from "../../runs/run.ts";
import { type Body, withQuery } from "../api.ts";
import { dollars } from "../format.ts";
import { useApi, useViewer } from "../hooks.ts";
import { AgentFilter, Filter, Pages } from "../parts/controls.tsx";
import { Empty, Loaded, Screen } from "../parts/states.tsx";
import { Status, Time } from "../parts/values.tsx";
import { link, type Place } from "../router.ts";

const FAILURES = RUN_STATUSES.filter(
  (status) => isTerminal(status) && status !== "completed" && status !== "cancelled",
);
const STATUSES = [
  ["", "Any status"],
  ["queued,running", "In progress"],
  ["suspended", "Suspended"],
  ["completed", "Completed"],
  [FAILURES.join(","), "Unsuccessful"],
  ["cancelled", "Cancelled"],
] as const;
const PERIODS = [
  ["", "Any time"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
] as const;

function RunRow({ run }: { run: Body<"ListedRun"> }) {
  const remark = run.unserved ?? run.detail;
  return (
    <tr>
      <td class="main">
        <a class="clip" href={link("runs", run.run_id)}>
          {run.task || `Run of ${run.agent}`}
        </a>
        {remark && <small class={run.unserved ? "" : "clip"}>{remark}</small>}
      </td>
      <td>
        <Status status={run.status} />
      </td>
      <td>{run.agent}</td>
      <td class="muted wide">{run.source}</td>
      <td class="number">{dollars(run.usage.cost_usd)}</td>
      <td class="number muted">
        <Time iso={run.created_at} />
      </td>
    </tr>
  );
}

function NoRuns({ isFiltered }: { isFiltered: boolean }) {
  const { startable } = useViewer();
  if (isFiltered) {
    return (
      <Empty title="No runs match">
        <a href={link("runs")}>Clear the filters</a> to see them all.
      </Empty>
    );
  }
  return (
    <Empty title="No runs yet">
      They appear here as they start. {startable.length > 0 && <a href={link("start")}>Start one now</a>}
    </Empty>
  );
}

export function Runs({ query }: Place) {
  const { agent, status, since, after } = query;
  const page = useApi<Body<"RunPage">>(withQuery("runs", { agent, status, since, after }));
  const filters = (
    <>
      <AgentFilter query={query} />
      <Filter name="status" label="Status" choices={STATUSES} query={query} />
      <Filter name="since" label="Period" choices={PERIODS} query={query} />
    </>
  );
  return (
    <Screen title="Runs" tools={filters}>
      <Loaded resource={page}>
        {({ runs, next }) =>
          runs.length === 0 ? (
            <NoRuns isFiltered={Boolean(agent || status || since || after)} />
          ) : (
            <>
              <table class="card runs">
                <thead>
                  <tr>
                    <th>Task</th>
                    <th>Status</th>
                    <th>Agent</th>
                    <th class="wide">Source</th>
                    <th class="number">Cost</th>
                    <th class="number">Created</th>
                  </tr>
                </thead>
                <tbody>
                  {runs.map((run) => (
                    <RunRow key={run.run_id} run={run} />
                  ))}
                </tbody>
              </table>
              <Pages next={next} query={query} />
            </>
          )
        }
      </Loaded>
    </Screen>
  );
}
