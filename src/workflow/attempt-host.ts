import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { Attempt } from "../runs/attempt.ts";
import { INTERRUPTED, type Outcome } from "../runs/outcome.ts";
import { requeueOf } from "../runs/requeue.ts";
import { endingOf } from "../runs/run-control.ts";
import { checkIfQuick, checkInProcess } from "../runs/schema-check.ts";
import type { StepEntry, StepError } from "../runs/step-entries.ts";
import type { Store } from "../runs/store.ts";
import { Fault } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import { unlessAborted } from "../util/waiting.ts";
import type { WorkflowHost } from "./host.ts";
import type { LiveWaits } from "./live-waits.ts";
import { type Caller, StepCalls } from "./step-calls.ts";

/** Steps that call nothing let other work in this often. */
const TURN_MS = 10;
const MAX_UNWRITTEN = 2000;
/** Entries wait this long for the write that the next call makes anyway. */
const SAVE_AFTER_MS = 1;

/** What the process has for a workflow. */
export interface Surroundings {
  /** Absent in a job that keeps no state at all. */
  readonly store?: Store;
  readonly canAsk: boolean;
}

interface HostOptions extends Surroundings {
  readonly waits: LiveWaits;
  /** What the workflow's paths start with, and the span that its steps are under. */
  readonly prefix: string;
  readonly spanId: string;
  /** Undefined when the attempt was stopped before its servers were connected. */
  readonly caller: Caller | undefined;
  /** Lets the steps of `finally` run, and gives their caller. Absent where no cancel can be outlasted. */
  beginFinally?(): Promise<Caller | undefined>;
}

export function outcomeOf({ path, status, reason, message, transient }: StepError): Outcome {
  const detail = path === "" ? message : `${path}: ${message}`;
  return status === "failed" ? { status, reason: reason ?? "step", detail, transient } : { status, detail, transient };
}

/** Gives the runner what it needs from an attempt at a run. */
export function hostOf(attempt: Attempt, agent: LoadedAgent, options: HostOptions): WorkflowHost & Disposable {
  const { run, state, control, journal, runtime } = attempt;
  const { clock, lifecycle, health } = runtime;
  const { store, waits, prefix } = options;
  // The same in every attempt, so that a step which ends in a later one is still the parent of its earlier spans.
  const spanIdOf = (path: string): string => sha256(`${attempt.traceId} ${run.id} ${path}`).slice(0, 16);
  const callsOf = (caller: Caller | undefined) => caller && new StepCalls(caller, spanIdOf);
  let connected = callsOf(options.caller);
  let turnBegan = clock.monotonic();
  let cancelSave: (() => void) | undefined;

  function calls(): StepCalls {
    if (!connected) throw new Error("a step began in an attempt that was stopping");
    return connected;
  }

  function holderOf(key: string, path: string) {
    if (!store) throw new Fault("invalid", "once needs --store");
    return [store, { agent: agent.name, key, path, lease: run }] as const;
  }

  function parentSpanOf(path: string): string {
    const parent = path.slice(0, Math.max(0, path.lastIndexOf(path.endsWith("]") ? "[" : "/")));
    return parent.length <= prefix.length || parent === `${prefix}finally` ? options.spanId : spanIdOf(parent);
  }

  function record({ path, ...entry }: StepEntry): void {
    connected?.recordResult(path);
    const { type, ...fields } = entry;
    const span = type === "step_ended" && { span_id: spanIdOf(path), parent_span_id: parentSpanOf(path) };
    attempt.record(path, type, { ...fields, ...span });
    cancelSave ??= clock.after(SAVE_AFTER_MS, () => {
      cancelSave = undefined;
      attempt.save();
    });
  }

  async function letOthersIn(): Promise<void> {
    if (journal.unwritten.entries.length > MAX_UNWRITTEN) await journal.flush();
    await lifecycle.until(() => !lifecycle.paused, control.stopping);
    await clock.sleep(0);
    turnBegan = clock.monotonic();
  }

  return {
    clock,
    approvalTimeoutMs: agent.config.limits.approvalTimeoutMs,
    canAsk: options.canAsk,
    record,
    // No write may follow the one that releases the run.
    [Symbol.dispose]: () => cancelSave?.(),
    sleep: (ms, signal) => clock.sleep(ms, AbortSignal.any([signal, control.stopping])),
    isStopping: () => control.stopping.aborted || !connected,
    pace: () => (lifecycle.paused || clock.monotonic() - turnBegan > TURN_MS ? letOthersIn() : undefined),

    async check(text, schema, stepSignal) {
      const quick = checkIfQuick(text, schema);
      if (quick) return quick;
      const signal = AbortSignal.any([stepSignal, control.signal]);
      return unlessAborted(checkInProcess(runtime.processes, text, schema, signal), signal);
    },

    ending() {
      if (!options.beginFinally) return undefined;
      const reason = endingOf(control.signal.reason);
      // Only a process that stays up can wait for the next day's budget.
      if (!control.signal.aborted && control.postponed && !health)
        return { status: "exhausted_tokens", message: control.postponed.detail };
      if (!reason) return undefined;
      return {
        status: reason.status,
        reason: reason.reason,
        message: reason.detail ?? "",
        transient: reason.transient,
      };
    },
    willRetry(error) {
      if (!health || !options.beginFinally) return false;
      const retriesCrashes = run.terms?.retriesCrashes === true;
      const circumstances = { now: clock.now(), outageTimeoutMs: health.outageTimeoutMs, retriesCrashes, jitter: 0 };
      return requeueOf(outcomeOf(error), state, circumstances) !== undefined;
    },
    async beginFinally() {
      if (options.beginFinally) connected = callsOf(await options.beginFinally());
    },

    isRepeatable: (tool) => calls().isRepeatable(tool),
    wasSent: (call) => calls().wasSent(call),
    recordUnsent: ({ path, call, tool }) => attempt.record(path, "call_unsent", { call, tool }),
    recordSuccess: (call, text) => calls().recordSuccess(call, text),
    callTool: (request) => calls().callTool(request),
    runAgent: (request) =>
      calls()
        .runAgent(request)
        .catch((error: unknown) => {
          control.fail(error);
          return INTERRUPTED;
        }),

    wait: (request) => waits.wait(request),
    withdraw: (path) => waits.withdraw(path),
    isSettled: (id) => waits.isSettled(id),
    onSettled: (listener) => waits.onSettled(listener),

    claimOnce(key, path) {
      const [store, holder] = holderOf(key, path);
      return store.claimOnce(holder);
    },
    settleOnce(key, path, result) {
      const [store, holder] = holderOf(key, path);
      return store.settleOnce(holder, result);
    },
  };
}
