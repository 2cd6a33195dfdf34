import type { Expression } from "../expressions/expression.ts";
import type { ModelEndpoint } from "../model/spec.ts";
import type { Remote, Template } from "../net/remote.ts";
import type { OffLimits } from "../process/command.ts";
import type { Input, Limits, NotifyTarget, Role, RunStatus } from "../runs/run.ts";
import type { Grouping } from "../runs/spending.ts";
import type { Level } from "../telemetry/event.ts";
import type { NamedCommand, PeerSpec, ServerSpec, Shell } from "../tools/spec.ts";
import type { Trigger } from "../triggers/trigger.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { LoadedWorkflow } from "../workflow/load.ts";
import type { Command, Needs, Use } from "./commands.ts";
import type { ContextPlan, Hardline, PolicyRules, RuntimeLimits, ServeLimits } from "./tuning.ts";

/** What the command line asked for. */
export interface Invocation {
  readonly command: Command;
  /** The word after the command's name: a prompt, an id or a file. */
  readonly operand?: string;
  readonly sessionId?: string;
  readonly follow?: boolean;
  readonly by?: readonly Grouping[];
  readonly reason?: string;
  /** They narrow a command that reads the store. */
  readonly agent?: string;
  readonly owner?: string;
  /** The words after `operand`. */
  readonly more?: readonly string[];
  readonly answer?: Json;
  readonly statuses?: readonly RunStatus[];
  readonly sinceMs?: number;
  readonly limit?: number;
  readonly all?: boolean;
}

export interface WorkflowConfig {
  readonly document: Json;
  /** False in a process that only queues its runs. */
  readonly runsHere: boolean;
  /** Absent for a stored run's own copy, which was checked when the run began. */
  readonly loaded?: LoadedWorkflow;
  /** Where the calls of an agent step go. Throws an `invalid` fault if the settings do not allow that model. */
  endpointsFor(model: string | undefined): readonly ModelEndpoint[];
}

export type StoreSpec =
  | { readonly type: "sqlite"; readonly path: string; readonly mustExist?: true }
  | { readonly type: "postgres"; readonly url: string };

export interface Skill {
  readonly name: string;
  readonly description: string;
  /** Its SKILL.md, less the front matter. */
  readonly body: string;
  readonly folder: string;
}

/** An agent's definition. A reload replaces it whole, for new runs. */
export interface AgentConfig {
  readonly name: string;
  /** The user gave the name. Agents with the default one are told apart by their definitions. */
  readonly isNamed: boolean;
  /** It is an entry of the config file's `agents`. */
  readonly isListed: boolean;
  readonly description?: string;
  /** Where it was started. Relative paths in its servers' arguments start there. */
  readonly cwd: string;
  readonly instruction?: string;
  /** In place of an instruction. */
  readonly workflow?: WorkflowConfig;
  readonly offersWorkflows: boolean;
  readonly asksQuestions: boolean;
  /** Standing text for the agent and its subagents. */
  readonly context?: string;
  readonly skills?: readonly Skill[];
  readonly memory: boolean;
  /** How many earlier results a run is given. */
  readonly recall?: number;
  readonly makesSchedules: boolean;
  /** Given to each run of a job or a trigger. */
  readonly inputs: readonly Input[];
  readonly outputSchema?: JsonObject;
  readonly requireTools: readonly string[];
  readonly failIf?: Expression;
  /** In failover order. Empty only for commands that call no model. */
  readonly endpoints: readonly ModelEndpoint[];
  readonly servers: readonly ServerSpec[];
  readonly mcpStartTimeoutMs: number;
  readonly peers: readonly PeerSpec[];
  /** Set when `sandbox.run` is offered. */
  readonly shell?: Shell;
  readonly commands: readonly NamedCommand[];
  /** Set when the agent has a sandbox of any kind. */
  readonly offLimits?: OffLimits;
  readonly policy: PolicyConfig;
  readonly limits: Limits;
  readonly timezone: string;
  readonly triggers: readonly Trigger[];
  readonly notify: readonly NotifyTarget[];
  /** Each value of the whole config with the layer that set it, secrets masked. */
  effective(): JsonObject;
  /** The settings with secrets as references, from which a later process can load the same agent. */
  portable(): Json;
}

export interface PolicyConfig extends PolicyRules {
  readonly hardline: Hardline;
  readonly execPrograms: readonly string[];
}

export interface NamedCaller {
  readonly name: string;
  readonly role: Role;
  readonly token: Template;
  /** Every agent, when absent. */
  readonly agents?: readonly string[];
  /** It stands for --serve-bearer or --operator-bearer, and is no entry of `callers`. */
  readonly isShared?: true;
}

export interface ServeConfig {
  readonly url: string;
  /** Where callers reach the listener, when that differs from `url`. */
  readonly publicUrl?: string;
  readonly tls?: { readonly certFile: string; readonly keyFile: string; readonly clientCaFile?: string };
  readonly authMode: "dev" | "token";
  /** Everyone who has a token. */
  readonly callers: readonly NamedCaller[];
  /** It shows every agent of the store, and runs none. */
  readonly showsStore?: true;
  readonly pushNotifications: boolean;
  readonly requestsPerSecond: number;
  readonly limits: ServeLimits;
}

export interface TelemetryConfig {
  readonly logFormat: "json" | "text";
  readonly logLevel: Level;
  readonly logContent: boolean;
  readonly metricsAddr?: { readonly host: string; readonly port: number };
  readonly healthFile?: string;
  readonly reportFile?: string;
  readonly traceparent?: string;
  /** `url` is the full traces URL. */
  readonly otlp?: Remote & { readonly resource: Readonly<Record<string, string>> };
}

/** Valid, resolved and complete. Paths are absolute. */
export interface Config {
  readonly invocation: Invocation;
  /** The command's name, or the mode. */
  readonly use: Use;
  readonly needs: Needs;
  /** Every agent that this process runs or serves. A job or a command has one. */
  readonly agents: readonly [AgentConfig, ...AgentConfig[]];
  readonly plan: ContextPlan;
  readonly runtime: RuntimeLimits;

  /** A store can keep a question, or a terminal can answer one. */
  readonly canBeAsked: boolean;
  readonly runId?: string;
  readonly json: boolean;
  readonly outputFile?: string;
  readonly recordFile?: string;
  readonly waitTimeoutMs: number;

  readonly maxRuns?: number;
  readonly maxConcurrent: number;
  readonly outageTimeoutMs: number;
  readonly watchConfig: boolean;

  readonly treeTokenBudget?: number;
  readonly drainTimeoutMs: number;
  readonly budgetExitCode?: number;
  readonly cancelExitCode: number;
  /** `path` may also be `auto`. */
  readonly cgroup?: { readonly path: string; readonly memoryMaxBytes?: number; readonly pidsMax?: number };
  /** Set when this process deletes the sessions that have been idle for so long. */
  readonly retention?: { readonly ms: number; readonly sparesLocal: boolean };
  readonly store?: StoreSpec;

  readonly production: boolean;
  readonly allowHttp: readonly string[];
  readonly tlsCaFile?: string;
  readonly serve?: ServeConfig;
  readonly telemetry: TelemetryConfig;

  /** Every secret value that was resolved, for masking. */
  readonly secrets: readonly string[];
  /** The files that `agents` were read from, for `--watch-config`. */
  readonly files: readonly string[];
  readonly warnings: readonly string[];
}
