import { LANDLOCK_SINCE } from "../../../ffi/landlock.ts";
import { parseJson } from "../../util/json.ts";
import type { OffLimits, Sandbox } from "../command.ts";
import { ownCommand, PROBE_ROLE } from "../roles.ts";
import { type Kernel, probeInFork } from "./probe.ts";

const PROBE_TIMEOUT_MS = 10_000;

const NOTHING: Kernel = { landlock: 0, seccomp: false, namespaces: false, procfs: false };
let probed: Kernel | undefined;

/** Tries each feature once, in a process of its own. Ubuntu, for one, grants a user namespace and refuses its use. */
export function probeKernel(self = ownCommand()): Kernel {
  probed ??= parseJson(probeInFork(PROBE_TIMEOUT_MS)) as Kernel | undefined;
  if (probed) return probed;
  const { stdout, stderr, signalCode, exitedDueToTimeout } = Bun.spawnSync([...self, PROBE_ROLE], {
    env: {},
    timeout: PROBE_TIMEOUT_MS,
    killSignal: "SIGKILL",
  });
  // A seccomp profile may kill a process for a call that it does not list.
  probed = signalCode === "SIGSYS" ? NOTHING : (parseJson(stdout.toString()) as Kernel | undefined);
  if (probed) return probed;
  const why = exitedDueToTimeout ? "the probe timed out" : stderr.toString().trim();
  throw new Error(`cannot find out what this kernel can enforce: ${why}`);
}

/** Why this kernel cannot enforce such a sandbox, if it cannot. */
export function missingFeature(
  kernel: Kernel,
  network: Sandbox["network"],
  ports: OffLimits["ports"],
): string | undefined {
  if (kernel.landlock < LANDLOCK_SINCE.files) {
    return "the sandbox needs Landlock: Linux 5.13 or later, with landlock in its lsm= list and allowed by any seccomp profile";
  }
  if (!kernel.seccomp) return "the sandbox needs seccomp filters, which this kernel or container refuses";
  if (!kernel.procfs) return "the sandbox needs /proc, with CONFIG_PROC_CHILDREN, to count processes and memory";
  if (typeof network !== "string" && !kernel.namespaces) {
    return "a list of hosts needs user namespaces, which this kernel or container refuses; allow them, or set network to none or all";
  }
  if (network === "all" && ports.length > 0 && kernel.landlock < LANDLOCK_SINCE.ports) {
    return "network: all needs Landlock 4 (Linux 6.7) to keep programs from agentd's listener and store; list the hosts instead";
  }
  return undefined;
}
