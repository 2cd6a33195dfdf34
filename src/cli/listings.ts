import { MAX_LISTED } from "../runs/approval-service.ts";
import type { ListedApprovalView, ListedRunView, ListedSessionView } from "../runs/shapes.ts";
import type { Page, RunQuery } from "../runs/store.ts";
import { listedApprovalView, listedRunView, listedSessionView } from "../runs/views.ts";
import { shortened } from "../util/text.ts";
import type { Cli } from "./context.ts";
import { filterOf } from "./filter.ts";
import { table } from "./table.ts";
import { approvalLines, show } from "./text.ts";

const DEFAULT_LIMIT = 50;
const CELL_BYTES = 60;

type Query = Pick<RunQuery, "agents" | "since" | "after" | "limit">;

/** Reads pages until it has as many items as `--limit` asks for. `more` is a last line that says if any are left. */
async function gather<Item>(
  cli: Cli,
  list: (query: Query) => Promise<Page<Item>>,
  defaultLimit = DEFAULT_LIMIT,
): Promise<{ items: Item[]; more: string[] }> {
  const { limit = defaultLimit } = cli.config.invocation;
  const filter = filterOf(cli);
  const items: Item[] = [];
  for (let after: string | undefined; ; ) {
    const page = await list({ ...filter, after, limit: limit - items.length });
    items.push(...page.items);
    if (page.next === null) return { items, more: [] };
    if (items.length >= limit) return { items, more: [`There are more than ${limit}; raise --limit to see them.`] };
    after = page.next;
  }
}

const toSeconds = (time: string): string => time.replace(/\.\d+Z$/, "Z");
const cell = (text: string | null | undefined): string => shortened(text ?? "", CELL_BYTES);

function runRow({ run_id, status, agent, created_at, usage: { cost_usd }, task }: ListedRunView): string[] {
  return [run_id, status, agent, toSeconds(created_at), cost_usd?.toFixed(4) ?? "", cell(task)];
}

export async function listRuns(cli: Cli): Promise<number> {
  const { runs, config } = cli;
  const { statuses } = config.invocation;
  const whyUnserved = await runs.unserved();
  const { items, more } = await gather(cli, async (query) => {
    const page = await runs.page({ ...query, statuses });
    return { ...page, items: page.items.map((run) => listedRunView(run, whyUnserved(run))) };
  });
  const stuck = Map.groupBy(items, ({ unserved }) => unserved);
  return show(cli, items, () => [
    ...table(["RUN", "STATUS", "AGENT", "CREATED", "USD", "TASK"], items.map(runRow), ["USD"]),
    ...[...stuck].flatMap(([why, [first, ...others]]) =>
      why ? `Nobody will take ${first?.run_id}${others.length > 0 ? ` and ${others.length} more` : ""}: ${why}` : [],
    ),
    ...more,
  ]);
}

function sessionRow({ session_id, agent, owner, created_at, runs, task }: ListedSessionView): string[] {
  return [session_id, agent ?? "", owner, toSeconds(created_at), String(runs), cell(task)];
}

export async function listSessions(cli: Cli): Promise<number> {
  const { items, more } = await gather(cli, async (query) => {
    const page = await cli.store.listSessions(query);
    return { ...page, items: page.items.map(listedSessionView) };
  });
  const headings = ["SESSION", "AGENT", "OWNER", "CREATED", "RUNS", "TASK"];
  return show(cli, items, () => [...table(headings, items.map(sessionRow), ["RUNS"]), ...more]);
}

function approvalRow(approval: ListedApprovalView): string[] {
  const { approval_id, status, decided_by = "", agent, run_id, created_at, tool, reason } = approval;
  return [approval_id, status, decided_by, agent, run_id, toSeconds(created_at), cell(tool), cell(reason)];
}

/** Pending ones are shown whole, since they are about to be decided. The history is a table. */
export async function listApprovals(cli: Cli): Promise<number> {
  const { approvals, config } = cli;
  const { all } = config.invocation;
  const pending = { statuses: ["pending"], oldestFirst: true } as const;
  const list = (query: Query) => approvals.list(all ? query : { ...query, ...pending });
  const { items, more } = await gather(cli, list, all ? DEFAULT_LIMIT : MAX_LISTED);
  const views = items.map(listedApprovalView);
  return show(cli, views, () => [
    ...(all
      ? table(["APPROVAL", "STATUS", "BY", "AGENT", "RUN", "ASKED", "TOOL", "REASON"], views.map(approvalRow))
      : items.flatMap((approval, index) => [...(index > 0 ? [""] : []), ...approvalLines(approval)])),
    ...more,
  ]);
}
