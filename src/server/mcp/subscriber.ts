import { coalesced, unlessAborted } from "../../util/waiting.ts";
import type { Resource } from "./resources.ts";

export const MAX_SUBSCRIPTIONS = 100;

interface Watch {
  /** Resolves when the resource has been looked at since this call. */
  check(): Promise<unknown>;
  stop(): void;
}

/** Hints that come while the resource is being looked at become one more look. */
function watch(resource: Resource, onChange: () => void): Watch {
  // A store that fails now is reported by whoever works on runs, and hints again when it is back.
  let known: string | undefined;
  const look = async (): Promise<void> => {
    known = await resource.version().catch(() => known);
  };
  const check = coalesced(look(), async () => {
    const before = known;
    await look();
    if (known !== before) onChange();
  });
  return { check, stop: resource.watch(() => void check()) };
}

/** What one client has subscribed to. At most one update waits for each, however slowly it reads. */
export class Subscriber {
  readonly #watches = new Map<string, Watch>();
  readonly #pending = new Set<string>();
  #woken = Promise.withResolvers<void>();
  #isEnded = false;

  /** False when there is no room. Once it resolves, no change is missed. */
  async add(uri: string, resource: Resource): Promise<boolean> {
    if (this.#isEnded || (!this.#watches.has(uri) && this.#watches.size >= MAX_SUBSCRIPTIONS)) return false;
    const added = this.#watches.get(uri) ?? watch(resource, () => this.#markUpdated(uri));
    this.#watches.set(uri, added);
    await added.check();
    return true;
  }

  remove(uri: string): void {
    this.#watches.get(uri)?.stop();
    this.#watches.delete(uri);
    this.#pending.delete(uri);
  }

  /** The URI of the next update. Undefined when there will be no more, or `signal` aborts. */
  async next(signal: AbortSignal): Promise<string | undefined> {
    while (!signal.aborted) {
      const [uri] = this.#pending;
      if (uri !== undefined || this.#isEnded) {
        this.#pending.delete(uri ?? "");
        return uri;
      }
      await unlessAborted(this.#woken.promise, signal);
    }
    return undefined;
  }

  /** Ends once the client has been told of all that has changed by now. */
  async finish(): Promise<void> {
    await Promise.all([...this.#watches.values()].map(({ check }) => check()));
    this.end();
  }

  end(): void {
    this.#isEnded = true;
    for (const { stop } of this.#watches.values()) stop();
    this.#watches.clear();
    this.#wake();
  }

  #markUpdated(uri: string): void {
    if (this.#watches.has(uri)) this.#pending.add(uri);
    this.#wake();
  }

  #wake(): void {
    this.#woken.resolve();
    this.#woken = Promise.withResolvers();
  }
}
