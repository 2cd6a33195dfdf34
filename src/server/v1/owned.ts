import * as v from "valibot";
import type { OwnedPage, OwnedQuery } from "../../runs/ownership.ts";
import { DEFAULT_PAGE, FILTERS, PAGE } from "./listing.ts";
import { type Call, text, wholeNumber } from "./route.ts";

/** The query of a list of notes or schedules. */
export const OWNED_QUERY = {
  agent: FILTERS.agent,
  owner: v.optional(text("Only this owner's.")),
  limit: PAGE.limit,
  after: v.optional(wholeNumber(0, Number.MAX_SAFE_INTEGER, "The `next` of the page before.")),
};

function narrowed(visible: readonly string[] | undefined, wanted: string | undefined): readonly string[] | undefined {
  return wanted === undefined ? visible : (visible ?? [wanted]).filter((each) => each === wanted);
}

/** What the request asks for, as far as its caller may see it. */
export function visibleTo(
  { caller: { view } }: Call,
  {
    agent,
    owner,
    after,
    limit = DEFAULT_PAGE,
  }: { agent?: string; owner?: string; after?: number; limit?: number } = {},
): OwnedQuery {
  return { agents: narrowed(view.agents, agent), owners: narrowed(view.owners, owner), after, limit };
}

export function nextOf({ next }: OwnedPage<unknown>): string | null {
  return next === undefined ? null : String(next);
}
