import { existsSync, writeSync } from "node:fs";
import { reapBlocking, type Signal, signalGroup, signalProcess } from "../../ffi/libc.ts";
import { BUILD_ID } from "../build-info.ts";
import { codeOf, messageOf } from "../util/fault.ts";
import { bindToParent, isOrphaned } from "./child.ts";
import type { Command } from "./command.ts";
import {
  CANNOT_START,
  KEEPER_FD,
  KILL_ALL_SIGNAL,
  type Order,
  type Report,
  readKeeperFile,
  type Started,
  statusOf,
  writeKeeperFile,
} from "./keeper-file.ts";
import { startReaper } from "./reaper.ts";

const STDERR_FD = 2;

/** Runs one program on this process's own pipes, and outlives everything that the program starts. It never returns. */
export async function runKeeper(args: string[]): Promise<void> {
  // CONT, because it is the one signal that also wakes a keeper that was stopped.
  bindToParent(args, "SIGCONT");
  const order = readKeeperFile(KEEPER_FD);
  if (order?.type !== "order" || order.buildId !== BUILD_ID) return finish({ type: "upgraded" });

  const { command } = order;
  const sandboxes = command.sandbox && (await import("./sandbox/keeping.ts"));

  // Handlers run on a later turn of the event loop. A sandbox that is slow to start may have no group by then.
  const signalProgram = (signal: Signal): boolean =>
    signalGroup(program.pid, signal) || signalProcess(program.pid, signal);
  process.on("SIGCONT", () => isOrphaned(args) && signalProgram("SIGKILL"));
  process.on(KILL_ALL_SIGNAL, () => signalProgram("SIGKILL"));
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) {
    process.on(signal, () => signalProgram(signal) && signalProgram("SIGCONT"));
  }
  if (isOrphaned(args)) process.exit(1);

  const reaper = startReaper();
  if (reaper.problem) return cannotStart(command, reaper.problem);
  if (command.cwd !== undefined && !existsSync(command.cwd)) {
    return cannotStart(command, `its working directory ${command.cwd} does not exist`);
  }
  let program: Started;
  try {
    program = sandboxes ? sandboxes.startInSandbox(order, reaper) : spawn(order);
  } catch (error) {
    return cannotStart(command, whyNotStarted(error, command));
  }
  reaper.spare(program);

  const ending = await program.exited;
  signalGroup(program.pid, "SIGKILL");
  while (reaper.killOrphans()) reapBlocking();
  finish({ type: "ended", ...ending });
}

function spawn({ command: { argv, env, cwd }, cgroup }: Order): Started {
  const child = Bun.spawn([...argv], { env, cwd, cgroup, detached: true, stdio: ["inherit", "inherit", "inherit"] });
  writeKeeperFile(KEEPER_FD, { type: "running", pid: child.pid });
  return { pid: child.pid, exited: child.exited.then(() => statusOf(child)) };
}

function cannotStart({ argv }: Command, why: string): never {
  writeSync(STDERR_FD, `cannot start ${argv[0]}: ${why}\n`);
  return finish({ type: "ended", code: CANNOT_START, signal: null });
}

function whyNotStarted(error: unknown, { argv: [program = ""], env, cwd }: Command): string {
  // Bun's own message would quote the value, which may be a secret.
  if (error instanceof TypeError) return "an argument or a variable is not valid, such as one that holds a NUL byte";
  const code = codeOf(error);
  if (code === "EACCES") return "it is not an executable file; chmod +x it, or name its interpreter first";
  if (code !== "ENOENT") return messageOf(error);
  if (!Bun.which(program, { PATH: env.PATH ?? "", cwd })) {
    return program.includes("/") ? "it does not exist" : "it is not in PATH; install it, or give its full path";
  }
  return "its interpreter does not exist; check its #! line, also for a CRLF ending";
}

function finish(report: Report): never {
  writeKeeperFile(KEEPER_FD, report);
  process.exit(0);
}
