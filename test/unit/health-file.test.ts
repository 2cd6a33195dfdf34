import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { checkHealthFile, startHealthFile } from "../../src/telemetry/health-file.ts";
import { tempDir } from "../support/cleanup.ts";
import { steppedClock } from "../support/clocks.ts";
import { senderDeps } from "../support/telemetry.ts";
import { until } from "../support/wait.ts";

test("the heartbeat goes stale when it cannot be written, warns once, and recovers", async () => {
  const dir = tempDir();
  const file = join(dir, "health");
  const clock = steppedClock();
  const deps = senderDeps(clock);
  const beat = async (ms) => {
    clock.advance(ms);
    await until(() => clock.timers.size === 1, "the refresh");
  };
  const sink = startHealthFile(file, deps);
  expect(await checkHealthFile(file, { now: () => clock.now() + 30_000 })).toBe(0);
  expect(await checkHealthFile(file, { now: () => clock.now() + 30_001 })).toBe(1);

  rmSync(dir, { recursive: true });
  await beat(20_000);
  await beat(20_000);
  expect(deps.emitted).toMatchObject([{ event: "health.failed" }]);
  expect(await checkHealthFile(file, clock)).toBe(1);

  mkdirSync(dir);
  await beat(10_000);
  expect(await checkHealthFile(file, clock)).toBe(0);
  await sink.flush(1000);
  expect(readdirSync(dir)).toEqual([]);
});

test.each(["", "{", "[]", '{"ts":"soon"}'])("a file that holds %p is not healthy", async (text) => {
  expect(await checkHealthFile(join(tempDir({ health: text }), "health"), steppedClock())).toBe(1);
});

test("a pipe under the file's name is left alone", () => {
  const file = join(tempDir(), "health");
  Bun.spawnSync(["mkfifo", file]);
  expect(() => startHealthFile(file, senderDeps(steppedClock()))).toThrow("it is not a regular file");
  expect(statSync(file).isFIFO()).toBe(true);
});
