import { type Body, withQuery } from "../api.ts";
import { useApi } from "../hooks.ts";
import { ApprovalCard } from "../parts/approval.tsx";
import { AgentFilter, Cards, Tabs } from "../parts/controls.tsx";
import { Empty, Screen } from "../parts/states.tsx";
import type { Place } from "../router.ts";

export const INBOX_PAGE = 25;

const VIEWS = [
  ["", "Waiting"],
  ["history", "History"],
] as const;

export function Inbox({ query }: Place) {
  const { agent, after, view } = query;
  const status = view === "history" ? "approved,denied,expired" : undefined;
  const list = useApi<Body<"ApprovalList">>(withQuery("approvals", { agent, after, status, limit: INBOX_PAGE }));
  const empty = (
    <Empty title={status ? "No decisions yet" : "Nothing is waiting for you"}>
      An agent's questions come here, and so do its calls to the tools that <code>--ask-tool</code> names.
    </Empty>
  );
  return (
    <Screen title="Inbox" tools={<AgentFilter query={query} />}>
      <Tabs label="Approvals" choices={VIEWS} query={query} />
      <Cards
        page={list}
        query={query}
        empty={empty}
        cardsOf={({ approvals }) =>
          approvals.map((each) => <ApprovalCard key={each.approval_id} approval={each} linksToRun />)
        }
      />
    </Screen>
  );
}
