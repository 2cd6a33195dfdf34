import { VERSION } from "../build-info.ts";
import type { Config } from "../config/config.ts";
import { Lifecycle } from "../process/lifecycle.ts";
import type { Processes } from "../process/processes.ts";
import { onSignals } from "../process/signals.ts";
import { createProcessTree } from "../process/tree.ts";
import { EXIT, EXIT_BY_FAULT } from "../runs/exit-code.ts";
import type { Store } from "../runs/store.ts";
import { Fault, isFault, messageOf, stackOf } from "../util/fault.ts";
import type { Host } from "./host.ts";
import { runCommand, type Teardown } from "./run-command.ts";

const CLOSE_MS = 2000;
const LOG_FLUSH_MS = 5000;
const FORCED_FLUSH_MS = 20;

function startProcesses(
  { runtime: limits, cgroup, allowHttp }: Config,
  { launch, bus }: Host,
  lifecycle: Lifecycle,
): Processes {
  const onUpgraded = (): void => lifecycle.drain("the binary was replaced");
  return createProcessTree({
    clock: launch.clock,
    emit: bus.emit,
    env: launch.env,
    limits,
    cgroup,
    allowHttp,
    onUpgraded,
  });
}

/** Resolves on an error that nothing caught. */
function onCrash({ bus }: Host): Promise<"crashed"> {
  const crashed = Promise.withResolvers<"crashed">();
  for (const name of ["uncaughtException", "unhandledRejection"]) {
    process.on(name, (error: unknown) => {
      bus.emit("error", "proc.failed", { detail: stackOf(error) });
      crashed.resolve("crashed");
    });
  }
  return crashed.promise;
}

/** The life of a supervisor, from its signals to its last log line. Gives the exit code. */
export async function supervise(config: Config, host: Host): Promise<number> {
  const { clock } = host.launch;
  const { emit } = host.bus;
  const lifecycle = new Lifecycle(clock, emit, config.drainTimeoutMs);
  onSignals({
    terminate: (signal) => lifecycle.signalled(signal),
    hangup: config.watchConfig ? () => host.onHangup() : undefined,
  });
  emit("debug", "proc.started", { version: VERSION, mode: config.use });
  // Bun's PostgreSQL client warns on the console, which would put plain lines in a JSON log.
  console.warn = (...words: unknown[]) => emit("warn", "proc.warned", { detail: words.map(messageOf).join(" ") });
  const processes = startProcesses(config, host, lifecycle);
  const teardown: Teardown = [];

  function exitCodeOf(error: unknown): number {
    emit("error", "proc.failed", { detail: messageOf(error) });
    if (isFault(error, "draining")) return config.needs.isService ? EXIT.ok : config.cancelExitCode;
    return error instanceof Fault ? EXIT_BY_FAULT[error.kind] : EXIT.failure;
  }

  let code: number | undefined;
  let store: Store | undefined;
  const onStoreOpened = (opened: Store): void => {
    store = opened;
  };
  async function runAndTearDown(): Promise<undefined> {
    code = await runCommand({ config, host, lifecycle, processes, teardown, onStoreOpened }).catch(exitCodeOf);
    for (const close of teardown.reverse()) {
      const failure = await close().catch((error: unknown) => void exitCodeOf(error));
      if (code === EXIT.ok && typeof failure === "number") code = failure;
    }
    await processes.stopAll(lifecycle.shareOfDrain(CLOSE_MS));
    return undefined;
  }

  const cutShort = await Promise.race([onCrash(host), runAndTearDown(), lifecycle.abandoned]);
  if (cutShort === "overdue") {
    emit("warn", "drain.forced", { cause: "--drain-timeout" });
    const silence = store?.silence();
    if (silence) code ??= exitCodeOf(silence);
  }
  const exitCode =
    cutShort === "forced" ? EXIT.forced : (code ?? (cutShort === "crashed" ? EXIT.failure : EXIT.forced));
  if (cutShort) await processes.stopAll(0);
  emit("info", "proc.exit", { code: exitCode, dur_ms: Math.round(clock.monotonic()) });
  await Promise.race([
    host.flushLog(cutShort ? FORCED_FLUSH_MS : LOG_FLUSH_MS),
    ...(cutShort ? [] : [lifecycle.abandoned]),
  ]);
  return exitCode;
}
