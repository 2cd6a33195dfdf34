import { LOCAL_OWNER, type Run } from "./run.ts";

/** Whose a note or a schedule is. */
export interface Ownership {
  readonly agent: string;
  readonly owner: string;
}

/** What is absent does not narrow it. */
export interface OwnedQuery {
  readonly agents?: readonly string[];
  readonly owners?: readonly string[];
  readonly id?: string;
  /** The `next` of the page before. */
  readonly after?: number;
  readonly limit: number;
}

/** Newest first. */
export interface OwnedPage<Item> {
  readonly items: Item[];
  readonly next?: number;
}

/** The runs of a subscribed resource have an owner of their own, but the operator set them up, as any trigger's. */
export function ownershipOf({ agent, owner }: Pick<Run, "agent" | "owner">): Ownership {
  return { agent, owner: owner.startsWith("resource:") ? LOCAL_OWNER : owner };
}

export function ownedBy({ agent, owner }: Ownership): Pick<OwnedQuery, "agents" | "owners"> {
  return { agents: [agent], owners: [owner] };
}
