import type { Clock } from "./clock.ts";

/** Calls `action` when `signal` aborts, or at once if it has. Returns the function that stops listening. */
export function onAbort(signal: AbortSignal, action: () => void): () => void {
  if (signal.aborted) action();
  else signal.addEventListener("abort", action, { once: true });
  return () => signal.removeEventListener("abort", action);
}

/** What `work` gives, or undefined as soon as `signal` aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  const { promise, resolve, reject } = Promise.withResolvers<T | undefined>();
  const stopListening = onAbort(signal, () => resolve(undefined));
  work.then(resolve, reject);
  return promise.finally(stopListening);
}

/** As `unlessAborted`, but rejects with the signal's reason. */
export async function rejectOnAbort<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  const done = await unlessAborted(
    work.then((value) => ({ value })),
    signal,
  );
  if (!done) throw signal.reason;
  return done.value;
}

type Timers = Pick<Clock, "after">;

/** What `work` gives, or undefined once it has taken `ms`. The work itself goes on. */
export function within<T>(clock: Timers, ms: number, work: Promise<T>): Promise<T | undefined> {
  const late = Promise.withResolvers<undefined>();
  const cancel = clock.after(ms, () => late.resolve(undefined));
  return Promise.race([work, late.promise]).finally(cancel);
}

interface TimeLimit {
  readonly ms: number;
  /** Ends the time early. */
  readonly signal?: AbortSignal;
  /** Makes the abort's reason, when the time has run out. */
  reason?(): Error;
}

/** Gives `work` a signal that aborts at the limit. It is for `work` to stop. */
export async function withTimeLimit<T>(
  clock: Timers,
  { ms, signal, reason }: TimeLimit,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  const cancelTimer = clock.after(ms, () => limit.abort(reason?.()));
  const stopListening = signal && onAbort(signal, () => limit.abort());
  try {
    return await work(limit.signal);
  } finally {
    cancelTimer();
    stopListening?.();
  }
}

/** A call that is made while `work` is under way shares its result. */
export function singleFlight<Args extends unknown[], T>(
  work: (...args: Args) => Promise<T>,
): (...args: Args) => Promise<T> {
  let inFlight: Promise<T> | undefined;
  return (...args) => {
    inFlight ??= work(...args).finally(() => {
      inFlight = undefined;
    });
    return inFlight;
  };
}

/**
 * Each call is followed by a run of `work` that begins after it, and all that are made while one waits share that run.
 * Runs never overlap, and none begins before `first` resolves. Neither may reject.
 */
export function coalesced(first: Promise<unknown>, work: () => Promise<void>): () => Promise<unknown> {
  let last = first;
  let isQueued = false;
  return () => {
    if (isQueued) return last;
    isQueued = true;
    last = last.then(() => {
      isQueued = false;
      return work();
    });
    return last;
  };
}

/** Lets at most `limit` pieces of work run at once, in the order that they came. */
export function limiter(limit: number): <T>(work: () => Promise<T>) => Promise<T> {
  const waiting: (() => void)[] = [];
  let running = 0;
  return async (work) => {
    if (running < limit) running++;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else running--;
    }
  };
}
