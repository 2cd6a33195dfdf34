import * as v from "valibot";
import { GROUPINGS, type Grouping } from "../../runs/spending.ts";
import { usageReport } from "../../runs/usage-report.ts";
import { timeOf } from "./listing.ts";
import { route, text } from "./route.ts";

const ONE = `(${GROUPINGS.join("|")})`;

const by = v.pipe(
  v.string(),
  v.regex(new RegExp(`^${ONE}(,${ONE})*$`), `must be one or more of ${GROUPINGS.join(", ")}`),
  v.description("What to sum by, with commas between. The default is agent."),
);

const since = text("A duration such as 30d. A day with a call since then counts whole.");

export const USAGE_ROUTE = route(
  {
    name: "getUsage",
    method: "GET",
    path: "/v1/usage",
    summary: "Sum the tokens and cost of the runs that the caller may see",
    query: { by: v.optional(by), since: v.optional(since) },
    answers: { 200: { description: "The sums, and for an operator each agent's budgets.", shape: "Usage" } },
  },
  async ({ app, caller: { view, isOperator }, query }) => {
    const now = app.clock.now();
    const agents = app.agents.all.filter(({ name }) => isOperator && view.agents.includes(name));
    const asked = { ...view, by: (query.by ?? "agent").split(",") as Grouping[], since: timeOf(query.since, now) ?? 0 };
    const configs = agents.map(({ config }) => config);
    return Response.json(await usageReport(app.store.ledger, asked, configs, now));
  },
);
