import { EXIT } from "../runs/exit-code.ts";
import { replaceFile } from "../util/atomic-file.ts";
import type { Clock } from "../util/clock.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { isJsonObject, parseJson } from "../util/json.ts";
import { isoTime } from "../util/text.ts";
import { within } from "../util/waiting.ts";
import type { Emit } from "./event.ts";
import type { EventSink } from "./sink.ts";

const REFRESH_MS = 10_000;
const STALE_AFTER_MS = 3 * REFRESH_MS;

/** A heartbeat in a file. `flush` removes it. */
export function startHealthFile(file: string, { clock, emit }: { clock: Clock; emit: Emit }): EventSink {
  let state: "starting" | "running" | "draining" | "stopped" = "starting";
  let cancelRefresh = (): void => {};
  let failing = false;

  /** Gives what went wrong. */
  function save(): string | undefined {
    const beat = { ts: isoTime(clock.now()), pid: process.pid, state };
    try {
      replaceFile(file, `${JSON.stringify(beat)}\n`, { flush: false });
      return undefined;
    } catch (error) {
      return `cannot write ${file}: ${messageOf(error)}`;
    }
  }

  function refresh(): void {
    cancelRefresh();
    const detail = save();
    if (detail && !failing) emit("warn", "health.failed", { detail });
    failing = detail !== undefined;
    cancelRefresh = clock.after(REFRESH_MS, refresh);
  }

  const problem = save();
  if (problem) throw new Fault("invalid", `--health-file: ${problem}`);
  cancelRefresh = clock.after(REFRESH_MS, refresh);

  return {
    write({ event }) {
      if (event === "proc.ready" && state === "starting") state = "running";
      else if (event === "drain.started" && state !== "stopped") state = "draining";
      else return;
      refresh();
    },
    async flush(withinMs) {
      state = "stopped";
      cancelRefresh();
      const removed = Bun.file(file).delete();
      await within(clock, withinMs, removed).catch(() => {});
    },
  };
}

/** The exit code of `--health-check`. A process that drains is still alive. */
export async function checkHealthFile(file: string, clock: Clock): Promise<number> {
  const text = await Bun.file(file)
    .text()
    .catch(() => "");
  const beat = parseJson(text);
  const writtenAt = isJsonObject(beat) && typeof beat.ts === "string" ? Date.parse(beat.ts) : Number.NaN;
  return Math.abs(clock.now() - writtenAt) <= STALE_AFTER_MS ? EXIT.ok : EXIT.failure;
}
