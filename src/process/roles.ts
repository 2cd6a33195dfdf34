// The first argument of a re-exec.
export const AGENT_ROLE = "__agent";
export const KEEPER_ROLE = "__keeper";
export const PROBE_ROLE = "__probe";

export type SelfCommand = readonly [string, ...string[]];

/** The command that starts this program again. */
export function ownCommand(): SelfCommand {
  if (Bun.isStandaloneExecutable) return [process.execPath];
  return [process.execPath, "--no-env-file", `${import.meta.dir}/../main.ts`];
}
