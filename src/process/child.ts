import {
  leadOwnGroup,
  parentPid,
  type Signal,
  SystemCallError,
  setDumpable,
  setParentDeathSignal,
} from "../../ffi/libc.ts";

/** `args` starts with the supervisor's pid. Exits if that died before the kernel was told to watch it. */
export function bindToParent(args: readonly string[], deathSignal: Signal): void {
  setDumpable(false);
  // Before leaving the group: a process that is stopped in between could otherwise outlive its parent.
  setParentDeathSignal(deathSignal);
  leadOwnGroup();
  if (isOrphaned(args)) process.exit(1);
}

export function isOrphaned([supervisorPid]: readonly string[]): boolean {
  return parentPid() !== Number(supervisorPid);
}

export function bindAgentToParent(args: string[]): void {
  bindToParent(args, "SIGKILL");
}

/** A process that cannot protect itself or bind itself to its parent must not go on. */
export function exitIfRefused(error: unknown): void {
  if (!(error instanceof SystemCallError)) return;
  console.error(`agentd cannot run here: ${error.message}. Allow that call in the seccomp profile.`);
  process.exit(1);
}
