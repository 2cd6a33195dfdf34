import { BUILD_ID } from "../build-info.ts";
import { frameHandler } from "../model/frames.ts";
import type { Model } from "../model/model.ts";
import { type FromAgent, MAX_FRAME_BYTES } from "../model/protocol.ts";
import type { ModelSpec, Provider } from "../model/spec.ts";
import { httpModel } from "../model/wires/http-model.ts";
import type { Wire } from "../model/wires/wire.ts";
import { dialUncapped, preconnect } from "../net/dial.ts";
import { parseJsonOrThrow } from "../util/json.ts";
import { lineSplitter } from "../util/lines.ts";
import { systemClock } from "../util/system-clock.ts";

const WIRES: Readonly<Record<Exclude<Provider, "replay">, () => Promise<(spec: ModelSpec) => Wire>>> = {
  "openai-chat": async () => (await import("../model/wires/openai-chat.ts")).chatWire,
  "openai-responses": async () => (await import("../model/wires/openai-responses.ts")).responsesWire,
  anthropic: async () => (await import("../model/wires/anthropic.ts")).anthropicWire,
  local: async () => (await import("../model/wires/openai-chat.ts")).localWire,
};

export async function openModel(spec: ModelSpec, agentPath: string): Promise<Model> {
  if (spec.provider === "replay") {
    return (await import("../model/wires/replay.ts")).replayModel({ file: spec.url, agentPath });
  }
  return httpModel({ spec, wire: (await WIRES[spec.provider]())(spec), clock: systemClock, dial: dialUncapped });
}

function crash(error: unknown): never {
  console.error(error);
  process.exit(1);
}

/** Serves the supervisor's frames, and ends the process when stdin closes. */
export async function runAgentProcess(): Promise<void> {
  const stdout = Bun.stdout.writer();
  let unsent = "";
  const flush = (): void => {
    stdout.write(unsent);
    stdout.flush();
    unsent = "";
  };
  const send = (frame: FromAgent): void => {
    const isFirst = unsent === "";
    unsent += `${JSON.stringify(frame)}\n`;
    // A shared process's frames of one turn of the event loop go in one write.
    if (frame.id === undefined) flush();
    else if (isFirst) setImmediate(flush);
  };
  send({ type: "hello", buildId: BUILD_ID });
  const handle = frameHandler({ send, openModel, preconnect, clock: systemClock });
  const split = lineSplitter(
    MAX_FRAME_BYTES,
    (line) => void handle(parseJsonOrThrow(line)).catch(crash),
    () => crash(new Error("a frame from the supervisor is too large")),
  );
  for await (const chunk of Bun.stdin.stream()) split(chunk);
  process.exit(0);
}
