import { existsSync, writeSync } from "node:fs";
import { exitNow, waitFor } from "../../../ffi/exec.ts";
import { landlockVersion } from "../../../ffi/landlock.ts";
import { enterNamespaces, forkAsInit, makeReadOnlyBut } from "../../../ffi/namespaces.ts";
import { forbidNewPrivileges, installFilter } from "../../../ffi/seccomp.ts";
import { raiseLoopback } from "../../../ffi/sockets.ts";
import { hasOwnProc } from "../procfs.ts";
import type { Kernel } from "./kernel.ts";

function works(...steps: readonly (() => unknown)[]): boolean {
  try {
    for (const step of steps) step();
    return true;
  } catch {
    return false;
  }
}

function tryNamespaces(): void {
  const init = forkAsInit();
  if (init === 0)
    exitNow(
      works(
        () => enterNamespaces(true),
        () => makeReadOnlyBut(["/proc"]),
        raiseLoopback,
      )
        ? 0
        : 1,
    );
  if (waitFor(init).code !== 0) throw new Error("no namespaces");
}

/** Prints a `Kernel`. The trials leave this process fit for nothing else. */
export function runProbe(): never {
  const kernel: Kernel = {
    landlock: works(landlockVersion) ? landlockVersion() : 0,
    procfs: hasOwnProc() && existsSync("/proc/thread-self/children"),
    namespaces: works(tryNamespaces),
    seccomp: works(forbidNewPrivileges, () => installFilter([])),
  };
  writeSync(1, JSON.stringify(kernel));
  return exitNow(0);
}
