/** The events that are in no run's trace. */
export interface ProcessEvents {
  "proc.started": { version: string; mode: string };
  "proc.ready": { dur_ms: number };
  "proc.failed": { detail: string };
  "proc.warned": { detail: string };
  "proc.exit": { code: number; dur_ms: number };
  "proc.unkillable": { detail: string };
  "sandbox.refused": { program: string; detail: string };
  "cgroup.created": { path: string };
  "cgroup.unavailable": { detail: string };
  "drain.started": { cause: string; timeout_ms: number };
  "drain.forced": { cause: string };

  "config.invalid": { problems: readonly string[] };
  "config.warn": { detail: string };

  /** Nobody here can decide. `detail` gives the command that does. */
  "approval.waiting": { approval_id: string; detail: string };
  /** The run is queued, and this process will not take it yet. `detail` says what it waits for. */
  "run.waiting": { detail: string };
  "store.migrated": { from: number; to: number };

  /** `trigger` is `loop`, a slot's time, a resource's URI, or the path of a webhook or a file. */
  "trigger.fired": { trigger: string };
  "trigger.skipped": {
    trigger: string;
    reason: "overlap" | "missed" | "unchanged" | "claimed" | "unreadable" | "filtered" | "repeated" | "unverified";
    detail?: string;
  };
  "trigger.key.failed": { trigger: string; detail: string };
  "trigger.retry": { trigger: string; detail: string; retry_in_ms: number };
  "trigger.pending": { count: number };
  "trigger.subscribed": { trigger: string; server: string };
  "trigger.breaker.opened": { agent: string; cooldown_ms: number };
  "outage.started": { of: string };
  "outage.ended": { of: string };
  "config.reload": { result: "applied" | "rejected"; problems?: readonly string[] };
  "store.pruned": { sessions: number };

  "mcp.connected": { server: string; protocol: string; tools: number; dur_ms: number };
  "mcp.failed": { server: string; detail: string };
  "mcp.disconnected": { server: string; detail: string };
  "mcp.tools.changed": { server: string; tools: number };
  /** A tool, or the rest of a list, that the model will not see. */
  "mcp.tools.skipped": { server: string; detail: string };
  /** A line that a stdio server wrote to stderr, or to stdout outside the protocol. */
  "mcp.output": { server: string; stream: "stdout" | "stderr"; content: string };

  "serve.listening": { url: string };
  /** `path` has no query. */
  "serve.request": { method: string; path: string; status: number; principal?: string; dur_ms: number };
  "serve.failed": { detail: string };
  "serve.stream.dropped": { principal: string };
  "serve.tls.reloaded": { file: string };
  "session.deleted": { session_id: string; principal: string };
  "a2a.operated": { method: string; principal: string };
  "a2a.push.failed": { origin: string; detail: string };

  /** The log's reader fell so far behind that lines were lost. */
  "log.dropped": { lines: number };
  "metrics.listening": { url: string };
  "health.failed": { detail: string };
  "otlp.failed": { spans: number; detail: string };
  /** `target` is the place in the `notify` list, from 0. Its URL is a secret. */
  "notify.delivered": { target: number; notification: string; attempts: number };
  "notify.failed": { target: number; notification: string; attempts: number; detail: string };
}
