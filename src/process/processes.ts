import type { Check, CheckReply, Failure, Reply, Sign, ToAgent } from "../model/protocol.ts";
import type { Command, OffLimits } from "./command.ts";

export interface ProcessExit {
  readonly code: number | null;
  readonly signal: string | null;
  /** In words, such as "exited with code 3" or "was killed for running out of memory". */
  readonly description: string;
}

interface Child {
  /** For a program, its keeper's. 0 if nothing could be spawned. */
  readonly pid: number;
  /** Resolves once the process is reaped and nothing that it started is left. It never rejects. */
  readonly exited: Promise<ProcessExit>;
  /** The ladder: close stdin, TERM and CONT to the group, KILL. Over within `withinMs`. */
  stop(withinMs: number): Promise<ProcessExit>;
  kill(): Promise<ProcessExit>;
}

export interface AgentLost {
  readonly type: "lost";
  /** `stalled` when it stopped answering pings, and was killed for that. */
  readonly status: "crashed" | "stalled";
  readonly detail: string;
  /** It never came up, so the cause is this machine and not the run. */
  readonly transient: boolean;
}

export type AgentAnswer = Sign | Reply | Failure | AgentLost;

/** The line to one conversation in an agent process. */
export interface AgentChannel {
  readonly pid: number;
  /** Absent for a shared process, whose loss is not the end of the agent. */
  readonly lost?: Promise<AgentLost>;
  /** Resolves once the process has read what was sent, or is gone. */
  drained(): Promise<unknown>;
  send(frame: ToAgent): void;
  /** The next answer, or `lost` once the pipe has been read to its end. Deltas go to `onDelta` meanwhile. */
  receive(onDelta: (text: string) => void): Promise<AgentAnswer>;
  /** Ends the conversation and any model call at once. A process that is not shared is killed. */
  close(): void;
}

/** A process that holds one conversation. */
export interface AgentProcess extends Child, AgentChannel {
  /** Whether it came up. */
  readonly started: Promise<boolean>;
  readonly lost: Promise<AgentLost>;
  /** One at a time. */
  check(frame: Check): Promise<CheckReply | AgentLost>;
}

/** A stdio MCP server or a command, under a keeper. A program that cannot start exits 127 and says why on stderr. */
export interface Program extends Child {
  write(text: string): void;
  /** Resolves once all that was written is in the pipe, or the pipe is closed. */
  drained(): Promise<unknown>;
  closeStdin(): void;
}

export interface ProgramOutput {
  /** All output has been delivered by the time `exited` resolves. */
  stdout(chunk: Uint8Array): void;
  stderr(chunk: Uint8Array): void;
  /** The sandbox's proxy refused a connection, for this reason. */
  refused?(detail: string): void;
}

/** The one place that starts processes. */
export interface Processes {
  spawnAgent(depth: number): AgentProcess;
  /** A conversation in a process that it shares with others of the same `definition`. */
  shareAgent(definition: object): AgentChannel;
  spawnProgram(command: Command, output: ProgramOutput): Program;
  /** Adds to what no later sandbox may reach. */
  keepFromSandboxes(offLimits: OffLimits): void;
  /**
   * Ladders all that is left, deepest first, and kills adopted orphans. With 0 it goes straight to KILL.
   * Nothing can be started afterwards. Calling it again can only hurry it.
   */
  stopAll(withinMs: number): Promise<void>;
}
