/** What a confined program may do. Paths are absolute and hold no link. */
export interface Sandbox {
  readonly write: readonly string[];
  readonly read: readonly string[];
  /** A list holds `HOST`, `*.DOMAIN` and either with `:PORT`. */
  readonly network: "none" | "all" | readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly memoryBytes?: number;
  readonly processes: number;
}

/** What agentd keeps from every sandbox, whatever that grants. */
export interface OffLimits {
  readonly files: readonly string[];
  /** The TCP ports of its listeners and its store. */
  readonly ports: readonly number[];
}

export interface Command {
  readonly argv: readonly string[];
  /** Added to the minimal environment. */
  readonly env: Readonly<Record<string, string>>;
  readonly cwd?: string;
  readonly sandbox?: Sandbox;
}
