import { useState } from "preact/hooks";
import { percentDecoded } from "../util/text.ts";
import { withQuery } from "./api.ts";
import { useListener } from "./hooks.ts";

/** The address is all in the fragment, as `#/runs/ID?view=timeline`, so the listener serves one page. */
export interface Place {
  readonly screen: string;
  readonly id?: string;
  readonly query: Readonly<Record<string, string | undefined>>;
}

export function currentPlace(): Place {
  const [where = "", query] = location.hash.split("?");
  const [, screen = "", id] = where.split("/").map(percentDecoded);
  return { screen, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useListener(window, "hashchange", () => setPlace(currentPlace()));
  return place;
}

export function link(screen: string, id?: string, query: Place["query"] = {}): string {
  return withQuery(`#/${screen}${id ? `/${encodeURIComponent(id)}` : ""}`, query);
}

/** The same screen with other filters, on its first page unless they name one. */
export function linkWith(changes: Place["query"]): string {
  const { screen, id, query } = currentPlace();
  return link(screen, id, { ...query, after: undefined, ...changes });
}

export function go(address: string): void {
  location.hash = address;
}
