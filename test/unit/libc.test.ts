import { expect, test } from "bun:test";
import { closeSync, constants, openSync, readSync, writeSync } from "node:fs";
import { join } from "node:path";
import { isWritableNow } from "../../ffi/libc.ts";
import { sendDatagram } from "../../ffi/sockets.ts";
import { defer, tempDir } from "../support/cleanup.ts";

test("a pipe is writable until it is full, and again once it is read", () => {
  const path = join(tempDir(), "fifo");
  Bun.spawnSync(["mkfifo", path]);
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  defer(() => closeSync(fd));
  const bytes = Buffer.alloc(4 * 2 ** 20);
  expect(isWritableNow(fd)).toBe(true);
  writeSync(fd, bytes);
  expect(isWritableNow(fd)).toBe(false);
  readSync(fd, bytes);
  expect(isWritableNow(fd)).toBe(true);
});

test("a datagram to nowhere, or to a path too long for a socket, is reported as not sent", () => {
  const dir = tempDir();
  expect(sendDatagram(join(dir, "none"), "READY=1")).toBe(false);
  expect(sendDatagram(join(dir, "x".repeat(200)), "READY=1")).toBe(false);
});
