interface BatchLimit {
  readonly items: number;
  /** A batch ends with the item that takes it past this. */
  readonly bytes: number;
}

/** About how many bytes a value takes as JSON. */
function sizeOf(value: unknown): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 8;
  let size = 8;
  for (const item of Array.isArray(value) ? value : Object.values(value)) size += sizeOf(item);
  return size;
}

/**
 * Group commit: the items that come while `work` is busy go to it together next. It gives one result for each.
 * When it fails, so do the items that were waiting for it, which would otherwise each sit through the same timeout.
 */
export function batched<Item, Result>(
  limit: BatchLimit,
  work: (items: Item[], bytes: number) => Promise<readonly Result[]>,
): (item: Item) => Promise<Result> {
  const waiting: (PromiseWithResolvers<Result> & { readonly item: Item })[] = [];
  let isBusy = false;

  async function drain(): Promise<void> {
    while (waiting.length > 0) {
      let bytes = 0;
      const end = waiting.findIndex(({ item }, at) => {
        bytes += sizeOf(item);
        return at + 1 >= limit.items || bytes >= limit.bytes;
      });
      const batch = waiting.splice(0, end < 0 ? waiting.length : end + 1);
      try {
        const results = await work(
          batch.map(({ item }) => item),
          bytes,
        );
        const tell = (): void => {
          for (const [at, { resolve }] of batch.entries()) resolve(results[at] as Result);
        };
        // The next batch goes out first, so that the database works while these callers do.
        if (waiting.length > 0) setImmediate(tell);
        else tell();
      } catch (error) {
        for (const { reject } of [...batch, ...waiting.splice(0)]) reject(error);
      }
    }
    isBusy = false;
  }

  return (item) => {
    const entry = { item, ...Promise.withResolvers<Result>() };
    waiting.push(entry);
    if (!isBusy) setImmediate(drain);
    isBusy = true;
    return entry.promise;
  };
}
