import { type Body, path, send, withQuery } from "../api.ts";
import { fullTime } from "../format.ts";
import { useAction, useApi } from "../hooks.ts";
import { AgentFilter, Cards, ConfirmButton } from "../parts/controls.tsx";
import { Empty, Problem, Screen } from "../parts/states.tsx";
import { Status, Text, Time } from "../parts/values.tsx";
import { link, type Place } from "../router.ts";

function ScheduleCard({ schedule }: { schedule: Body<"Schedule"> }) {
  const { schedule_id, status, prompt, cron, timezone, every, at, next_at, agent, owner, run_id } = schedule;
  const action = useAction();
  const act = (verb: string) => action.run(() => send("POST", path`schedules/${schedule_id}/${verb}`));
  const isActive = status === "active";
  return (
    <article class="card stack">
      <div class="row">
        <h2 class="grow">
          {cron && <code>{cron}</code>} {cron && timezone} {every && `Every ${every}`} {at && `Once, ${fullTime(at)}`}
        </h2>
        <Status status={status} />
      </div>
      <Text text={prompt} />
      <Problem error={action.error} />
      <div class="row actions">
        <p class="facts grow">
          <a href={link("runs", run_id)}>Made by {agent}</a>
          <span>for {owner}</span>
          {next_at && (
            <span>
              next <Time iso={next_at} />
            </span>
          )}
        </p>
        <button type="button" onClick={() => act(isActive ? "pause" : "resume")}>
          {isActive ? "Pause" : "Resume"}
        </button>
        <ConfirmButton label="Delete" confirm="Delete for good" onConfirm={() => act("cancel")} />
      </div>
    </article>
  );
}

export function Schedules({ query }: Place) {
  const page = useApi<Body<"SchedulePage">>(withQuery("schedules", { agent: query.agent, after: query.after }));
  const empty = (
    <Empty title="No schedules">
      An agent with <code>--enable-schedules</code> makes one when you ask it to. The config's own triggers are under{" "}
      <a href={link("agents")}>Agents</a>.
    </Empty>
  );
  return (
    <Screen title="Schedules" tools={<AgentFilter query={query} />}>
      <Cards
        page={page}
        query={query}
        empty={empty}
        cardsOf={({ schedules }) => schedules.map((each) => <ScheduleCard key={each.schedule_id} schedule={each} />)}
      />
    </Screen>
  );
}
