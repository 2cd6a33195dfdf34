import { closeSync, existsSync, mkdirSync } from "node:fs";
import { createMemoryFile, signalGroup, signalProcess } from "../../ffi/libc.ts";
import { BUILD_ID } from "../build-info.ts";
import type { Config } from "../config/config.ts";
import type { RuntimeLimits } from "../config/tuning.ts";
import { messageOf } from "../util/fault.ts";
import { type AgentDependencies, startAgentProcess } from "./agent-process.ts";
import { createCgroup, killCgroup, removeCgroup, watchOomKills } from "./cgroup.ts";
import type { Command } from "./command.ts";
import { agentEnvironment, keeperEnvironment, programEnvironment } from "./environment.ts";
import { finishesWithin } from "./finishes-within.ts";
import { CANNOT_START, KILL_ALL_SIGNAL, readKeeperFile, writeKeeperFile } from "./keeper-file.ts";
import { AgentPool } from "./pool.ts";
import type { Processes, ProgramOutput } from "./processes.ts";
import { startReaper } from "./reaper.ts";
import { AGENT_ROLE, KEEPER_ROLE, ownCommand, type SelfCommand } from "./roles.ts";
import { type SandboxDependencies, Sandboxes, type SupervisedSandbox } from "./sandbox/supervising.ts";
import { removeTempDir } from "./sandbox/temp-dir.ts";
import { describe, type Handling, neverStarted, type Supervised, supervise } from "./supervised.ts";

const ORPHAN_WAIT_MS = 1000;
/** Servers and commands are stopped after every agent. */
const PROGRAM_DEPTH = -1;
const REPLACED = "the agentd binary was replaced or removed";

interface TreeDependencies extends SandboxDependencies {
  readonly limits: RuntimeLimits;
  readonly cgroup?: Config["cgroup"];
  /** The binary is no longer the one that is running, so nothing more can be started. Called once. */
  onUpgraded(): void;
  /** The command that starts this program again. */
  readonly self?: SelfCommand;
}

interface Launch extends Handling {
  readonly role: string;
  readonly depth: number;
  readonly env: Record<string, string>;
  readonly cgroup?: string | undefined;
  readonly extraFds?: readonly number[];
}

const signalAgent: Handling["signal"] = (pid, rung) => {
  for (const signal of rung === "term" ? (["SIGTERM", "SIGCONT"] as const) : (["SIGKILL"] as const)) {
    // It has no group for its first few milliseconds.
    if (!signalGroup(pid, signal)) signalProcess(pid, signal);
  }
};

/** The keeper passes these on to its program's group. It dies last, so that a KILL of the supervisor stays safe. */
const signalKeeper: Handling["signal"] = (pid, rung) => {
  signalProcess(pid, ({ term: "SIGTERM", kill: KILL_ALL_SIGNAL, force: "SIGKILL" } as const)[rung]);
  signalProcess(pid, "SIGCONT");
};

