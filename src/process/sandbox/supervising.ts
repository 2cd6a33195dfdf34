import { closeSync } from "node:fs";
import { receiveDescriptor, socketPair } from "../../../ffi/sockets.ts";
import type { Emit } from "../../telemetry/event.ts";
import type { Clock } from "../../util/clock.ts";
import type { Environment } from "../../util/environment.ts";
import type { Command, OffLimits } from "../command.ts";
import type { Confinement } from "../keeper-file.ts";
import type { ProgramOutput } from "../processes.ts";
import type { SelfCommand } from "../roles.ts";
import { missingFeature, probeKernel } from "./kernel.ts";

const LISTENER_POLL_MS = 2;
const REFUSALS_REPORTED = 20;

export interface SandboxDependencies {
  readonly clock: Clock;
  readonly emit: Emit;
  readonly env: Environment;
  /** Hosts that the egress guard lets through. */
  readonly allowHttp?: readonly string[];
}

/** The supervisor's part in one program's sandbox. */
export interface SupervisedSandbox {
  readonly confinement: Confinement;
  /** For the keeper to inherit, after its own file. */
  readonly fds: readonly number[];
  close(): void;
}

export class Sandboxes {
  readonly #files = new Set<string>();
  readonly #ports = new Set<number>();

  constructor(
    private readonly self: SelfCommand,
    private readonly dependencies: SandboxDependencies,
  ) {}

  keepOut({ files, ports }: OffLimits): void {
    for (const file of files) this.#files.add(file);
    for (const port of ports) this.#ports.add(port);
  }

  /** Undefined for a command with no sandbox. Throws if the kernel cannot enforce it. */
  open({ argv: [program = ""], sandbox }: Command, output: ProgramOutput): SupervisedSandbox | undefined {
    if (!sandbox) return undefined;
    const kernel = probeKernel(this.self);
    const confinement = { kernel, offLimits: { files: [...this.#files], ports: [...this.#ports] } };
    const missing = missingFeature(kernel, sandbox.network, confinement.offLimits.ports);
    if (missing) throw new Error(missing);
    if (typeof sandbox.network === "string") return { confinement, fds: [], close() {} };

    const reported = new Set<string>();
    const proxy = this.#startProxy(sandbox.network, (detail) => {
      if (reported.has(detail) || reported.size >= REFUSALS_REPORTED) return;
      reported.add(detail);
      this.dependencies.emit("warn", "sandbox.refused", { program, detail });
      output.refused?.(detail);
    });
    return { confinement, ...proxy };
  }

  #startProxy(hosts: readonly string[], onRefusal: (detail: string) => void): Omit<SupervisedSandbox, "confinement"> {
    const { clock, env, allowHttp = [] } = this.dependencies;
    const [ours, theirs] = socketPair();
    const ended = new AbortController();
    const { signal } = ended;
    // The runtime cannot wait for a descriptor in a message. Connections queue at the listener meanwhile.
    void import("./proxy.ts").then(async ({ serveProxy }) => {
      while (!signal.aborted) {
        const listener = receiveDescriptor(ours);
        if (listener)
          return serveProxy(listener, { hosts, closedPorts: this.#ports, allowHttp, env, signal, onRefusal });
        await clock.sleep(LISTENER_POLL_MS, signal);
      }
    });
    return {
      fds: [theirs],
      close() {
        ended.abort();
        closeSync(ours);
        closeSync(theirs);
      },
    };
  }
}
