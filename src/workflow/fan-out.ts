import { ExpressionError } from "../expressions/expression.ts";
import { asText } from "../expressions/values.ts";
import { INTERRUPTED } from "../runs/outcome.ts";
import type { StepError } from "../runs/step-entries.ts";
import { isContainer, type Json } from "../util/json.ts";
import { shortened } from "../util/text.ts";
import { errorValue, type Result, type Scope, type StepContext, valued, withName } from "./context.ts";
import type { Block, StepOf } from "./steps.ts";
import { evaluate } from "./template.ts";

const MAX_KEY_LENGTH = 200;

interface Branches {
  readonly kind: "item" | "branch";
  readonly keys: readonly Json[];
  readonly concurrency: number;
  readonly tolerate: number;
  /** Gives the steps of a branch, and the scope that they run in. */
  open(index: number, scope: Scope): readonly [Block, Scope];
}

/** The key is escaped, so that no two paths are alike and each is safe to print. */
export function branchPath(path: string, key: Json): string {
  return `${path}[${asText(key).replace(/[%[\]/\p{C}]/gu, (mark) => `%${mark.codePointAt(0)?.toString(16)};`)}]`;
}

function evaluateList(step: StepOf<"foreach">, scope: Scope): { readonly items: Json[]; readonly keys?: Json[] } {
  const items = evaluate(step.foreach, scope.lookup);
  if (!Array.isArray(items))
    throw new ExpressionError(`foreach needs a list, and got ${shortened(JSON.stringify(items), 60)}`);
  if (items.length > step.max)
    throw new ExpressionError(`the list has ${items.length} items; raise max from ${step.max}`);
  const { key: formula } = step;
  if (!formula) return { items };
  const seen = new Set<string>();
  const keys = items.map((item) => {
    const key = evaluate(formula, withName(scope, step.as, item).lookup);
    const text = asText(key);
    if (key === null || isContainer(key) || text.length > MAX_KEY_LENGTH) {
      throw new ExpressionError(
        `a key is a number or a text of up to ${MAX_KEY_LENGTH} characters, not ${shortened(text, 60)}`,
      );
    }
    if (seen.has(text)) throw new ExpressionError(`two items have the key ${shortened(text)}`);
    seen.add(text);
    return key;
  });
  return { items, keys };
}

export async function runForeach(step: StepOf<"foreach">, context: StepContext): Promise<Result> {
  const { items, keys = [...items.keys()] } = context.begin(() => evaluateList(step, context.scope));
  const stopped = await fanOut(context, {
    ...step,
    kind: "item",
    keys,
    open: (index, scope) => [step.do, withName(scope, step.as, items[index] ?? null)],
  });
  if (stopped) return stopped;
  return valued(
    keys.map((key) => {
      const ending = context.history.endingOf(branchPath(context.path, key));
      return { key, value: ending?.value ?? null, error: errorValue(ending?.error) };
    }),
  );
}

export async function runParallel({ parallel }: StepOf<"parallel">, context: StepContext): Promise<Result> {
  context.begin(() => null);
  const keys = Object.keys(parallel);
  const blocks = Object.values(parallel);
  const open: Branches["open"] = (index, scope) => [blocks[index] ?? [], scope];
  const stopped = await fanOut(context, { kind: "branch", keys, concurrency: keys.length, tolerate: 0, open });
  const valueAt = (key: string): Json => context.history.endingOf(branchPath(context.path, key))?.value ?? null;
  return stopped ?? valued(Object.fromEntries(keys.map((key) => [key, valueAt(key)])));
}

/**
 * Runs the branches that have not ended. Undefined once all have.
 * A branch that waits holds no slot and no memory: when one of its waits is settled, it is replayed from the history.
 */
async function fanOut(context: StepContext, branches: Branches): Promise<Result | undefined> {
  const { host, history, scope } = context;
  const paths = branches.keys.map((key) => branchPath(context.path, key));
  const queue: number[] = [];
  const parked = new Map<number, readonly string[]>();
  const parkedBy = new Map<string, number>();
  const idle = Promise.withResolvers<void>();
  let [taken, running, ended, tolerated] = [0, 0, 0, 0];
  let failure: StepError | undefined;
  const thrown: unknown[] = [];

  /** The first error is the one reported, but a later one that ends the run must not be caught in its place. */
  const outranks = (error: StepError): boolean => !failure || (error.endsRun === true && !failure.endsRun);
  const isHalted = (): boolean => failure !== undefined || thrown.length > 0 || scope.isHalted();

  for (const [index, path] of paths.entries()) {
    const ending = history.endingOf(path);
    if (!ending) queue.push(index);
    else ended++;
    if (ending?.handled) tolerated++;
    else if (ending?.error && outranks(ending.error)) failure = ending.error;
  }

  async function run(index: number): Promise<void> {
    const path = paths[index] ?? "";
    const since = host.clock.now();
    const result = await context.runBlock(...branches.open(index, { ...scope, prefix: `${path}/`, isHalted }));
    if (result.type === "interrupted") return;
    if (result.type === "waiting") return park(index, result.waitIds);
    const progress = [++ended, paths.length] as const;
    if (result.type === "value") return context.end(path, branches.kind, since, { value: result.value, progress });
    const { error } = result;
    const isTolerated = !error.endsRun && tolerated < branches.tolerate;
    if (isTolerated) tolerated++;
    else if (outranks(error)) failure = error;
    else return;
    context.end(path, branches.kind, since, { value: null, error, progress, ...(isTolerated && { handled: true }) });
  }

  function park(index: number, waitIds: readonly string[]): void {
    if (waitIds.some(host.isSettled)) queue.push(index);
    else parked.set(index, waitIds);
    for (const id of waitIds) parkedBy.set(id, index);
  }

  function fillSlots(): void {
    while (running < branches.concurrency && taken < queue.length && !isHalted()) {
      running++;
      void run(queue[taken++] ?? 0)
        .catch((error: unknown) => thrown.push(error))
        .then(() => {
          running--;
          fillSlots();
        });
    }
    if (running === 0) idle.resolve();
  }

  const stopListening = host.onSettled((id) => {
    const index = parkedBy.get(id);
    if (index === undefined || running === 0 || !parked.delete(index)) return;
    queue.push(index);
    fillSlots();
  });
  fillSlots();
  await idle.promise;
  stopListening();

  if (thrown.length > 0) throw thrown[0];
  if (failure) {
    host.withdraw(context.path);
    return { type: "failed", error: failure };
  }
  if (ended + parked.size < paths.length) return INTERRUPTED;
  return parked.size > 0 ? { type: "waiting", waitIds: [...parked.values()].flat() } : undefined;
}