/** Make only one in a process: it reaps every child that it did not spawn. */
export function createProcessTree(dependencies: TreeDependencies): Processes {
  const { clock, emit, env, limits, self = ownCommand() } = dependencies;
  const reaper = startReaper();
  const cgroup = dependencies.cgroup && createCgroup(dependencies.cgroup, emit);
  const supervision = { clock, claimOomKill: watchOomKills(cgroup) };
  const sandboxes = new Sandboxes(self, dependencies);
  const depths = new Map<Supervised, number>();
  const pools = new WeakMap<object, AgentPool>();
  let programCount = 0;
  let upgraded = false;
  let stopping = false;

  function onUpgraded(): void {
    if (!upgraded) queueMicrotask(dependencies.onUpgraded);
    upgraded = true;
  }

  async function killOrphans(): Promise<void> {
    const killAll = async (): Promise<void> => {
      while (reaper.killOrphans()) await reaper.nextExit();
    };
    if (!(await finishesWithin(clock, ORPHAN_WAIT_MS, killAll()))) {
      emit("warn", "proc.unkillable", { detail: "an orphan was sent SIGKILL and has not died" });
    }
  }

  function launch({ role, depth, env, cgroup, extraFds = [], ...handling }: Launch): Supervised {
    const subprocess = Bun.spawn([...self, role, String(process.pid)], {
      env,
      cgroup,
      stdio: ["pipe", "pipe", "pipe", ...extraFds],
    });
    reaper.spare(subprocess);
    const child = supervise(subprocess, handling, supervision);
    depths.set(child, depth);
    void child.exited.then(() => depths.delete(child));
    return child;
  }

  function orNeverStarted(output: ProgramOutput, start: () => Supervised): Supervised {
    if (stopping) return neverStarted("agentd is shutting down", output);
    try {
      return start();
    } catch (error) {
      if (existsSync(self[0])) return neverStarted(messageOf(error), output);
      onUpgraded();
      return neverStarted(REPLACED, output);
    }
  }

  function launchAgent(depth: number, output: ProgramOutput): Supervised {
    const settle: Handling["settle"] = async (status) => status;
    return launch({ role: AGENT_ROLE, depth, env: agentEnvironment(env), cgroup, output, signal: signalAgent, settle });
  }

  function agentAt(depth: number): AgentDependencies {
    return { clock, limits, onUpgraded, launch: (output) => orNeverStarted(output, () => launchAgent(depth, output)) };
  }

  function launchProgram(command: Command, output: ProgramOutput): Supervised {
    if (reaper.problem) return neverStarted(`cannot start ${command.argv[0]}: ${reaper.problem}`, output);
    // The keeper stays outside it, so that no limit can take the keeper before its program.
    const leaf = cgroup && `${cgroup}/program-${++programCount}`;
    const fd = createMemoryFile("agentd-keeper");
    let sandbox: SupervisedSandbox | undefined;
    const release = (): void => {
      closeSync(fd);
      sandbox?.close();
      if (leaf) removeCgroup(leaf);
    };
    const settle: Handling["settle"] = async (keeperStatus) => {
      const report = readKeeperFile(fd);
      if (leaf) killCgroup(leaf);
      if (report?.type === "running") signalGroup(report.pid, "SIGKILL");
      if (report?.type !== "ended") await killOrphans();
      if (report?.type === "running" && report.tempDir) removeTempDir(report.tempDir);
      release();
      if (report?.type === "ended") return report;
      if (report?.type !== "upgraded")
        return { ...keeperStatus, description: `lost its keeper, which ${describe(keeperStatus)}` };
      onUpgraded();
      return { code: CANNOT_START, signal: null, description: `could not be started: ${REPLACED}` };
    };
    try {
      sandbox = sandboxes.open(command, output);
      writeKeeperFile(fd, {
        type: "order",
        buildId: BUILD_ID,
        command: { ...command, env: { ...programEnvironment(env, command.sandbox), ...command.env } },
        cgroup: leaf,
        confinement: sandbox?.confinement,
      });
      if (leaf) mkdirSync(leaf);
      const extraFds = [fd, ...(sandbox?.fds ?? [])];
      const keeper = { role: KEEPER_ROLE, depth: PROGRAM_DEPTH, env: keeperEnvironment(env), extraFds };
      return launch({ ...keeper, output, signal: signalKeeper, settle });
    } catch (error) {
      release();
      throw error;
    }
  }

  return {
    spawnAgent: (depth) => startAgentProcess(agentAt(depth)),
    shareAgent(definition) {
      const pool = pools.get(definition) ?? new AgentPool(agentAt(0));
      pools.set(definition, pool);
      return pool.join();
    },
    spawnProgram: (command, output) => orNeverStarted(output, () => launchProgram(command, output)),
    keepFromSandboxes: (offLimits) => sandboxes.keepOut(offLimits),
    async stopAll(withinMs) {
      stopping = true;
      const deepestFirst = [...depths].sort(([, a], [, b]) => b - a);
      await Promise.all(deepestFirst.map(([child]) => child.stop(withinMs)));
      if (cgroup) killCgroup(cgroup);
      await killOrphans();
      if (cgroup) removeCgroup(cgroup);
    },
  };
}
