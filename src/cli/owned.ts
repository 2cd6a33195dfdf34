import { EXIT } from "../runs/exit-code.ts";
import type { OwnedPage, OwnedQuery } from "../runs/ownership.ts";
import type { JsonObject } from "../util/json.ts";
import { printable } from "../util/terminal.ts";
import type { Cli } from "./context.ts";
import { filterOf } from "./filter.ts";

const PAGE_SIZE = 500;

/** Prints notes or schedules a page at a time, so that a long list takes no memory. */
export async function printAll<Item>(
  cli: Cli,
  source: { list(query: OwnedQuery): Promise<OwnedPage<Item>> },
  viewOf: (item: Item) => JsonObject,
  linesOf: (item: Item) => string[],
): Promise<number> {
  const { json } = cli.config;
  const textOf = (item: Item): string =>
    json ? JSON.stringify(viewOf(item)) : `${printable(linesOf(item).join("\n"))}\n`;
  const separator = json ? "," : "\n";
  let before = json ? "[" : "";
  let after: number | undefined;
  do {
    const { items, next } = await source.list({ ...filterOf(cli), after, limit: PAGE_SIZE });
    if (items.length > 0 || after === undefined) await cli.print(before + items.map(textOf).join(separator));
    [before, after] = [separator, next];
  } while (after !== undefined);
  if (json) await cli.print("]\n");
  return EXIT.ok;
}
