import { setDisposition, setDumpable, unblockSignals } from "../../ffi/libc.ts";

const EXIT_BY_SIGNAL = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 } as const;

interface SignalHandlers {
  terminate(signal: "SIGTERM" | "SIGINT"): void;
  hangup?(): void;
}

/** Sets every disposition that matters, whatever the launcher left ignored or blocked. */
export function onSignals({ terminate, hangup }: SignalHandlers): void {
  process.on("SIGTERM", () => terminate("SIGTERM"));
  process.on("SIGINT", () => terminate("SIGINT"));
  setDisposition("SIGPIPE", "ignore");
  if (hangup) process.on("SIGHUP", () => hangup());
  else if (process.pid !== 1) setDisposition("SIGHUP", "default");
  unblockSignals();
}

/**
 * Call it first. It closes this process's environment and memory to other processes of the same user.
 * The kernel takes no default action on PID 1, so there it also ends the process on a signal that nothing handles.
 */
export function protectProcess(): void {
  setDumpable(false);
  if (process.pid !== 1) return;
  for (const [signal, code] of Object.entries(EXIT_BY_SIGNAL)) {
    process.on(signal, () => process.listenerCount(signal) === 1 && process.exit(code));
  }
}
