import { addUsage, NO_USAGE } from "../model/usage.ts";
import { DraftReader } from "../runs/drafts.ts";
import { EXIT } from "../runs/exit-code.ts";
import { isTerminal, LOCAL_OWNER, type Run } from "../runs/run.ts";
import { resultText } from "../runs/views.ts";
import type { Event } from "../telemetry/event.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { lineSplitter } from "../util/lines.ts";
import { printable } from "../util/terminal.ts";
import { cutToBytes } from "../util/text.ts";
import { unlessAborted } from "../util/waiting.ts";
import { awaitWithApprovals } from "./await-run.ts";
import type { Cli } from "./context.ts";
import { exitCodeOfRun } from "./result.ts";
import { usageText } from "./runs.ts";
import { sameChat } from "./same-command.ts";
import { checkSession } from "./session.ts";
import type { Terminal } from "./terminal.ts";
import { hanging } from "./text.ts";
import { Transcript } from "./transcript.ts";

const PROMPT = "> ";
const MAX_LINE_MIB = 16;
const TURNS_RECALLED = 10;
const RECALLED_BYTES = 2000;
const RUNS_IN_A_PAGE = 200;
const HELP = `/cost    what this session has used
/exit    leave, as Ctrl-D does
/help    this list
Ctrl-C   cancel a turn, or clear the line
\\ Enter  go on in a new line
Up       recall an earlier line`;

async function* linesOfStdin(): AsyncGenerator<string> {
  const lines: string[] = [];
  const split = lineSplitter(
    MAX_LINE_MIB * 1024 * 1024,
    (line) => lines.push(line.trimEnd()),
    () => {
      throw new Fault("invalid", `a line on stdin is longer than ${MAX_LINE_MIB} MiB`);
    },
  );
  for await (const chunk of Bun.stdin.stream()) {
    split(chunk);
    yield* lines.splice(0);
  }
  split(Buffer.from("\n"));
  yield* lines;
}

export function chat(cli: Cli): Promise<number> {
  return new Chat(cli).run();
}

/** A conversation. Each message is a run of one session. */
class Chat {
  #sessionId: string | undefined;
  #turn: string | undefined;
  #unwritten = "";
  #writing: Promise<void> = Promise.resolve();

  constructor(private readonly cli: Cli) {
    this.#sessionId = cli.config.invocation.sessionId;
  }

  async run(): Promise<number> {
    const { cli } = this;
    if (this.#sessionId !== undefined) await checkSession(cli, this.#sessionId);
    // Before anything is typed, so that a server that cannot start loses no message.
    await unlessAborted(cli.agents.first.prepare(), cli.lifecycle.draining);
    await cli.worker.start();
    const terminal = await cli.prompter.terminal?.();
    if (!terminal) return this.#readLines();
    const cancel = (): void =>
      void this.#cancelTurn().catch((error: unknown) =>
        cli.bus.emit("error", "store.failed", { detail: messageOf(error) }),
      );
    return terminal.attend(cancel, () => this.#converse(terminal));
  }

  /** A person sees how each turn ends and goes on, so only a turn that is left unfinished sets the exit code. */
  async #converse(terminal: Terminal): Promise<number> {
    const { cli } = this;
    let code: number = EXIT.ok;
    await this.#showHistory(terminal);
    terminal.tell("Ctrl-C cancels a turn, Ctrl-D leaves, and /help says more.");
    while (code === EXIT.ok && !cli.lifecycle.draining.aborted) {
      const typed = await terminal.readMessage(PROMPT, cli.lifecycle.draining);
      if (typed.type === "ended") break;
      if (typed.type !== "line" || typed.text.trim() === "") continue;
      // Only a word by itself, since a message may well begin with a path.
      const command = /^\/([a-z?]+)$/i.exec(typed.text.trim())?.[1]?.toLowerCase();
      if (command === "exit" || command === "quit") break;
      if (command) {
        terminal.tell(command === "cost" ? await this.#cost() : HELP);
        continue;
      }
      const run = await this.#say(typed.text, !this.cli.stdoutIsTerminal);
      if (!isTerminal(run.status) || cli.lifecycle.draining.aborted) code = exitCodeOfRun(cli, run);
    }
    if (this.#sessionId) {
      const { command, leftOut } = sameChat(cli, this.#sessionId);
      const secrets = leftOut.length > 0 ? `, add your ${leftOut.join(" and ")} to` : "";
      terminal.tell(`${await this.#cost()}\nTo go on${secrets}:\n${command}`);
    }
    // The terminal may be stdout, which only a print flushes.
    await cli.print("");
    return code;
  }

  async #showHistory(terminal: Terminal): Promise<void> {
    const sessionId = this.#sessionId;
    if (sessionId === undefined) return;
    const { items, next } = await this.cli.runs.page({ sessionId, limit: TURNS_RECALLED });
    const shown = (text: string): string => {
      const start = cutToBytes(text, RECALLED_BYTES);
      return printable(start === text ? text.trimEnd() : `${start}…`);
    };
    if (next) terminal.tell("  · earlier turns are not shown");
    for (const { task, status, outcome } of items.toReversed()) {
      terminal.tell(PROMPT + hanging(shown(task.prompt ?? task.instruction ?? ""), PROMPT.length));
      terminal.tell(status === "completed" ? shown(outcome?.result ?? "") : `  · ${status}`);
    }
  }

  async #cost(): Promise<string> {
    const sessionId = this.#sessionId;
    let usage = NO_USAGE;
    let after: string | undefined;
    while (sessionId !== undefined) {
      const { items, next } = await this.cli.runs.page({ sessionId, after, limit: RUNS_IN_A_PAGE });
      usage = items.reduce((sum, run) => addUsage(sum, run.usage), usage);
      if (!next) break;
      after = next;
    }
    return `This session: ${usageText(usage)}${usage.cost_usd === null ? "; the model's price is not known" : ""}`;
  }

