// The MCP and A2A SDKs call JSON.parse themselves. A number that it would change gets past them as a marked string.
import { inexactNumbers, isContainer } from "./json.ts";

/** A noncharacter, which Unicode sets aside for a program's internal use. */
const MARK = "\ufdd0";
const ESCAPED_MARK = "\\ufdd0";
const MARKED = /^\ufdd0-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
/** Not all data is JSON: MCP's old transport sends a URL, whose session id may hold text such as `65e300`. */
const JSON_DATA = /^data:\s*([{}[\]:,"\d-]|true|false|null)/;
const SLICE_BYTES = 64 * 1024;
const LF = 0x0a;
const CR = 0x0d;

export function markNumbers(json: string): string {
  let marked = "";
  let from = 0;
  for (const [start, end] of inexactNumbers(json)) {
    marked += `${json.slice(from, start)}"${ESCAPED_MARK}${json.slice(start, end)}"`;
    from = end;
  }
  return marked + json.slice(from);
}

/** Turns the marked strings in `holder` back into numbers, in place and at any depth. */
export function restoreNumbers(holder: object, toNumber: (literal: string) => unknown = JSON.rawJSON): void {
  const pending = [holder];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const entries = next as Record<string, unknown>;
    for (const key of Object.keys(entries)) {
      const item = entries[key];
      if (isContainer(item)) pending.push(item);
      else if (typeof item === "string" && item[0] === MARK && MARKED.test(item))
        entries[key] = toNumber(item.slice(1));
    }
  }
}

/** Read as Latin-1, every byte outside the numbers stays as it is. */
function markDataLines(bytes: Buffer): Buffer {
  const text = bytes.toString("latin1");
  const mark = (line: string): string => (JSON_DATA.test(line) ? markNumbers(line) : line);
  const lines = text.split("\n").map((line) => line.split("\r").map(mark).join("\r"));
  const marked = lines.join("\n");
  return marked.length === text.length ? bytes : Buffer.from(marked, "latin1");
}

/** No string or number of JSON spans lines, so each whole line can be marked alone. */
function markEvents(body: ReadableStream<Uint8Array>): ReadableStream<Uint8Array> {
  const reader = body.getReader();
  let unread: Uint8Array | undefined;
  let bytesSincePause = 0;
  let unfinished: Uint8Array[] = [];
  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    for (;;) {
      // Reading what is already buffered never yields, so a flood of small events would block the process.
      if (bytesSincePause >= SLICE_BYTES) {
        bytesSincePause = 0;
        await new Promise(setImmediate);
      }
      const chunk = unread ?? (await reader.read()).value;
      if (!chunk) {
        if (unfinished.length > 0) controller.enqueue(markDataLines(Buffer.concat(unfinished)));
        return controller.close();
      }
      unread = chunk.length > SLICE_BYTES ? chunk.subarray(SLICE_BYTES) : undefined;
      const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, Math.min(chunk.length, SLICE_BYTES));
      bytesSincePause += bytes.length;
      const end = Math.max(bytes.lastIndexOf(LF), bytes.lastIndexOf(CR)) + 1;
      if (end === 0) {
        unfinished.push(bytes);
        continue;
      }
      controller.enqueue(markDataLines(Buffer.concat([...unfinished, bytes.subarray(0, end)])));
      unfinished = end < bytes.length ? [bytes.subarray(end)] : [];
      return;
    }
  }
  return new ReadableStream({ pull, cancel: (reason) => reader.cancel(reason) }, { highWaterMark: 0 });
}

/** Marks the numbers in a body of JSON, or in a stream of events that hold JSON. */
export function withMarkedNumbers(response: Response): Response {
  if (!response.ok || !response.body) return response;
  if (/^text\/event-stream/i.test(response.headers.get("content-type") ?? "")) {
    return new Response(markEvents(response.body), response);
  }
  const read = response.text.bind(response);
  const text = async (): Promise<string> => markNumbers(await read());
  return Object.defineProperties(response, {
    text: { value: text },
    json: { value: async () => JSON.parse(await text()) },
  });
}
