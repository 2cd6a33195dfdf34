import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import { MAX_BODY_BYTES } from "../../net/remote.ts";
import type { Command } from "../../process/command.ts";
import type { Processes } from "../../process/processes.ts";
import type { Emit } from "../../telemetry/event.ts";
import type { Clock } from "../../util/clock.ts";
import { messageOf } from "../../util/fault.ts";
import { isJsonObject, objectOf, parseJson } from "../../util/json.ts";
import { lineSplitter } from "../../util/lines.ts";
import { markNumbers } from "../../util/marked-numbers.ts";
import { excerpt } from "../../util/text.ts";
import { TokenBucket } from "../../util/token-bucket.ts";
import { type Link, reportLoss, TOO_LARGE, unmarkNumbers, withOutputTail } from "./link.ts";

const NEWLINE = 0x0a;
const EDGE_BYTES = 128;
const OUTPUT_TAIL_BYTES = 1500;
const LOGGED_LINE_BYTES = 8192;
const LOGGED_CHUNK_BYTES = 256 * 1024;
const LOG_PAUSE_MS = 1000;
const INTERNAL_ERROR = -32603;
const ID_AT_START = /^\s*\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+)/;
const ID_AT_END = /"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2\.0")?\s*\}\s*$/;

/** Lines that are neither the answer to a request nor its progress. Past this rate a program would keep agentd from all other work. */
const STRAY_LINES = { burst: 20_000, perSecond: 2000 };
const FLOOD = `it wrote over ${STRAY_LINES.perSecond} lines a second to stdout that answer no request`;

/** Splits stdout into lines. Of one that is too long it keeps both ends, since the id of a message is at one of them. */
function messageReader(
  isOpen: () => boolean,
  onLine: (line: string) => void,
  onOversized: (id: number) => void,
): (chunk: Uint8Array) => void {
  let oversized = false;
  let head = "";
  let tail = "";
  const split = lineSplitter(MAX_BODY_BYTES, onLine, () => {
    oversized = true;
  });
  return (chunk) => {
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
    for (let start = 0; start < bytes.length && isOpen(); ) {
      const piece = bytes.subarray(start, bytes.indexOf(NEWLINE, start) + 1 || bytes.length);
      start += piece.length;
      split(piece);
      head += piece.toString("latin1", 0, EDGE_BYTES - head.length);
      tail = tail.slice(-EDGE_BYTES) + piece.subarray(-EDGE_BYTES).toString("latin1");
      if (piece.at(-1) !== NEWLINE) continue;
      const id = oversized && (ID_AT_START.exec(head) ?? ID_AT_END.exec(tail))?.[1];
      if (id) onOversized(Number(id));
      [oversized, head, tail] = [false, "", ""];
    }
  };
}

function messageIn(line: string): JSONRPCMessage | undefined {
  // A progress bar or banner with no newline runs into the next message.
  const start = line.indexOf("{");
  const value = start < 0 ? undefined : parseJson(markNumbers(line.slice(start)));
  // The SDK checks the rest of its shape.
  return isJsonObject(value) && value.jsonrpc === "2.0" ? (value as JSONRPCMessage) : undefined;
}

interface StdioDeps {
  readonly clock: Clock;
  readonly processes: Processes;
  readonly emit: Emit;
}

/** Starts the program at once. This file loads nothing of the SDK, so that the two can start side by side. */
export function stdioLink(server: string, command: Command, deps: StdioDeps): Link {
  const strayLines = new TokenBucket(STRAY_LINES.burst, STRAY_LINES.perSecond);
  const loggedLines = new TokenBucket(STRAY_LINES.burst, STRAY_LINES.perSecond);
  let answersDue = 0;
  let logResumesAt = 0;
  let tailBytes = Buffer.alloc(0);
  let open = true;
  let hasSpoken = false;

  const keepInTail = (chunk: Uint8Array): void => {
    tailBytes = Buffer.concat([tailBytes, chunk.subarray(-OUTPUT_TAIL_BYTES)]).subarray(-OUTPUT_TAIL_BYTES);
  };
  const log = (stream: "stdout" | "stderr", content: string): void =>
    deps.emit("debug", "mcp.output", { server, stream, content });
  const readLine = (line: string): void => {
    const message = messageIn(line);
    const method = message && "method" in message ? message.method : undefined;
    const isExpected = message && answersDue > 0 && (method === undefined || method === "notifications/progress");
    if (isExpected && method === undefined) answersDue--;
    if (!isExpected && strayLines.take(deps.clock.monotonic()) > 0) {
      reportLoss(link, withOutputTail(FLOOD, link));
      return void link.end(0);
    }
    if (!message) {
      log("stdout", excerpt(line, LOGGED_LINE_BYTES));
      // A program that was called wrongly may print its usage here. Later lines could be tools' content.
      if (!hasSpoken) keepInTail(Buffer.from(`${line}\n`));
      return;
    }
    hasSpoken = true;
    if ("result" in message && objectOf(message.result).supportedVersions) link.offeredModern = true;
    unmarkNumbers(message);
    try {
      transport.onmessage?.(message);
    } catch (error) {
      // The SDK quotes a message that it cannot place, which overflows the stack if that nests deeply.
      log("stdout", `(a message that could not be read: ${messageOf(error)})`);
    }
  };
  const logStderr = (line: string): void => {
    const now = deps.clock.monotonic();
    if (loggedLines.take(now) === 0) log("stderr", line);
    else logResumesAt = now + LOG_PAUSE_MS;
  };
  const splitStderr = lineSplitter(LOGGED_LINE_BYTES, logStderr, () => logStderr("(a line too long to log)"));
  const program = deps.processes.spawnProgram(command, {
    stdout: messageReader(
      () => open,
      readLine,
      (id) => transport.onmessage?.({ jsonrpc: "2.0", id, error: { code: INTERNAL_ERROR, message: TOO_LARGE } }),
    ),
    stderr(chunk) {
      keepInTail(chunk);
      if (deps.clock.monotonic() >= logResumesAt) splitStderr(chunk.subarray(0, LOGGED_CHUNK_BYTES));
    },
  });

  // By `pid` and `stderr` the SDK knows a stdio transport, where silence on the probe means a 2025 server.
  const transport: Transport & { pid: number; stderr: null } = {
    pid: program.pid,
    stderr: null,
    start: async () => {},
    async send(message) {
      if (!open) throw new Error("the connection is closed");
      if ("method" in message && "id" in message) answersDue++;
      program.write(`${JSON.stringify(message)}\n`);
    },
    async close() {
      if (!open) return;
      open = false;
      transport.onclose?.();
    },
  };
  const link: Link = {
    transport,
    get outputTail() {
      const text = tailBytes.toString();
      // What is left of a cut word could be the end of a secret, which redaction would not know.
      return excerpt(tailBytes.length < OUTPUT_TAIL_BYTES ? text : text.replace(/^\S*/, ""), 3 * OUTPUT_TAIL_BYTES);
    },
    canNotify: async () => true,
    async end(withinMs) {
      await transport.close();
      await program.stop(withinMs);
    },
  };
  void program.exited.then(({ description }) => {
    reportLoss(link, withOutputTail(`the program ${description}`, link));
    return transport.close();
  });
  return link;
}
