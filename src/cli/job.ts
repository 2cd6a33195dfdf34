import type { Executor } from "../runs/executor.ts";
import { newRun, type Submission } from "../runs/new-run.ts";
import { messagesFor } from "../runs/notification.ts";
import { firstClaimOf, isSettled, type Run } from "../runs/run.ts";
import type { Event } from "../telemetry/event.ts";
import { awaitWithApprovals } from "./await-run.ts";
import type { Cli, StorelessCli } from "./context.ts";
import { deliver, resultFilesOf } from "./result.ts";

function submissionOf({ config, agents, entropy }: StorelessCli): Submission & { readonly id: string } {
  const { operand: prompt, sessionId } = config.invocation;
  const { runId: id = entropy.ulid(), telemetry } = config;
  const { inputs } = agents.first.config;
  return {
    source: "cli",
    id,
    prompt,
    sessionId,
    inputs,
    traceparent: telemetry.traceparent,
    files: resultFilesOf(config),
  };
}

/** A job with no store, which has nothing to wait for and nobody to notify: one attempt, and no queue. */
export async function runUnstoredJob(cli: StorelessCli, executor: Executor): Promise<number> {
  const agent = cli.agents.first;
  return deliver(cli, await executor.start(firstClaimOf(newRun(cli, agent, submissionOf(cli), false)), agent).left);
}

/** Makes due again what an earlier try at this job did not deliver. A post that was delivered is not repeated. */
async function notifyAgain({ agents, runs, approvals, outbox, mask }: Cli, run: Run): Promise<void> {
  const { subscribers } = agents.first;
  if (subscribers.length === 0) return;
  const pending = new Set((await approvals.pending(run.id)).map(({ id }) => id));
  let causes: Event[] = [];
  for await (const event of runs.events(run)) {
    if (event.event === "approval.requested" && pending.has(event.approval_id)) causes.push(event);
    else if (event.event === "run.completed" && run.status !== "suspended") causes = [event];
  }
  await outbox.add(causes.flatMap((event) => messagesFor(event, run, subscribers, mask)));
}

/** One run, of the instruction or of `run PROMPT`. Given again with the same id, it goes on with that run. */
export async function runJob(cli: Cli): Promise<number> {
  const { runs, worker, bus, agents } = cli;
  const agent = agents.first;
  const submission = submissionOf(cli);
  const { id, sessionId } = submission;
  if (sessionId !== undefined) await (await import("./session.ts")).checkSession(cli, sessionId, id);
  await worker.start();
  const submitted = await runs.submit(agent, submission);
  const run = submitted.created ? submitted.run : await runs.resubmit(agent, submission, submitted.run);
  if (isSettled(run.status)) await notifyAgain(cli, run);
  else if (!agent.hasModel) {
    const detail = `no model is set here, so the run ${id} waits for a worker of the agent "${agent.name}"`;
    bus.emit("info", "run.waiting", { run_id: id, detail });
  }
  return deliver(cli, await awaitWithApprovals(cli, agent, id));
}
