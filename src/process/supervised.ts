import type { Status } from "../../ffi/exec.ts";
import type { Clock } from "../util/clock.ts";
import { finishesWithin } from "./finishes-within.ts";
import { CANNOT_START, type Ending, statusOf } from "./keeper-file.ts";
import { climb, type Ladder, nextRungAt, requestStop } from "./ladder.ts";
import { inputOf, pump } from "./pipes.ts";
import type { ProcessExit, Program, ProgramOutput } from "./processes.ts";

/** Only a process outside the tree, handed the pipe over a socket, can hold it open after the exit. */
const PIPE_WAIT_MS = 250;
/** How a shell reports that its command was killed. */
const KILLED_CODE = 137;
const NEVER_REAPED: ProcessExit = { code: null, signal: "SIGKILL", description: "was sent SIGKILL and has not died" };

/** An agent is driven as a program is. */
export type Supervised = Program;

/** What differs between an agent and a keeper. */
export interface Handling {
  readonly output: ProgramOutput;
  signal(pid: number, rung: "term" | "kill" | "force"): void;
  /** Clears away what the process left, and says how it ended. */
  settle(status: Status): Promise<Ending>;
}

interface Supervision {
  readonly clock: Clock;
  /** Whether the kernel has killed for memory since the last such death. */
  claimOomKill(): boolean;
}

export function describe({ code, signal }: Status): string {
  return signal ? `was killed by ${signal}` : `exited with code ${code}`;
}

/** Drives one child's pipes and ladder, from its spawn until nothing of it is left. */
export function supervise(
  child: Bun.Subprocess<"pipe", "pipe", "pipe">,
  { output, signal, settle }: Handling,
  { clock, claimOomKill }: Supervision,
): Supervised {
  const { promise: gone, resolve: markGone } = Promise.withResolvers<ProcessExit | undefined>();
  const pipes = [
    pump(child.stdout, (chunk) => output.stdout(chunk)),
    pump(child.stderr, (chunk) => output.stderr(chunk)),
  ];
  let ladder: Ladder | undefined;
  let cancelTimer: (() => void) | undefined;
  let running = true;
  let overflowed = false;

  const input = inputOf(child.stdin, () => {
    overflowed = true;
    void stop(0);
  });

  function moveTo(next: Ladder): void {
    const isNewRung = next.rung !== ladder?.rung;
    ladder = next;
    cancelTimer?.();
    const dueAt = nextRungAt(next);
    if (dueAt !== undefined) {
      cancelTimer = clock.after(Math.ceil(dueAt - clock.monotonic()), () => moveTo(climb(next, clock.monotonic())));
    }
    if (!isNewRung) return;
    if (next.rung === "close") input.close();
    else if (next.rung === "abandon") markGone(NEVER_REAPED);
    else signal(child.pid, next.rung);
  }

  function stop(withinMs: number): Promise<ProcessExit> {
    if (running) moveTo(requestStop(ladder, clock.monotonic(), withinMs));
    return exited;
  }

  function explain(status: Status): string {
    if (overflowed) return "was killed for not reading its input";
    const killedByUs = ladder !== undefined && ladder.rung !== "close" && ladder.rung !== "term";
    const killed = status.signal === "SIGKILL" || status.code === KILLED_CODE;
    return killed && !killedByUs && claimOomKill() ? "was killed for running out of memory" : describe(status);
  }

  void child.exited.then(() => markGone(undefined));
  const exited = gone.then(async (abandoned): Promise<ProcessExit> => {
    running = false;
    cancelTimer?.();
    input.close();
    const status = await settle(abandoned ?? statusOf(child));
    const drained = await finishesWithin(clock, PIPE_WAIT_MS, Promise.all(pipes.map((pipe) => pipe.ended)));
    if (!drained) for (const pipe of pipes) pipe.cancel();
    return (
      abandoned ?? { code: status.code, signal: status.signal, description: status.description ?? explain(status) }
    );
  });

  return {
    pid: child.pid,
    exited,
    stop,
    kill: () => stop(0),
    write: input.write,
    drained: input.drained,
    closeStdin: input.close,
  };
}

/** Stands for a child that could not be spawned, so that callers have one way to learn of a failure. */
export function neverStarted(reason: string, output: ProgramOutput): Supervised {
  const exited = Promise.resolve().then((): ProcessExit => {
    output.stderr(Buffer.from(`${reason}\n`));
    return { code: CANNOT_START, signal: null, description: "could not be started" };
  });
  return { pid: 0, exited, stop: () => exited, kill: () => exited, write() {}, drained: () => exited, closeStdin() {} };
}
