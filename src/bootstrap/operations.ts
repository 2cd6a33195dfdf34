import type { Store } from "../runs/store.ts";
import type { ProbeHandler, Readiness } from "../telemetry/probes.ts";
import type { EventSink } from "../telemetry/sink.ts";
import type { Environment } from "../util/environment.ts";
import type { Core } from "./core.ts";

const FLUSH_MS = 10_000;

interface Operations {
  /** The probes, for the `--serve` listener. */
  readonly probe?: ProbeHandler;
  /** Flushes the sinks that were added here. */
  close(): Promise<void>;
}

function readinessOf({ lifecycle, health, config }: Core, store: Store | undefined): Readiness {
  return async () => {
    const stage = lifecycle.draining.aborted ? "draining" : lifecycle.accepting ? "starting" : "lame duck";
    const unmet = lifecycle.ready ? (config.needs.alwaysReady ? undefined : health?.problem()) : stage;
    const reason = unmet ?? (await store?.ping().catch(() => "the store is unreachable")) ?? undefined;
    return { ready: reason === undefined, reason };
  };
}

/** Must be done before `proc.ready` and the first run, since everything here follows events. */
export async function startOperations(core: Core, env: Environment, store: Store | undefined): Promise<Operations> {
  const { config, clock, entropy, network, bus, lifecycle } = core;
  const { metricsAddr, healthFile, otlp, logContent } = config.telemetry;
  const readiness = readinessOf(core, store);
  const dependencies = { clock, entropy, network, env, emit: bus.emit };
  const sinks: EventSink[] = [];
  const add = (sink: EventSink): void => {
    sinks.push(sink);
    bus.addSink(sink);
  };

  let probe: ProbeHandler | undefined;
  let stopListening: (() => void) | undefined;
  if (metricsAddr || config.serve) {
    const metrics = (await import("../telemetry/metrics.ts")).createMetrics();
    const { createProbes, listenForProbes } = await import("../telemetry/probes.ts");
    add(metrics);
    const backlog = async () => store?.backlog(core.agents.all.map(({ name }) => name));
    probe = createProbes({ metrics, readiness, clock, backlog });
    stopListening = metricsAddr && listenForProbes(metricsAddr, { handle: probe, emit: bus.emit });
  }
  if (healthFile) add((await import("../telemetry/health-file.ts")).startHealthFile(healthFile, dependencies));
  // A job that inherits the socket is some other service's helper, and must not speak for it.
  if (env.NOTIFY_SOCKET && config.needs.isService) {
    add((await import("../telemetry/systemd.ts")).startSystemdNotifier(env.NOTIFY_SOCKET, dependencies));
  }
  if (otlp) {
    const { createOtlpSink } = await import("../telemetry/otlp.ts");
    add(createOtlpSink(otlp, { ...dependencies, content: logContent }));
  }

  return {
    probe,
    async close() {
      await Promise.all(sinks.map((sink) => sink.flush(lifecycle.shareOfDrain(FLUSH_MS))));
      stopListening?.();
    },
  };
}
