import { printable } from "../util/terminal.ts";
import { isoTime } from "../util/text.ts";
import { within } from "../util/waiting.ts";
import { LEVELS } from "./event.ts";
import type { LogFormat, LogOptions } from "./log-format.ts";
import type { EventSink } from "./sink.ts";

const MAX_BACKLOG_BYTES = 4 * 1024 * 1024;

function jsonFormat({ output, content, terminal }: LogOptions): LogFormat {
  const omitted = content ? {} : { content: undefined };
  const { pid } = process;
  return {
    write(event, shown) {
      if (!shown) return;
      const { ts, level, event: name, run_id, agent_path, trace_id } = event;
      // One copy, with these keys first.
      const line = { ts: "", level, event: name, run_id, agent_path, pid, trace_id };
      const json = JSON.stringify(Object.assign(line, event, omitted, { ts: isoTime(ts) }));
      output.write(`${terminal ? printable(json) : json}\n`);
    },
    settle() {},
  };
}

function textFormat(options: LogOptions): LogFormat {
  // Not `import()`, since the first event can come at once.
  const { createTextFormat }: typeof import("./text-log.ts") = require("./text-log.ts");
  return createTextFormat(options);
}

export function createLogSink(options: LogOptions): EventSink {
  const { output, level, clock } = options;
  const format = options.format === "json" ? jsonFormat(options) : textFormat(options);
  let dropped = 0;

  function reportDropped(): void {
    if (dropped === 0) return;
    format.write({ ts: clock.now(), level: "warn", event: "log.dropped", lines: dropped }, true);
    dropped = 0;
  }

  return {
    write(event) {
      const wanted = LEVELS.indexOf(event.level) >= LEVELS.indexOf(level());
      const hasRoom = output.pendingBytes <= MAX_BACKLOG_BYTES;
      if (hasRoom) reportDropped();
      else if (wanted) dropped++;
      format.write(event, wanted && hasRoom);
    },
    async flush(withinMs) {
      reportDropped();
      format.settle();
      await within(clock, withinMs, output.flush());
    },
  };
}
