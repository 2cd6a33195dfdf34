import { expect, test } from "bun:test";
import { createMetrics } from "../../src/telemetry/metrics.ts";
import { createProbes } from "../../src/telemetry/probes.ts";
import { steppedClock } from "../support/clocks.ts";
import { NEVER } from "../support/model.ts";
import { event, samplesOf } from "../support/telemetry.ts";

function after(...events) {
  const metrics = createMetrics();
  for (const item of events) metrics.write(item);
  return samplesOf(metrics.render(true));
}

test("a histogram is cumulative, in seconds", () => {
  const samples = after(
    ...[250, 251, 7_200_000].flatMap((dur_ms) => [event("run.started"), event("run.completed", { dur_ms })]),
  );
  expect(samples).toMatchObject({
    'agent_run_duration_seconds_bucket{le="0.1"}': 0,
    'agent_run_duration_seconds_bucket{le="0.25"}': 1,
    'agent_run_duration_seconds_bucket{le="1800"}': 2,
    'agent_run_duration_seconds_bucket{le="+Inf"}': 3,
    agent_run_duration_seconds_sum: 7200.501,
    agent_run_duration_seconds_count: 3,
  });
});

test("subagents are counted through a kill, a suspension and a resume", () => {
  const starts = (...paths) => paths.map((agent_path) => event("agent.started", { agent_path }));
  const busy = [event("run.started"), ...starts("0", "0.1", "0.2", "review[1]/draft")];
  const active = (...events) => after(...busy, ...events).agent_active_subagents;
  expect(active()).toBe(2);
  expect(active(event("subagent.completed", { agent_path: "0.1" }))).toBe(1);
  expect(active(event("run.completed", { status: "deadline" }))).toBe(0);
  expect(active(event("run.suspended"))).toBe(0);
  expect(active(event("store.failed"))).toBe(0);
  expect(active(event("run.suspended"), event("run.started", { attempt: 2 }), ...starts("0", "0.2"))).toBe(1);
  expect(active(event("run.completed", { run_id: "another" }))).toBe(2);
});

test("label values are escaped, and bounded in number", () => {
  const servers = ['a"\\\n', ...Array.from({ length: 299 }, (_, index) => `s${index}`)];
  const samples = after(...servers.map((server) => event("mcp.disconnected", { server })));
  expect(samples['agent_mcp_disconnects_total{server="a\\"\\\\\\n"}']).toBe(1);
  expect(samples['agent_mcp_disconnects_total{server="other"}']).toBe(100);
});

test("a readiness check that hangs or throws is not ready, and probes share one check", async () => {
  const clock = steppedClock();
  const checks = [() => NEVER, () => Promise.reject(new Error("private")), async () => ({ ready: true })];
  const handle = createProbes({ metrics: createMetrics(), clock, readiness: () => checks.shift()() });
  const [probe, scrape] = [handle("/readyz"), handle("/metrics")];
  clock.advance(2000);
  expect((await probe).status).toBe(503);
  expect(samplesOf(await (await scrape).text()).agent_ready).toBe(0);
  expect(await (await handle("/readyz")).text()).toBe("not ready: the check failed\n");
  expect((await handle("/readyz")).status).toBe(200);
  expect(handle("/other")).toBeUndefined();
});
