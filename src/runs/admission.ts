import type { Lifecycle } from "../process/lifecycle.ts";
import { batched } from "../util/batched.ts";
import { addCount } from "../util/counts.ts";
import { Fault } from "../util/fault.ts";
import type { Store } from "./store.ts";
import type { Worker } from "./worker.ts";

const MAX_QUEUED_IN_SESSION = 32;

/** Decides whether there is room for a run from outside. */
export class Admission {
  /** By queue, the requests that are being admitted now. */
  readonly #entering = new Map<string, number>();
  /** Requests that come together share one count. */
  readonly #countQueued = batched({ items: Infinity, bytes: Infinity }, async (queues: string[]) => {
    const counts = new Map<string, number>();
    for (const queue of new Set(queues)) counts.set(queue, await this.store.countQueued(queue, this.maxQueued));
    return queues.map((queue) => counts.get(queue) ?? 0);
  });

  constructor(
    private readonly store: Store,
    private readonly lifecycle: Lifecycle,
    /** For each queue. */
    private readonly maxQueued: number,
    /** Saves counting the queue for a run that it will start at once. */
    private readonly worker?: Pick<Worker, "roomIn">,
  ) {}

  /** Holds a place while `enter` queues a run. Rejects with `draining` or `full`, unless `repeatedId` is stored. */
  async admit<T>(
    { queue, sessionId, repeatedId }: { queue: string; sessionId?: string; repeatedId?: string },
    enter: () => Promise<T>,
  ): Promise<T> {
    const ahead = addCount(this.#entering, queue, 1) - 1;
    try {
      const fault = await this.#lackOfRoom(queue, sessionId, ahead);
      if (fault && !(repeatedId && (await this.store.getRun(repeatedId)))) throw fault;
      return await enter();
    } finally {
      addCount(this.#entering, queue, -1);
    }
  }

  async #lackOfRoom(queue: string, sessionId: string | undefined, ahead: number): Promise<Fault | undefined> {
    const { store, lifecycle, maxQueued } = this;
    const mayWait = sessionId !== undefined || (this.worker?.roomIn(queue) ?? 0) <= 0;
    if (ahead + (mayWait ? await this.#countQueued(queue) : 0) >= maxQueued && lifecycle.accepting) {
      return new Fault("full", `${maxQueued} runs are already waiting; try again later`);
    }
    // Runs behind an approval are not in the count above, or they could keep everyone out for a day.
    const inSession =
      sessionId && (await store.listRunHeads({ sessionId, statuses: ["queued"], limit: MAX_QUEUED_IN_SESSION }));
    if (!lifecycle.accepting) return new Fault("draining", "agentd is shutting down and takes no new runs");
    if (!inSession || inSession.length < MAX_QUEUED_IN_SESSION) return undefined;
    return new Fault("full", `${MAX_QUEUED_IN_SESSION} messages are already waiting in this conversation`);
  }
}
