import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { Run } from "../runs/run.ts";
import { Fault } from "../util/fault.ts";
import { onAbort } from "../util/waiting.ts";
import type { Cli } from "./context.ts";

/** Waits for a run to settle. While it is elsewhere, `--wait-timeout` or a signal ends the wait. */
export async function awaitRun({ runs, clock, lifecycle, config }: Cli, id: string): Promise<Run> {
  const waiting = new AbortController();
  let cancelTimer = (): void => {};
  const giveUpIfElsewhere = (): void => {
    cancelTimer();
    // A run that is here now can still be taken over.
    if (runs.isHere(id)) cancelTimer = clock.after(config.waitTimeoutMs, giveUpIfElsewhere);
    else waiting.abort();
  };
  cancelTimer = clock.after(config.waitTimeoutMs, giveUpIfElsewhere);
  const stops = [() => cancelTimer(), onAbort(lifecycle.draining, giveUpIfElsewhere)];
  try {
    const run = await runs.settled(id, waiting.signal);
    if (run || lifecycle.draining.aborted) return run ?? (await runs.get(id));
    const where = (await runs.get(id)).status === "queued" ? "queued" : "with another process";
    throw new Fault(
      "wait_timeout",
      `the run ${id} is still ${where} after --wait-timeout ${config.waitTimeoutMs / 1000}s`,
    );
  } finally {
    for (const stop of stops) stop();
  }
}

/**
 * Waits for a run to end, and asks the person about its approvals. It stays suspended if they cannot or will not say.
 * Ctrl-C at a question calls `onInterrupt`, or else acts as the signal would.
 */
export async function awaitWithApprovals(
  cli: Cli,
  agent: LoadedAgent,
  id: string,
  onInterrupt?: () => Promise<unknown>,
): Promise<Run> {
  const { runs, worker, store, prompter, lifecycle } = cli;
  for (;;) {
    const stopAsking = agent.config.asksQuestions
      ? (await import("./ask.ts")).askWhileRunning(cli, id, !onInterrupt)
      : undefined;
    const run = await awaitRun(cli, id).finally(stopAsking);
    if (run.status !== "suspended") return run;
    const { askInPlace, sayHowToApprove } = await import("./ask.ts");
    const asked = prompter.terminal ? await askInPlace(cli, id, await prompter.terminal()) : "ended";
    // It may also be waiting for a signal or a timer.
    if (asked === "settled" && (await runs.get(id)).status !== "suspended") await worker.adopt(id, agent);
    else if (asked === "interrupted" && onInterrupt) await onInterrupt();
    else {
      if (asked === "interrupted") lifecycle.signalled("SIGINT");
      // With no store, nobody could ever approve it.
      if (!store.durable) return runs.cancel(id);
      await sayHowToApprove(cli, run);
      return run;
    }
  }
}
