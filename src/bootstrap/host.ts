import type { Config, TelemetryConfig } from "../config/config.ts";
import type { Event } from "../telemetry/event.ts";
import { EventBus } from "../telemetry/event-bus.ts";
import { type HeldOutput, holdable } from "../telemetry/held-output.ts";
import { createLogSink } from "../telemetry/log.ts";
import { createOutput, type Output } from "../telemetry/output.ts";
import type { EventSink } from "../telemetry/sink.ts";
import type { Clock, Entropy } from "../util/clock.ts";
import type { Environment } from "../util/environment.ts";
import { Secrets } from "../util/secrets.ts";
import { withTimeLimit } from "../util/waiting.ts";

// The reader of stdout gets at least this long to take a result, however short the deadline.
const MIN_PRINT_WAIT_MS = 60_000;
const LOG_FLUSH_MS = 200;

/** What the process was started with. */
export interface Launch {
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly clock: Clock;
  readonly entropy: Entropy;
  readonly stdinIsTerminal: boolean;
  readonly stdoutIsTerminal: boolean;
  readonly stderrIsTerminal: boolean;
}

type LogSettings = Pick<TelemetryConfig, "logFormat" | "logLevel" | "logContent">;

/** The process's two outputs, and the events that feed its log. */
export class Host {
  readonly secrets = new Secrets();
  readonly bus: EventBus;
  readonly stdout: Output;
  readonly stderr: Output;
  readonly log: EventSink;
  /** A reload can change it. */
  logLevel: LogSettings["logLevel"];
  onHangup = (): void => {};
  #logs = (_event: Event): boolean => true;
  readonly #logOutput: HeldOutput;

  constructor(
    readonly launch: Launch,
    { logFormat, logLevel, logContent }: LogSettings,
  ) {
    const { clock, env, stderrIsTerminal } = launch;
    this.logLevel = logLevel;
    this.stdout = createOutput(1, { clock });
    this.stderr = createOutput(2, { clock, waitsForSpace: true });
    this.#logOutput = holdable(this.stderr);
    this.log = createLogSink({
      output: this.#logOutput,
      format: logFormat,
      level: () => this.logLevel,
      content: logContent,
      terminal: stderrIsTerminal,
      clock,
      env,
    });
    this.bus = new EventBus(clock, this.secrets);
    this.bus.addSink({ write: (event) => this.#logs(event) && this.log.write(event) });
  }

  /** For a command that gives its own account of each run, on the terminal that the log goes to. */
  keepRunsOutOfLog(): void {
    if (!this.launch.stderrIsTerminal || this.logLevel === "debug") return;
    this.#logs = ({ event, run_id }) =>
      (run_id === undefined && event !== "proc.ready") || event === "approval.waiting" || event === "store.failed";
  }

  keepSecretsOf({ secrets }: Config): void {
    for (const secret of secrets) this.secrets.addConfigured(secret);
  }

  adopt(config: Config): void {
    this.keepSecretsOf(config);
    this.logLevel = config.telemetry.logLevel;
    for (const detail of config.warnings) this.bus.emit("warn", "config.warn", { detail });
  }

  async print(text: string, withinMs = 0, closing?: AbortSignal): Promise<void> {
    const { clock, stderrIsTerminal } = this.launch;
    // The two outputs share a terminal, and are not ordered between themselves.
    if (stderrIsTerminal) await this.flushLog();
    this.stdout.write(text);
    await withTimeLimit(clock, { ms: Math.max(withinMs, MIN_PRINT_WAIT_MS), signal: closing }, async (limit) => {
      if (await this.stdout.flush(limit)) return;
      const why = limit.aborted ? "was not read in time" : "is closed or full";
      throw new Error(`the result was not delivered: stdout ${why}`);
    });
  }

  /** Keeps the log off the terminal while a person types there. */
  async holdLog(): Promise<() => Promise<void>> {
    await this.flushLog();
    const release = this.#logOutput.hold();
    return () => {
      release();
      return this.flushLog();
    };
  }

  flushLog(withinMs = LOG_FLUSH_MS): Promise<void> {
    return this.log.flush(withinMs);
  }
}
