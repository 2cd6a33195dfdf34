import { becomeSubreaper, firstZombieChild, reap, signalGroup, signalProcess } from "../../ffi/libc.ts";
import { messageOf } from "../util/fault.ts";
import { listChildren } from "./procfs.ts";

export interface Reaper {
  /** Set when the kernel will not give this process the orphans. No program may be started then. */
  readonly problem?: string;
  /** Leaves a child to whoever waits for it, such as Bun. Reaping it here would steal its exit status. */
  spare(child: { readonly pid: number; readonly exited: Promise<unknown> }): void;
  /** Sends KILL to each orphan and its group. True while one is yet to die, so call it again after the next exit. */
  killOrphans(): boolean;
  /** Resolves at the next SIGCHLD. */
  nextExit(): Promise<void>;
}

function adoptOrphans(): string | undefined {
  try {
    becomeSubreaper();
    return undefined;
  } catch (error) {
    return `agentd could not stop what a program leaves running, because ${messageOf(error)}. qemu-user before 9.0, or a seccomp profile, refuses that call`;
  }
}

/** Makes this process adopt the orphans among its descendants, and reaps them as they exit. */
export function startReaper(): Reaper {
  // What the launcher started before it exec'd us, such as the `tee` of `> >(tee log)`, is not ours to kill.
  const inherited = new Set(listChildren());
  const spawned = new Set<number>();
  let exit = Promise.withResolvers<void>();

  // A spared zombie hides those behind it, so this runs again once that one is reaped.
  const reapOrphans = (): void => {
    for (let pid = firstZombieChild(); pid && !spawned.has(pid) && reap(pid); pid = firstZombieChild()) {
      inherited.delete(pid);
    }
  };

  process.on("SIGCHLD", () => {
    reapOrphans();
    exit.resolve();
    exit = Promise.withResolvers();
  });
  const problem = adoptOrphans();
  reapOrphans();

  return {
    problem,
    spare({ pid, exited }) {
      spawned.add(pid);
      void exited.then(() => {
        spawned.delete(pid);
        reapOrphans();
      });
    },
    killOrphans() {
      for (;;) {
        const orphans = listChildren().filter((pid) => !spawned.has(pid) && !inherited.has(pid));
        for (const pid of orphans) signalGroup(pid, "SIGKILL");
        const alive = orphans.filter((pid) => !reap(pid));
        if (alive.filter((pid) => signalProcess(pid, "SIGKILL")).length > 0) return true;
        // One that was already dead may have left children since the list was read.
        if (alive.length === orphans.length) return false;
      }
    },
    nextExit: () => exit.promise,
  };
}
