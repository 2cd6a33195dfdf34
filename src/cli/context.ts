import type { Agents } from "../agents/agents.ts";
import type { Config } from "../config/config.ts";
import type { App } from "../runs/app.ts";
import type { Runtime } from "../runs/runtime.ts";
import type { Environment } from "../util/environment.ts";
import type { Json } from "../util/json.ts";
import type { Terminal } from "./terminal.ts";

/** Whoever started the command. */
export interface Prompter {
  /** Goes on record with a decision. */
  readonly name: string;
  /** Present when they can be asked. It is loaded on first use, which most jobs never make. */
  readonly terminal?: () => Promise<Terminal>;
}

/** What a command has before any store is opened. */
export interface StorelessCli extends Runtime {
  readonly config: Config;
  readonly agents: Agents;
  /** Writes to stdout. Rejects when the reader is gone, or has not taken it all in time. */
  print(text: string): Promise<void>;
}

export interface Cli extends StorelessCli, App {
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly stdoutIsTerminal: boolean;
  readonly prompter: Prompter;
  /** The config that a stored run began with, under this command's flags. */
  loadStored(portable: Json): Promise<{ readonly config: Config } | { readonly problems: readonly string[] }>;
}
