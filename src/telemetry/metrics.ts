import { VERSION } from "../build-info.ts";
import type { Usage } from "../model/usage.ts";
import { TERMINAL_STATUSES } from "../runs/outcome.ts";
import type { Backlog } from "../runs/store.ts";
import { activeRuns, endsRun, startsSubagent } from "./active-runs.ts";
import type { Event } from "./event.ts";
import { counter, durationHistogram, gauge } from "./prometheus.ts";
import type { EventSink } from "./sink.ts";

export interface Metrics extends EventSink {
  /** Without `backlog`, its gauges are left out, since 0 would be wrong. */
  render(ready: boolean, backlog?: Backlog): string;
}

function instruments() {
  return {
    runs: counter("agent_runs_total", "Runs that ended.", { name: "status", known: TERMINAL_STATUSES }),
    tokens: counter("agent_tokens_total", "Tokens spent.", { name: "type", known: ["in", "out"] }),
    cachedTokens: counter("agent_cached_tokens_total", "Input tokens read from or written to the prompt cache.", {
      name: "type",
      known: ["read", "write"],
    }),
    cost: counter("agent_cost_usd_total", "US dollars spent on models with a known price."),
    modelCalls: counter("agent_intel_calls_total", "Model calls, failed attempts included."),
    modelErrors: counter("agent_intel_errors_total", "Model calls that failed.", {
      name: "reason",
      known: ["network", "timeout", "bad_stream", "server_error", "rate_limited", "unauthorized", "rejected"],
    }),
    toolCalls: counter("agent_tool_calls_total", "Tool calls that ended.", {
      name: "result",
      known: ["ok", "error"],
    }),
    denials: counter("agent_tool_denials_total", "Tool calls that were denied. Each is also an error."),
    approvals: counter("agent_approvals_requested_total", "Tool calls that asked for approval."),
    disconnects: counter("agent_mcp_disconnects_total", "MCP connections that were lost.", { name: "server" }),
    reloads: counter("agent_config_reload_total", "Reloads.", { name: "result", known: ["applied", "rejected"] }),
    notifications: counter("agent_notifications_total", "Webhook posts, after retries.", {
      name: "result",
      known: ["delivered", "failed"],
    }),
    runSeconds: durationHistogram("agent_run_duration_seconds", "How long an attempt at a run took."),
    modelSeconds: durationHistogram("agent_intel_call_duration_seconds", "How long a model call took."),
    toolSeconds: durationHistogram("agent_tool_call_duration_seconds", "How long a tool call took."),
  };
}

function backlogGauges({ queuedRuns, oldestDueMs, pendingWaits, unsentMessages }: Backlog): string[] {
  return [
    gauge("agent_queued_runs", "Runs that wait to start.", queuedRuns),
    gauge("agent_queue_age_seconds", "The longest that a run has waited for a slot.", oldestDueMs / 1000),
    gauge("agent_pending_waits", "Approvals, questions, signals and timers that runs wait for.", pendingWaits),
    gauge("agent_outbox_messages", "Notifications that are not yet delivered.", unsentMessages),
  ];
}

export function createMetrics(): Metrics {
  const all = instruments();
  const subagentsByRun = activeRuns(() => new Set<string | undefined>());
  let pendingEvents = 0;

  function countModelCall(ms: number, usage: Usage | undefined): void {
    all.modelCalls.add(1);
    all.modelSeconds.observeMs(ms);
    if (!usage) return;
    all.tokens.add(usage.input_tokens, "in");
    all.tokens.add(usage.output_tokens, "out");
    all.cachedTokens.add(usage.cache_read_tokens, "read");
    all.cachedTokens.add(usage.cache_write_tokens, "write");
    all.cost.add(usage.cost_usd ?? 0);
  }

  function write(event: Event): void {
    const subagents = subagentsByRun.follow(event);
    if (subagents && endsRun(event)) all.runSeconds.observeMs(event.dur_ms);
    if (startsSubagent(event)) subagents?.add(event.agent_path);
    switch (event.event) {
      case "run.completed":
        all.runs.add(1, event.status);
        break;
      case "subagent.completed":
        subagents?.delete(event.agent_path);
        break;
      case "model.call.completed":
        countModelCall(event.dur_ms, event.usage);
        break;
      case "model.call.failed":
        countModelCall(event.dur_ms, event.usage);
        all.modelErrors.add(1, event.reason);
        break;
      case "tool.call.completed":
        all.toolCalls.add(1, event.is_error ? "error" : "ok");
        all.toolSeconds.observeMs(event.dur_ms);
        break;
      case "tool.call.denied":
        all.denials.add(1);
        break;
      case "approval.requested":
        all.approvals.add(1);
        break;
      case "mcp.disconnected":
        all.disconnects.add(1, event.server);
        break;
      case "trigger.pending":
        pendingEvents = event.count;
        break;
      case "config.reload":
        all.reloads.add(1, event.result);
        break;
      case "notify.delivered":
        all.notifications.add(1, "delivered");
        break;
      case "notify.failed":
        all.notifications.add(1, "failed");
        break;
    }
  }

  function render(ready: boolean, backlog?: Backlog): string {
    const runs = [...subagentsByRun.states.values()];
    const subagents = runs.reduce((sum, paths) => sum + paths.size, 0);
    return [
      gauge("agent_up", "1 while the process runs.", 1),
      gauge("agent_build_info", "1, with the version as a label.", 1, { version: VERSION }),
      gauge("agent_ready", "1 when /readyz answers 200.", Number(ready)),
      gauge("agent_active_runs", "Runs in progress.", runs.length),
      gauge("agent_active_subagents", "Subagents in progress.", subagents),
      gauge("agent_pending_events", "Firings that wait for a run.", pendingEvents),
      ...(backlog ? backlogGauges(backlog) : []),
      ...Object.values(all).map((instrument) => instrument.render()),
    ].join("");
  }

  return { write, render, flush: async () => {} };
}
