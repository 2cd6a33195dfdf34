/** What a command's needs can depend on. */
interface Facts {
  readonly namesModel: boolean;
  /** The store is one that workers on other machines serve. */
  readonly hasFleet: boolean;
  readonly isMaintenance: boolean;
}

/** What a command needs of the process. Without any of these, it only reads or changes the store. */
export interface Needs {
  /** It stays up until a drain, and works on its agents' queues if it has a model. */
  readonly isService?: true;
  /** Whether its own options must name a model. A command that continues a stored run takes that run's. */
  needsModel?(facts: Facts): boolean;
  /** It may be the first to use its store, though it runs no agent. */
  readonly createsStore?: true;
  /** It prints each run's record on stdout. */
  readonly printsResults?: true;
  /** It is ready whatever the state of its models and servers, which each run reports for itself. */
  readonly alwaysReady?: true;
  /** Someone may be watching the model's text as it comes. */
  readonly streams?: true;
  /** On a terminal it gives its own account of each run, which the log would get in the way of. */
  readonly narratesRuns?: true;
}

interface CommandSpec extends Needs {
  readonly help: string;
  /** The word that may follow the command's name. */
  readonly operand?: Operand;
  /** Any that follow that one. */
  readonly more?: readonly Operand[];
}

interface Operand {
  readonly name: string;
  readonly help: string;
  readonly optional?: true;
}

const RUN_ID = { name: "ID", help: "The run's id" };
const APPROVAL_ID = { name: "ID", help: "The approval's id" };
const NOTE = { name: "NOTE", help: "The note's key or id" };
const SCHEDULE_ID = { name: "ID", help: "The schedule's id" };
const always = (): boolean => true;

const TABLE = {
  run: {
    help: "Run a prompt and print the final message",
    operand: { name: "PROMPT", help: "The task. Put -- before one that is also a command's name" },
    needsModel: ({ namesModel, hasFleet }) => namesModel || !hasFleet,
  },
  "run list": { help: "List runs, newest first" },
  "run get": { help: "Print a run's record", operand: RUN_ID },
  "run events": { help: "Print a run's trace", operand: RUN_ID },
  "run cancel": { help: "Cancel a run and print its status", operand: RUN_ID, narratesRuns: true },
  "run retry": { help: "Continue a run that ended without completing", operand: RUN_ID },
  "run signal": {
    help: "Send a signal to a workflow's run",
    operand: RUN_ID,
    more: [
      { name: "NAME", help: "The signal's name" },
      { name: "BODY", help: "JSON for the step that takes it", optional: true },
    ],
  },
  "run export": { help: "Print a run's transcript, redacted", operand: RUN_ID },
  "run latency": { help: "Print latency percentiles of the stored runs" },
  usage: { help: "Print the tokens and cost of all runs so far" },
  "session create": { help: "Create a session and print its id", createsStore: true },
  "session list": { help: "List sessions, newest first" },
  "session delete": {
    help: "Delete a session with its runs and all that they stored",
    operand: { name: "ID", help: "The session's id" },
  },
  chat: { help: "Talk to the agent in the terminal", needsModel: always, streams: true, narratesRuns: true },
  "approval list": { help: "List pending approvals with their exact arguments, or past decisions" },
  "approval approve": { help: "Approve a tool call or a step, or answer a question", operand: APPROVAL_ID },
  "approval deny": { help: "Deny a tool call or a step", operand: APPROVAL_ID },
  "memory list": { help: "List the notes that agents have saved" },
  "memory get": { help: "Print a note", operand: NOTE },
  "memory edit": { help: "Replace a note's text", operand: NOTE, more: [{ name: "TEXT", help: "The new text" }] },
  "memory delete": { help: "Delete a note", operand: NOTE },
  "schedule list": { help: "List the schedules that agents have made" },
  "schedule pause": { help: "Stop a schedule from starting runs", operand: SCHEDULE_ID },
  "schedule resume": { help: "Let a paused schedule start runs again", operand: SCHEDULE_ID },
  "schedule cancel": { help: "Delete a schedule", operand: SCHEDULE_ID },
  "eval run": {
    help: "Run a suite of prompts and check the results",
    operand: { name: "SUITE", help: "The suite's YAML file", optional: true },
    needsModel: ({ namesModel }) => namesModel,
    narratesRuns: true,
  },
  init: {
    help: "Write a starting config into this directory",
    operand: { name: "RECIPE", help: "starter, digest, home, review or support", optional: true },
  },
  "workflow graph": {
    help: "Print a workflow as a Mermaid diagram",
    operand: { name: "FILE", help: "The workflow's file" },
  },
  serve: { help: "Run every agent of the config: triggers, queue and listener", isService: true, needsModel: always },
  api: { help: "Serve the HTTP API", isService: true, alwaysReady: true, needsModel: ({ hasFleet }) => !hasFleet },
  worker: {
    help: "Claim and run queued runs, or maintain the store",
    isService: true,
    needsModel: ({ isMaintenance }) => !isMaintenance,
  },
  console: { help: "Serve the web console for a store on loopback, and print its link", isService: true },
  migrate: { help: "Bring the store's schema up to date", createsStore: true },
} satisfies Record<string, CommandSpec>;

/** What agentd does when it is given no command's name. */
const FORMS = {
  job: { needsModel: always },
  daemon: { needsModel: always, isService: true, printsResults: true },
  "list-tools": {},
} satisfies Record<string, Needs>;

export type CommandName = keyof typeof TABLE;
export type Command = CommandName | keyof typeof FORMS;
export const COMMANDS: Readonly<Record<CommandName, CommandSpec>> = TABLE;
export const COMMAND_NAMES = Object.keys(COMMANDS) as CommandName[];

export function needsOf(command: Command): Needs {
  const all: Readonly<Record<Command, Needs>> = { ...COMMANDS, ...FORMS };
  return all[command];
}

export type Mode = "once" | "loop" | "schedule" | "reactive";

/** A mode, or a command. Each option lists the uses in which it acts. */
export type Use = Mode | CommandName;

export const DAEMONS: readonly Use[] = ["loop", "schedule", "reactive"];
export const MODES: readonly Use[] = ["once", ...DAEMONS];
/** The uses that exit after one run. */
export const JOBS: readonly Use[] = ["once", "run", "run retry", "run signal", "approval approve", "approval deny"];
/** The commands that listen even without `--serve`. */
export const SERVERS: readonly Use[] = ["serve", "api"];
export const LISTENERS: readonly Use[] = [...DAEMONS, ...SERVERS];
export const SERVICES: readonly Use[] = [...LISTENERS, "worker"];
/** The commands that take every agent of the config, unless `--agent` picks one. */
export const HOSTS: readonly Use[] = [...SERVERS, "worker"];
/** The uses that start runs of the config's agents. Any other command works on runs that are stored. */
export const AGENT_PICKERS: readonly Use[] = [...MODES, ...HOSTS, "run", "chat", "eval run"];
/** The commands that work on notes or schedules, each of which has an agent and an owner. */
export const OF_OWNERS: readonly Use[] = COMMAND_NAMES.filter((name) => /^(memory|schedule) /.test(name));
export const LISTINGS: readonly Use[] = ["run list", "session list", "approval list"];
/** Whatever may run an agent. */
export const RUNNERS: readonly Use[] = [...JOBS, ...SERVICES, "chat", "eval run"];
