import type { Remote } from "../net/remote.ts";
import type { Command, Sandbox } from "../process/command.ts";

export const TAGS = ["untrusted_input", "sensitive", "egress"] as const;
export type Tag = (typeof TAGS)[number];

/** Globs of a server's own names for its tools. `exclude` wins. */
export interface ToolFilter {
  /** Every tool, when absent. */
  readonly include?: readonly string[];
  readonly exclude: readonly string[];
}

/** What `sandbox.run` starts, with the model's text as one more argument. */
export interface Shell {
  readonly command: Command & { readonly sandbox: Sandbox; readonly cwd: string };
  /** Without it, the timeout of tools applies. */
  readonly timeoutMs?: number;
}

export interface NamedCommand {
  readonly name: string;
  readonly description?: string;
  readonly command: Command;
  readonly timeoutMs?: number;
}

export interface ServerSpec {
  readonly name: string;
  readonly optional: boolean;
  readonly tags: readonly Tag[];
  readonly tools?: ToolFilter;
  readonly transport: ({ readonly type: "stdio" } & Command) | ({ readonly type: "http" | "sse" } & Remote);
}

export interface PeerSpec extends Remote {
  readonly name: string;
  readonly tags: readonly Tag[];
}
