import type { LoadedAgent } from "../agents/loaded-agent.ts";
import { EXIT } from "../runs/exit-code.ts";
import { canRetry, isSettled, isTerminal, type Run, whyUnserved } from "../runs/run.ts";
import { resultText, runView } from "../runs/views.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { parseJson } from "../util/json.ts";
import { unlessAborted, withTimeLimit } from "../util/waiting.ts";
import { awaitWithApprovals } from "./await-run.ts";
import type { Cli } from "./context.ts";
import { deliver, writeStoredFiles } from "./result.ts";

/** A worker that was killed is still listed for a while, so one counts only once it takes the run or renews. */
async function hasLiveWorker({ store, runs, clock, lifecycle, config }: Cli, { id, queue }: Run): Promise<boolean> {
  const renewal = async (): Promise<number | undefined> => (await store.servedQueues()).get(queue);
  const before = await renewal();
  if (before === undefined) return false;
  const limit = { ms: config.runtime.lease_ms * 0.4, signal: lifecycle.draining };
  const taken = await withTimeLimit(clock, limit, (signal) =>
    runs.settled(id, signal, (status) => status !== "queued"),
  );
  return taken !== undefined || ((await renewal()) ?? 0) > before;
}

/** The run's own agent, connected, or what stands in the way of that. */
async function agentOf(cli: Cli, portable: NonNullable<Run["config"]>): Promise<LoadedAgent | readonly string[]> {
  const loaded = await cli.loadStored(portable);
  if ("problems" in loaded) return loaded.problems;
  const agent = await cli.agents.load(loaded.config.agents[0], loaded.config);
  // A failed start would end the run, which can as well wait for a place where its servers do start.
  return unlessAborted(agent.prepare(), cli.lifecycle.draining).then(
    (tools) => (tools ? agent : ["it was stopped while its servers were starting"]),
    (error: unknown) => [messageOf(error)],
  );
}

/**
 * Goes on with a queued run under its stored settings, unless a worker will. Gives the run as it then rests, if it
 * went on here. This only picks who should try: the claim in the store is what keeps two from running it.
 */
export async function resume(cli: Cli, run: Run): Promise<Run | undefined> {
  const { bus, store, worker } = cli;
  const say = (level: "info" | "warn", ...lines: string[]): undefined =>
    void bus.emit(level, "run.waiting", { run_id: run.id, detail: lines.join("\n") });
  const workers = `a daemon or worker of the agent "${run.agent}"`;
  if (run.config == null && !(await store.servedQueues()).has(run.queue)) {
    return say("warn", `the run ${run.id} is queued, but ${whyUnserved(run.queue)}`);
  }
  if (run.config == null || (await hasLiveWorker(cli, run)))
    return say("info", `the run ${run.id} is left to ${workers}`);
  const agent = await agentOf(cli, run.config);
  if (!("name" in agent)) {
    const problems = agent.map((problem) => `- ${problem}`);
    const remedy = `Fix that and give this command again, or start ${workers}.`;
    return say("warn", `the run ${run.id} is queued, but cannot go on here:`, ...problems, remedy);
  }
  await worker.start();
  cli.outbox.wake();
  if (!(await worker.runIfUnheld(run.id, agent))) return say("info", `another process has the run ${run.id}`);
  await worker.adopt(run.id, agent);
  return awaitWithApprovals(cli, agent, run.id);
}

/** Exits with the run's code if it went on here, and else with 0. */
export async function deliverResumed(cli: Cli, last: Run | undefined, json: string): Promise<number> {
  const text = cli.config.json ? json : last && isTerminal(last.status) ? resultText(last, false) : "";
  if (!last) return cli.print(text).then(() => EXIT.ok);
  const code = await deliver(cli, last, text);
  writeStoredFiles(last);
  return code;
}

export async function signalRun(cli: Cli): Promise<number> {
  const { operand: id = "", more: [name = "", text = "null"] = [] } = cli.config.invocation;
  const body = parseJson(text);
  if (body === undefined) throw new Fault("invalid", `a signal's body must be JSON, such as '{"passed": true}'`);
  const run = await cli.runs.signal(id, { name, body });
  if (!cli.config.json) await cli.print("sent\n");
  const last = run.status === "queued" ? await resume(cli, run) : undefined;
  return deliverResumed(cli, last, `${JSON.stringify(runView(last ?? run))}\n`);
}

export async function retryRun(cli: Cli): Promise<number> {
  const found = await cli.runs.get(cli.config.invocation.operand ?? "");
  const { id, status } = found;
  if (isTerminal(status) && !canRetry(found)) throw new Fault("conflict", `the run ${id} is ${status}, which is final`);
  const run = await cli.runs.retry(id);
  if (run.status === "suspended") throw new Fault("conflict", `the run ${id} is suspended, and has not ended`);
  const last = isSettled(run.status) ? undefined : await resume(cli, run);
  if (!last && !cli.config.json) await cli.print(`${run.status}\n`);
  return deliverResumed(cli, last, `${JSON.stringify(runView(last ?? run))}\n`);
}
