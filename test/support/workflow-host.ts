import { checkIfQuick } from "../../src/runs/schema-check.ts";
import { readWorkflow } from "../../src/workflow/format.ts";
import { History } from "../../src/workflow/history.ts";
import { isWithin } from "../../src/workflow/host.ts";
import { Runner } from "../../src/workflow/runner.ts";

const never = () => new Promise(() => {});

/**
 * All that outlives a process, for the workflow runner alone: a journal, waits, `once` keys and the calls that tools got.
 * Time is virtual. `tools` maps a name to a function of the arguments and the call's number, and `answer` settles a wait.
 */
export class World {
  now = 0;
  journal = [];
  calls = [];
  waits = new Map();
  once = new Map();
  /** The process dies once the journal has this many entries. */
  killAt = Number.POSITIVE_INFINITY;
  /** What the run must end as, and whether the process is draining. */
  ending;
  draining = false;
  mostAtOnce = 0;

  constructor(
    document,
    { tools = {}, answer = () => ({ type: "answered", by: "ann", answer: null }), input = null } = {},
  ) {
    const problems = [];
    Object.assign(this, { workflow: readWorkflow(document, problems), tools, answer, input });
    if (problems.length > 0) throw new Error(JSON.stringify(problems));
  }

  get pending() {
    return [...this.waits.values()].filter((wait) => !wait.answer);
  }

  /** Runs attempts, and settles one wait between them, until the run ends. */
  async finish() {
    for (;;) {
      const result = await this.attempt();
      if (result.type === "value" || result.type === "failed") return result;
      if (result.type === "waiting") this.settleNext(result.waitIds);
    }
  }

  settleNext(waitIds) {
    const waits = waitIds.map((id) => this.waits.get(id));
    const asked = waits.find((wait) => !wait.kind.startsWith("time") && this.answer(wait, this));
    const wait = asked ?? waits.reduce((a, b) => (b.expiresAt < a.expiresAt ? b : a));
    wait.answer = asked ? this.answer(wait, this) : { type: "expired" };
    if (!asked) this.now = Math.max(this.now, wait.expiresAt);
  }

  /** One process's life. */
  async attempt() {
    const history = new History();
    const sent = new Set();
    const answered = new Set();
    const apply = (entry) => {
      if (entry.type === "sent") sent.add(entry.key);
      else if (entry.type === "unsent") sent.delete(entry.key);
      else if (entry.type === "agent") answered.add(entry.key);
    };
    for (const entry of JSON.parse(JSON.stringify(this.journal))) {
      if (entry.type === "ended") history.reopen();
      else if (entry.type.startsWith("step_")) history.apply(entry);
      else apply(entry);
    }

    let result = null;
    let timers = [];
    let inFlight = 0;
    let isInFinally = false;
    const listeners = new Set();
    const isDead = () => result !== null;
    const record = (entry) => {
      if (isDead()) return;
      apply(entry);
      if (this.journal.push(entry) === this.killAt) result = { type: "killed" };
    };
    const after = (ms, action) => {
      const timer = { at: this.now + ms, action };
      timers.push(timer);
      return () => {
        timers = timers.filter((other) => other !== timer);
      };
    };
    const sleep = (ms, signal) =>
      new Promise((resolve) => {
        after(ms, resolve);
        signal?.addEventListener("abort", resolve);
      });
    const keyOf = ({ path, call }) => `${path} ${call}`;
    const alive =
      (method) =>
      (...args) =>
        isDead() ? never() : method(...args);
    const isStopping = () => this.draining || (this.ending !== undefined && !isInFinally);

    const host = {
      clock: { now: () => this.now, after },
      sleep,
      approvalTimeoutMs: 86_400_000,
      canAsk: true,
      isStopping,
      ending: () => (isInFinally ? undefined : this.ending),
      willRetry: () => false,
      beginFinally: () => {
        isInFinally = true;
      },
      pace: alive(() => undefined),
      record,
      check: async (text, schema) => checkIfQuick(text, schema),
      isRepeatable: (tool) => /^(fx\.)?read/.test(tool),
      wasSent: (call) => sent.has(keyOf(call)),
      recordUnsent: (call) => record({ type: "unsent", key: keyOf(call) }),
      recordSuccess() {},
      callTool: alive(async (request) => {
        const { tool, args, call, signal, timeoutMs = Number.POSITIVE_INFINITY } = request;
        const key = keyOf(request);
        const { ms = 1, ...answer } = this.tools[tool](args, Number(call));
        if (answer.type === "denied" || answer.type === "unsent") return answer;
        record({ type: "sent", key });
        if (isDead()) return never();
        this.calls.push({ key, tool, args, answer });
        this.mostAtOnce = Math.max(this.mostAtOnce, ++inFlight);
        await sleep(Math.min(ms, timeoutMs), signal);
        inFlight--;
        if (signal.aborted) return { type: "interrupted" };
        return ms > timeoutMs ? { type: "timeout", message: "it timed out" } : answer;
      }),
      runAgent: alive(async (request) => {
        const { tries } = history.at(request.path);
        const { ms = 1, endsRun, ...outcome } = this.tools.agent(request, tries);
        if (answered.has(`${request.path} ${tries}`)) return { type: "done", outcome, endsRun };
        await sleep(ms, request.signal);
        if (isDead()) return never();
        if (request.signal.aborted) return { type: "interrupted" };
        this.calls.push({ key: request.path, tool: "agent", args: [request.instruction, request.input, tries] });
        record({ type: "agent", key: `${request.path} ${tries}` });
        return { type: "done", outcome, endsRun };
      }),
      wait: (request) => {
        const id = `${request.path} ${request.name}`;
        const wait = this.waits.get(id) ?? { ...request };
        if (!isDead()) this.waits.set(id, wait);
        if (wait.answer) return wait.answer;
        after(wait.expiresAt - this.now, () => {
          wait.answer ??= { type: "expired" };
          for (const listener of listeners) listener(id);
        });
        return { type: "waiting", waitIds: [id] };
      },
      withdraw: alive((path) => {
        for (const wait of this.pending) if (isWithin(wait.path, path)) wait.answer = { type: "expired" };
      }),
      isSettled: (id) => this.waits.get(id)?.answer !== undefined,
      onSettled: (listener) => listeners.add(listener) && (() => listeners.delete(listener)),
      claimOnce: alive(async (key, path) => {
        const row = this.once.get(key) ?? {};
        if (row.value) return { type: "done", result: row.value };
        if (row.path && row.path !== path) return { type: "busy", runId: "r" };
        this.once.set(key, { ...row, path });
        return { type: "claimed", inDoubt: row.inDoubt === true };
      }),
      settleOnce: alive(async (key, _path, value) => {
        this.once.set(key, typeof value === "string" ? { inDoubt: value === "in_doubt" } : { value });
      }),
    };

    const invocation = { prefix: "", input: this.input, run: { id: "r" }, signal: new AbortController().signal };
    new Runner(host, history).run(this.workflow, invocation).then(
      (reached) => {
        result ??= reached;
      },
      (error) => {
        result = { type: "threw", error };
      },
    );
    for (;;) {
      await new Promise(setImmediate);
      if (result?.type === "threw") throw result.error;
      if (result) return result;
      if (timers.length === 0) throw new Error("the runner is stuck");
      this.now = Math.max(this.now, Math.min(...timers.map(({ at }) => at)));
      const due = timers.filter(({ at }) => at <= this.now);
      timers = timers.filter(({ at }) => at > this.now);
      for (const { action } of due) action();
    }
  }
}