  /** One message to a line. Later ones build on earlier answers, so the first turn that fails is the last. */
  async #readLines(): Promise<number> {
    const { cli } = this;
    const lines = linesOfStdin();
    while (!cli.lifecycle.draining.aborted) {
      const line = await unlessAborted(lines.next(), cli.lifecycle.draining);
      if (line?.done) return EXIT.ok;
      if (!line?.value) continue;
      const run = await this.#say(line.value, true);
      if (run.status !== "completed") return exitCodeOfRun(cli, run);
    }
    return cli.config.cancelExitCode;
  }

  async #say(prompt: string, echoes: boolean): Promise<Run> {
    const { runs, sessions, bus, entropy, config, agents } = this.cli;
    const agent = agents.first;
    const id = entropy.ulid();
    const transcript = new Transcript(this.cli.stdoutIsTerminal);
    const display = (event: Event): void => this.#write(config.json ? "" : transcript.textFor(event));
    const attemptsHere = new Set<number>();
    const stopListening = bus.listen(id, (event) => {
      if (event.event === "run.started") attemptsHere.add(event.attempt);
      display(event);
    });
    const reader = new DraftReader();
    const stopWatching = this.cli.drafts.watch(id, reader, () => {
      const delta = reader.take();
      // What another process writes is shown afterwards, in its place among the tool calls.
      if (delta && runs.isHere(id)) this.#write(config.json ? "" : transcript.textForDelta(delta.content));
    });
    try {
      if (echoes && !config.json) this.#write(`${PROMPT}${hanging(prompt, PROMPT.length)}\n`);
      this.#sessionId ??= (await sessions.create(LOCAL_OWNER, agent.name)).id;
      await runs.submit(agent, {
        source: "cli",
        id,
        prompt,
        sessionId: this.#sessionId,
        traceparent: config.telemetry.traceparent,
      });
      this.#turn = id;
      const run = await awaitWithApprovals(this.cli, agent, id, () => this.#cancelTurn());
      if (attemptsHere.size < run.attempt) await this.#catchUp(run, attemptsHere, display);
      if (config.json) this.#write(resultText(run, true));
      await this.#writing;
      return run;
    } finally {
      this.#turn = undefined;
      stopListening();
      stopWatching();
    }
  }

  /** Shows the attempts that another process made, as a worker may after an approval. */
  async #catchUp(run: Run, attemptsHere: ReadonlySet<number>, display: (event: Event) => void): Promise<void> {
    let wasHere = false;
    for await (const event of this.cli.runs.events(run)) {
      if (event.event === "run.started") wasHere = attemptsHere.has(event.attempt);
      if (!wasHere) display(event);
    }
  }

  async #cancelTurn(): Promise<void> {
    if (this.#turn) await this.cli.runs.cancel(this.#turn);
  }

  /** Keeps the order, and joins the pieces that come while stdout is busy. */
  #write(text: string): void {
    const isDue = this.#unwritten !== "";
    this.#unwritten += text;
    if (isDue || text === "") return;
    this.#writing = this.#writing.then(() => {
      const piece = this.#unwritten;
      this.#unwritten = "";
      return this.cli.print(piece);
    });
    // The turn reports the failure when it ends.
    this.#writing.catch(() => {});
  }
}
