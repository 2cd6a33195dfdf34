import { fstatSync, write, writeSync } from "node:fs";
import { isWritableNow } from "../../ffi/libc.ts";
import type { Clock } from "../util/clock.ts";
import { codeOf, isDiskFull } from "../util/fault.ts";
import { unlessAborted } from "../util/waiting.ts";

/** stdout or stderr. A reader that is slow, stuck or gone never holds up the process. */
export interface Output {
  write(text: string): void;
  readonly pendingBytes: number;
  /** False when the reader is gone, or `signal` aborted before everything was written. */
  flush(signal?: AbortSignal): Promise<boolean>;
}

const PIPE_BUF = 4096;
const NEWLINE = 0x0a;
const LONGEST_RETRY_MS = 200;

/** Writes what a descriptor that polled writable can take, and gives the count. */
type WriteSome = (bytes: Buffer) => number | Promise<number>;

/** O_NONBLOCK would be simpler, but it belongs to the open file, which a shell or a sibling process shares. */
function writerFor(fd: number): WriteSome {
  const kind = fstatSync(fd);
  if (kind.isFile()) return (bytes) => writeSync(fd, bytes);
  // A terminal promises room for only one byte, so it is written from another thread.
  if (kind.isCharacterDevice()) {
    return (bytes) =>
      new Promise((resolve, reject) => write(fd, bytes, (error, count) => (error ? reject(error) : resolve(count))));
  }
  // A pipe or socket has room for PIPE_BUF. Ending on a newline keeps lines whole among several writers.
  return (bytes) => {
    const piece = bytes.subarray(0, PIPE_BUF);
    return writeSync(fd, piece, 0, piece.lastIndexOf(NEWLINE) + 1 || piece.length);
  };
}

interface OutputOptions {
  readonly clock: Clock;
  /** A full disk counts as a slow reader, and not as one that is gone. */
  readonly waitsForSpace?: boolean;
}

export function createOutput(fd: number, { clock, waitsForSpace }: OutputOptions): Output {
  let queued: string[] = [];
  let pendingBytes = 0;
  let draining: Promise<void> | undefined;
  let broken = false;
  let writeSome: WriteSome | undefined;

  async function writeAll(bytes: Buffer): Promise<void> {
    writeSome ??= writerFor(fd);
    let retryMs = 1;
    for (let offset = 0; offset < bytes.length; ) {
      let written = 0;
      try {
        if (isWritableNow(fd)) written = await writeSome(bytes.subarray(offset));
      } catch (error) {
        if (codeOf(error) !== "EAGAIN" && !(waitsForSpace && isDiskFull(error))) throw error;
      }
      offset += written;
      pendingBytes -= written;
      if (written === 0) await clock.sleep(retryMs);
      retryMs = written === 0 ? Math.min(2 * retryMs, LONGEST_RETRY_MS) : 1;
    }
  }

  async function drain(): Promise<void> {
    try {
      while (queued.length > 0) {
        const bytes = Buffer.from(queued.join(""));
        queued = [];
        await writeAll(bytes);
      }
    } catch {
      broken = true;
      queued = [];
    }
    pendingBytes = 0;
    draining = undefined;
  }

  return {
    write(text) {
      if (broken || text === "") return;
      // After this turn's requests and frames have gone out, and with all its lines in one write.
      draining ??= new Promise((resolve) => setImmediate(() => resolve(drain())));
      queued.push(text);
      pendingBytes += Buffer.byteLength(text);
    },
    get pendingBytes() {
      return pendingBytes;
    },
    async flush(signal) {
      if (!draining) return !broken;
      const delivered = draining.then(() => !broken);
      return (await (signal ? unlessAborted(delivered, signal) : delivered)) ?? false;
    },
  };
}
