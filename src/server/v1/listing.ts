import * as v from "valibot";
import { parseDuration } from "../../config/values/duration.ts";
import { RUN_ID_PATTERN } from "../../runs/run.ts";
import type { RunQuery } from "../../runs/store.ts";
import { HttpError } from "../http-error.ts";
import { type Call, text, wholeNumber } from "./route.ts";

export const DEFAULT_PAGE = 50;

export const anId = (description: string) =>
  v.optional(v.pipe(text(description), v.regex(RUN_ID_PATTERN, "is not an id")));

export const PAGE = {
  limit: v.optional(
    wholeNumber(1, 200, `The most items on a page, ${DEFAULT_PAGE} when absent. Large ones make it shorter.`),
  ),
  after: anId("The `next` of the page before."),
};

export const FILTERS = {
  agent: v.optional(text("Only this agent's.")),
  since: v.optional(text("A duration such as 24h. Only those created that recently.")),
};

/** The time that a query's `since` reaches back to. */
export function timeOf(since: string | undefined, now: number): number | undefined {
  if (since === undefined) return undefined;
  const ms = parseDuration(since);
  if (ms === undefined) throw new HttpError("invalid", "query: since: must be a duration such as 24h or 30d");
  return now - ms;
}

/** One or more, with commas between them or by repeating the parameter. */
export function statusesOf<const Status extends string>(statuses: readonly Status[]) {
  return v.optional(
    v.pipe(
      v.string(),
      v.transform((list) => list.split(",")),
      v.array(v.picklist(statuses, `must be one of ${statuses.join(", ")}`)),
      v.description("Only those with one of these statuses."),
    ),
  );
}

/** What a listing's `PAGE` and `FILTERS` ask for, within what the caller may see. */
export function listingQuery({
  app,
  runs,
  query: { agent, since, after, limit = DEFAULT_PAGE },
}: Call & { query: { agent?: string; since?: string; after?: string; limit?: number } }): RunQuery {
  return { ...runs.of(agent).view, since: timeOf(since, app.clock.now()), after, limit };
}
