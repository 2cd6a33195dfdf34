import { fstatSync, ftruncateSync, readSync, writeSync } from "node:fs";
import type { Status } from "../../ffi/exec.ts";
import { parseJson } from "../util/json.ts";
import type { Command, OffLimits } from "./command.ts";
import type { Kernel } from "./sandbox/probe.ts";

// A supervisor and its keeper share one file in memory. It takes the order down and the report up, so that
// neither side ever waits for the other, and nothing of the program's shows in the keeper's argv or environment.

export const KEEPER_FD = 3;
/** With a host list, the sandbox sends its proxy's listening socket to the supervisor over this. */
export const PROXY_FD = 4;
/** Tells a keeper to kill everything under it. Before the keeper listens it kills the keeper, which then has nothing. */
export const KILL_ALL_SIGNAL = "SIGUSR2";
export const CANNOT_START = 127;

export interface Confinement {
  readonly kernel: Kernel;
  readonly offLimits: OffLimits;
}

export interface Order {
  readonly type: "order";
  readonly buildId: string;
  /** With its whole environment. */
  readonly command: Command;
  readonly cgroup?: string;
  /** Set when the command has a sandbox. */
  readonly confinement?: Confinement;
}

export interface Ending extends Status {
  /** Set when the status alone would not say why, as for a sandbox's limit. */
  readonly description?: string;
}

/** A keeper's child. */
export interface Started {
  readonly pid: number;
  readonly exited: Promise<Ending>;
}

export function statusOf({ exitCode, signalCode }: Bun.Subprocess): Status {
  return { code: exitCode, signal: typeof signalCode === "number" ? `signal ${signalCode}` : signalCode };
}

export type Report =
  | { readonly type: "upgraded" }
  | { readonly type: "running"; readonly pid: number; readonly tempDir?: string }
  /** Written once nothing is left under the keeper. */
  | ({ readonly type: "ended" } & Ending);

export function writeKeeperFile(fd: number, content: Order | Report): void {
  const bytes = Buffer.from(`${JSON.stringify(content)}\n`);
  // The reader stops at the newline, so the file is whole even if the writer is killed between these calls.
  writeSync(fd, bytes, 0, bytes.length, 0);
  ftruncateSync(fd, bytes.length);
}

export function readKeeperFile(fd: number): Order | Report | undefined {
  const bytes = Buffer.alloc(fstatSync(fd).size);
  readSync(fd, bytes, 0, bytes.length, 0);
  return parseJson(bytes.toString("utf8", 0, bytes.indexOf("\n"))) as Order | Report | undefined;
}
