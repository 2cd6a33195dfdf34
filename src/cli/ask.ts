import { type ApprovalDecision, typedAnswer } from "../runs/approval-service.ts";
import { type Approval, ROOT_AGENT, type Run } from "../runs/run.ts";
import { exactArguments } from "../runs/views.ts";
import { isFault, messageOf, unlessFault } from "../util/fault.ts";
import { printable } from "../util/terminal.ts";
import { excerpt } from "../util/text.ts";
import { coalesced, limiter, onAbort } from "../util/waiting.ts";
import type { Cli } from "./context.ts";
import type { Terminal } from "./terminal.ts";
import { approvalLines, commandFor } from "./text.ts";

/** `settled`: the run waits for no approval any more. The others are Ctrl-C, and Ctrl-D or a drain. */
type Asked = "settled" | "interrupted" | "ended";

const oneAtATime = limiter(1);

type Answer = Omit<ApprovalDecision, "decidedBy">;

/** Only a bare "y" or "yes" approves, since "yes, but…" may be a condition. */
function parseAnswer(text: string, { schema }: Approval): Answer | undefined {
  const declined = schema && /^\/no(?:$|\s+)/i.exec(text);
  if (declined) return { status: "denied", reason: text.slice(declined[0].length) || undefined };
  const answer = schema && typedAnswer(text, schema);
  if (schema ? answer !== undefined : /^y(es)?$/i.test(text)) return { status: "approved", answer };
  const no = /^no?(?:$|[\s,:.]+)/i.exec(text);
  return no ? { status: "denied", reason: text.slice(no[0].length) || undefined } : undefined;
}

/** A question that takes text could be answered with "no", so it is declined with `/no`. */
function promptFor({ schema }: Approval): string {
  if (!schema) return "Allow it? [y / n / n REASON] ";
  return schema.type === "string" ? "Answer, or /no to decline: " : "Answer? [JSON / n / n REASON] ";
}

async function answerTo(
  approval: Approval,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<Answer | "interrupted" | "ended" | "aborted"> {
  const asker =
    approval.path === ROOT_AGENT
      ? "The agent"
      : `${/^[\d.]+$/.test(approval.path) ? "Subagent" : "Step"} ${approval.path}`;
  let question =
    approval.question === undefined
      ? `${asker} wants to call ${printable(excerpt(approval.tool))} with\n${exactArguments(approval)}\n`
      : `${printable(approvalLines(approval).slice(2).join("\n"))}\n`;
  const prompt = promptFor(approval);
  for (;;) {
    const typed = await terminal.ask(question, prompt, signal);
    if (typed.type !== "line") return typed.type;
    const answer = parseAnswer(typed.text.trim(), approval);
    if (answer) return answer;
    question = "";
  }
}

/** Undefined when the question lapsed: it expired, or the run was decided or cancelled from elsewhere. */
async function askAbout(cli: Cli, approval: Approval, terminal: Terminal) {
  const { clock, runs, approvals, lifecycle } = cli;
  const lapsed = new AbortController();
  const end = (): void => lapsed.abort();
  const endIfSettled = (): void =>
    void approvals.get(approval.id).then(({ status }) => status === "pending" || end(), end);
  const stops = [
    clock.after(approval.expiresAt - clock.now() + 1, end),
    onAbort(lifecycle.draining, end),
    runs.onChange(approval.runId, endIfSettled),
  ];
  endIfSettled();
  try {
    const answer = await answerTo(approval, terminal, lapsed.signal);
    return answer === "aborted" ? undefined : answer;
  } finally {
    for (const stop of stops) stop();
  }
}

/** Asks about each of the run's pending approvals, and records the answers. */
export function askInPlace(cli: Cli, runId: string, terminal: Terminal, onlyLive = false): Promise<Asked> {
  return oneAtATime(() => askAboutEach(cli, runId, terminal, onlyLive));
}

async function askAboutEach(cli: Cli, runId: string, terminal: Terminal, onlyLive: boolean): Promise<Asked> {
  const decidedBy = cli.prompter.name;
  while (!cli.lifecycle.draining.aborted) {
    const approval = (await cli.approvals.pending(runId)).find(({ isLive }) => isLive || !onlyLive);
    if (!approval) return "settled";
    const answer = await askAbout(cli, approval, terminal);
    if (typeof answer === "string") return answer;
    if (!answer) continue;
    // Someone else may have been first, and their decision stands.
    await unlessFault("conflict", cli.approvals.decide(approval.id, { ...answer, decidedBy })).catch(
      (error: unknown) => {
        if (!isFault(error, "invalid")) throw error;
        cli.bus.emit("warn", "approval.waiting", { run_id: runId, approval_id: approval.id, detail: messageOf(error) });
      },
    );
  }
  return "ended";
}

export async function sayHowToApprove(cli: Cli, run: Run): Promise<void> {
  for (const approval of await cli.approvals.pending(run.id)) sayHow(cli, approval);
}

function sayHow(cli: Cli, { id, runId, tool, question, schema }: Approval): void {
  const aim = question === undefined ? `to let ${tool} go ahead` : `to answer "${excerpt(question, 100)}"`;
  const detail = `${aim}: ${commandFor(cli, `approval approve ${id}${schema ? " --answer JSON" : ""}`)}`;
  cli.bus.emit("warn", "approval.waiting", { run_id: runId, approval_id: id, detail });
}

async function cancelIfUnanswered(cli: Cli, runId: string, asked: Asked, signalsInterrupt: boolean): Promise<void> {
  if (asked === "interrupted" && signalsInterrupt) cli.lifecycle.signalled("SIGINT");
  if (asked !== "settled") await cli.runs.cancel(runId);
}

/** Asks the questions that a server holds a call open for, which do not suspend the run. Gives the function that stops. */
export function askWhileRunning(cli: Cli, runId: string, signalsInterrupt: boolean): () => void {
  const told = new Set<string>();
  async function look(): Promise<void> {
    const live = (await cli.approvals.pending(runId)).filter(({ id, isLive }) => isLive && !told.has(id));
    for (const { id } of live) told.add(id);
    if (live.length === 0) return;
    if (!cli.prompter.terminal) return void live.map((approval) => sayHow(cli, approval));
    await cancelIfUnanswered(
      cli,
      runId,
      await askInPlace(cli, runId, await cli.prompter.terminal(), true),
      signalsInterrupt,
    );
  }
  const report = (error: unknown): void => cli.bus.emit("error", "proc.failed", { detail: messageOf(error) });
  return cli.runs.onChange(
    runId,
    coalesced(Promise.resolve(), () => look().catch(report)),
  );
}

/** For a daemon with no store, whose approvals no other process can see. A run that gets no answer is cancelled. */
export function askForDaemon(cli: Cli, terminal: Terminal): void {
  cli.runs.onSettled(({ id, status }) => {
    if (status !== "suspended") return;
    askInPlace(cli, id, terminal)
      .then((asked) => cancelIfUnanswered(cli, id, asked, true))
      .catch((error: unknown) => cli.bus.emit("error", "proc.failed", { detail: messageOf(error) }));
  });
}
