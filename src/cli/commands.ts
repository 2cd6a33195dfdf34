import type { Command } from "../config/commands.ts";
import type { Cli } from "./context.ts";

/** Each command's code, which is loaded only when it is the one to run. It gives the exit code. */
export const HANDLERS: Readonly<
  Record<
    Exclude<Command, "init" | "migrate" | "list-tools" | "workflow graph" | "console">,
    () => Promise<(cli: Cli) => Promise<number>>
  >
> = {
  job: async () => (await import("./job.ts")).runJob,
  run: async () => (await import("./job.ts")).runJob,
  "run list": async () => (await import("./listings.ts")).listRuns,
  "run get": async () => (await import("./runs.ts")).getRun,
  "run events": async () => (await import("./runs.ts")).printEvents,
  "run cancel": async () => (await import("./runs.ts")).cancelRun,
  "run retry": async () => (await import("./resume.ts")).retryRun,
  "run signal": async () => (await import("./resume.ts")).signalRun,
  "run export": async () => (await import("./export.ts")).exportRun,
  "run latency": async () => (await import("./latency.ts")).printLatency,
  usage: async () => (await import("./usage.ts")).printUsage,
  "session create": async () => (await import("./session.ts")).createSession,
  "session list": async () => (await import("./listings.ts")).listSessions,
  "session delete": async () => (await import("./session.ts")).deleteSession,
  chat: async () => (await import("./chat.ts")).chat,
  "approval list": async () => (await import("./listings.ts")).listApprovals,
  "approval approve": async () => (await import("./approvals.ts")).approve,
  "approval deny": async () => (await import("./approvals.ts")).deny,
  "memory list": async () => (await import("./notes.ts")).listNotes,
  "memory get": async () => (await import("./notes.ts")).getNote,
  "memory edit": async () => (await import("./notes.ts")).replaceNote,
  "memory delete": async () => (await import("./notes.ts")).deleteNote,
  "schedule list": async () => (await import("./schedules.ts")).listSchedules,
  "schedule pause": async () => (await import("./schedules.ts")).scheduleCommand("pause"),
  "schedule resume": async () => (await import("./schedules.ts")).scheduleCommand("resume"),
  "schedule cancel": async () => (await import("./schedules.ts")).scheduleCommand("cancel"),
  "eval run": async () => (await import("./eval/run.ts")).runEval,
  daemon: async () => (await import("./daemon.ts")).runDaemon,
  serve: async () => (await import("./daemon.ts")).runDaemon,
  api: async () => (await import("./daemon.ts")).runDaemon,
  worker: async () => (await import("./daemon.ts")).runDaemon,
};
