import { sendDatagram } from "../../ffi/sockets.ts";
import type { Clock } from "../util/clock.ts";
import type { Environment } from "../util/environment.ts";
import type { Emit } from "./event.ts";
import type { EventSink } from "./sink.ts";

interface SystemdDeps {
  readonly env: Environment;
  readonly clock: Clock;
  readonly emit: Emit;
}

/** Tells systemd of readiness and stopping, and feeds its watchdog for as long as the event loop turns. */
export function startSystemdNotifier(socket: string, { env, clock, emit }: SystemdDeps): EventSink {
  let cancelWatchdog = (): void => {};
  let failing = false;

  function send(message: string): void {
    const wasFailing = failing;
    failing = !sendDatagram(socket, message);
    if (failing && !wasFailing) emit("warn", "health.failed", { detail: `cannot send to NOTIFY_SOCKET ${socket}` });
  }

  const watchdogMs = Number(env.WATCHDOG_USEC) / 1000;
  function feedWatchdog(): void {
    send("WATCHDOG=1");
    cancelWatchdog = clock.after(watchdogMs / 2, feedWatchdog);
  }
  if (watchdogMs > 0 && Number(env.WATCHDOG_PID || process.pid) === process.pid) feedWatchdog();

  return {
    write({ event }) {
      if (event === "proc.ready") send("READY=1");
      if (event === "drain.started") send("STOPPING=1");
    },
    flush: async () => cancelWatchdog(),
  };
}
