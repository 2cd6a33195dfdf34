import type { Command } from "../../process/command.ts";
import type { Processes } from "../../process/processes.ts";
import type { Clock } from "../../util/clock.ts";
import { onAbort } from "../../util/waiting.ts";

const GRACE_MS = 1000;

export interface ProgramRunner {
  readonly processes: Processes;
  readonly clock: Clock;
}

interface Bounds {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  /** The program is stopped once it has written more. */
  readonly maxOutputBytes: number;
  /** How much of each stream's start and end is kept. */
  readonly headBytes: number;
  readonly tailBytes: number;
}

export interface Finished {
  /** Null when a signal or a limit ended it. */
  readonly code: number | null;
  /** How it ended and what it wrote, to follow the program's name. */
  readonly text: string;
  /** What the sandbox's proxy refused. */
  readonly refusals: readonly string[];
}

/** Holds both ends of a stream of any length. */
export class Ends {
  readonly #head: Buffer[] = [];
  #tail = Buffer.alloc(0);
  #total = 0;

  constructor(private readonly bounds: Pick<Bounds, "headBytes" | "tailBytes">) {}

  add(chunk: Uint8Array): void {
    const { headBytes, tailBytes } = this.bounds;
    const room = Math.max(headBytes - this.#total, 0);
    this.#total += chunk.length;
    if (room > 0) this.#head.push(Buffer.from(chunk.subarray(0, room)));
    if (tailBytes === 0 || chunk.length <= room) return;
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(room).subarray(-tailBytes)]).subarray(-tailBytes);
  }

  toString(): string {
    const leftOut = this.#total - this.bounds.headBytes - this.#tail.length;
    const gap = leftOut > 0 ? [Buffer.from(`\n[${leftOut} bytes left out]\n`)] : [];
    return Buffer.concat([...this.#head, ...gap, this.#tail]).toString();
  }
}

/** Runs a program with no stdin to its end. It is killed when the signal aborts. */
export async function runProgram(
  { processes, clock }: ProgramRunner,
  command: Command,
  bounds: Bounds,
): Promise<Finished> {
  const { timeoutMs, signal, maxOutputBytes } = bounds;
  const streams = { stdout: new Ends(bounds), stderr: new Ends(bounds) };
  const refusals: string[] = [];
  let room = maxOutputBytes;
  let stoppedFor: string | undefined;
  const stop = (why: string): void => {
    if (stoppedFor) return;
    stoppedFor = why;
    void program.stop(GRACE_MS);
  };
  const keepIn = (ends: Ends) => (chunk: Uint8Array) => {
    if (room > 0) ends.add(chunk.subarray(0, room));
    room -= chunk.length;
    if (room < 0) stop(`was stopped for writing over ${maxOutputBytes} bytes`);
  };
  const program = processes.spawnProgram(command, {
    stdout: keepIn(streams.stdout),
    stderr: keepIn(streams.stderr),
    refused: (detail) => refusals.push(detail),
  });
  program.closeStdin();
  const cancelTimer = clock.after(timeoutMs, () => stop(`was stopped at its time limit of ${timeoutMs / 1000}s`));
  const stopListening = onAbort(signal, () => void program.kill());
  const exit = await program.exited;
  cancelTimer();
  stopListening();

  const sections = Object.entries(streams).flatMap(([name, ends]) => {
    const text = ends.toString();
    return text ? `${name}:\n${text}` : [];
  });
  const text = [`${stoppedFor ?? exit.description}.`, ...sections].join("\n");
  return { code: stoppedFor ? null : exit.code, text, refusals };
}
