import type { CallToolResult, ResourceLink } from "@modelcontextprotocol/server";
import type { FileLink } from "../../model/message.ts";
import type { App } from "../../runs/app.ts";
import { isSettled, isTerminal, type Run } from "../../runs/run.ts";
import { addCount } from "../../util/counts.ts";
import { parseJsonOrThrow } from "../../util/json.ts";
import { excerpt } from "../../util/text.ts";
import type { CallerRequest, CallerRuns, WaitOptions } from "../caller-runs.ts";
import { inputsOf } from "../inputs.ts";
import { runReport } from "./resources.ts";

// Well inside any tool timeout that a caller would set.
const PROGRESS_EVERY_MS = 1000;

export interface ToolCall {
  readonly runs: CallerRuns;
  readonly idempotencyKey?: string;
  readonly traceparent?: string;
  /** Aborts when the caller withdraws the call. */
  readonly cancelled: AbortSignal;
  /** Aborts then too, and whenever else an answer cannot wait. */
  readonly signal: AbortSignal;
  /** Absent when the caller did not ask for progress. */
  progress?(message: string): void;
}

interface Task {
  readonly prompt: string;
  readonly input?: string;
  readonly files?: readonly string[];
  readonly wait: boolean;
}

function resourceLink({ url, name, media_type }: FileLink): ResourceLink {
  return {
    type: "resource_link",
    uri: url,
    name,
    mimeType: media_type,
    annotations: { audience: ["user", "assistant"] },
  };
}

/** What the tools do. */
export class RunCalls {
  /** For each run with an idempotency key, how many calls that started it, or repeated its start, are waiting for it. */
  readonly #starters = new Map<string, number>();

  constructor(private readonly app: App) {}

  async start(
    { prompt, wait, ...data }: Task,
    call: ToolCall,
    session?: CallerRequest["session"],
  ): Promise<CallToolResult> {
    const { runs, idempotencyKey, traceparent } = call;
    const id = idempotencyKey === undefined ? undefined : runs.idFor("mcp", idempotencyKey);
    const inputs = inputsOf(data);

    let run: Run | undefined;
    if (id) addCount(this.#starters, id, 1);
    try {
      run = await runs.start({ id, session, prompt, inputs, traceparent });
      if (id) run = await this.#retryIfCutShort(run, call);
      if (wait) run = await this.#wait(run, call);
    } finally {
      const others = id ? addCount(this.#starters, id, -1) : 0;
      if (run && others === 0 && call.cancelled.aborted) await runs.cancel(run.id);
    }
    return this.#answer(run);
  }

  async continue(id: string, task: Task, call: ToolCall): Promise<CallToolResult> {
    const { sessionId, owner, agent } = await call.runs.get(id);
    return this.start(task, { ...call, runs: call.runs.of(agent) }, { id: sessionId, owner });
  }

  async await(id: string, timeoutSeconds: number | undefined, call: ToolCall): Promise<CallToolResult> {
    const timeoutMs = timeoutSeconds && timeoutSeconds * 1000;
    return this.#answer(await this.#wait(await call.runs.get(id), call, { timeoutMs }));
  }

  async cancel(id: string, call: ToolCall): Promise<CallToolResult> {
    const run = await this.#wait(await call.runs.cancel(id), call, { until: isTerminal });
    return { ...(await this.#answer(run)), isError: false };
  }

  /** A repeat means that the caller still wants the work, which its own lost connection may have cancelled. */
  async #retryIfCutShort(found: Run, call: ToolCall): Promise<Run> {
    const run = found.cancelRequested ? await this.#wait(found, call, { until: isTerminal }) : found;
    return isTerminal(run.status) && !call.signal.aborted ? call.runs.retry(run) : run;
  }

  #wait(run: Run, { runs, signal, progress }: ToolCall, options?: Partial<WaitOptions>): Promise<Run> {
    const { clock } = this.app;
    let stopProgress = (): void => {};
    const report = (): void => {
      progress?.(`waiting for run ${run.id}`);
      stopProgress = clock.after(PROGRESS_EVERY_MS, report);
    };
    if (progress) report();
    return runs.wait(run, { ...options, signal }).finally(() => stopProgress());
  }

  /** Many hosts show a model only the text, so that says all that it needs for its next step. */
  async #answer(run: Run): Promise<CallToolResult> {
    const { id, status, outcome } = run;
    const result = isSettled(status) ? outcome?.result : undefined;
    const lines = status === "completed" ? [result ?? "", `[run ${id} completed]`] : [await this.#explain(run)];
    if (status !== "completed" && result) lines.push(`Its partial result:\n${result}`);
    return {
      content: [...lines.map((text) => ({ type: "text" as const, text })), ...(outcome?.links ?? []).map(resourceLink)],
      structuredContent: parseJsonOrThrow(JSON.stringify(await runReport(this.app, run))),
      isError: isSettled(status) && status !== "completed",
    };
  }

  async #explain({ id, status, outcome, createdAt }: Run): Promise<string> {
    const { approvals, clock } = this.app;
    if (isTerminal(status)) return `The run ${id} did not complete (${status}): ${outcome?.detail}`;
    if (status !== "suspended") {
      // With the time in it, a caller that asks again is not taken to be in a loop.
      const age = ((clock.now() - createdAt) / 1000).toFixed(1);
      return `The run ${id} is ${status}, ${age}s after its start. Call await_run for its answer.`;
    }
    const asked = (await approvals.pending(id)).map(
      (approval) =>
        `- ${excerpt(approval.question ?? approval.tool)} ${excerpt(JSON.stringify(approval.arguments))} (approval ${approval.id})`,
    );
    const why = asked.length > 0 ? " until an operator approves or denies:" : `: ${outcome?.detail}.`;
    return [
      `The run ${id} is suspended${why}`,
      ...asked,
      "It then goes on by itself, and await_run gives its answer. Do not start it again.",
    ].join("\n");
  }
}
