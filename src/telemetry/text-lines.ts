import { totalTokens } from "../model/usage.ts";
import type { Outcome } from "../runs/outcome.ts";
import { shortened } from "../util/text.ts";
import type { RunEnding } from "./active-runs.ts";
import type { Event, EventOf } from "./event.ts";

export interface Line {
  readonly text: string;
  readonly tone?: "faint" | "good" | "bad";
}

const COMMON_FIELDS = new Set(["ts", "level", "event", "run_id", "agent_path", "trace_id", "content"]);

const VERDICTS: Partial<Record<Outcome["status"], string>> = {
  exhausted_steps: "ran out of steps",
  exhausted_tokens: "ran out of budget",
  deadline: "ran out of time",
  loop_detected: "was stopped in a loop",
};

export function count(amount: number, noun: string): string {
  return `${String(amount).replace(/\B(?=(\d{3})+$)/g, ",")} ${noun}${amount === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
}

const bulleted = (head: string, items: readonly string[]): string =>
  [head, ...items.map((item) => `- ${item}`)].join("\n");

function ending(subject: string, event: RunEnding | EventOf<"subagent.completed">): Line {
  const { usage, status, detail } = event;
  const verdict = event.event === "run.requeued" ? "requeued" : (VERDICTS[status] ?? status);
  const spent = [
    count(usage.model_calls, "model call"),
    count(usage.tool_calls, "tool call"),
    count(totalTokens(usage), "token"),
    ...(usage.cost_usd ? [`$${usage.cost_usd.toFixed(4)}`] : []),
  ];
  const text = `${subject} ${verdict} after ${duration(event.dur_ms)} (${spent.join(", ")})`;
  return { text: detail ? `${text}: ${detail}` : text, tone: status === "completed" ? "good" : "bad" };
}

/** A step that only computes or holds others adds nothing unless it fails. A fan-out shows about ten of its items. */
function stepLine({
  agent_path: path = "",
  kind,
  status,
  detail,
  handled,
  progress,
  dur_ms,
}: EventOf<"step.completed">): Line | undefined {
  if (kind === "steps") return undefined;
  if (status !== "completed" && status !== "skipped") {
    // The error of a step within it has been shown, and the run's ending shows it again.
    const isEcho = ["switch", "item", "branch"].includes(kind) && !handled;
    return isEcho
      ? undefined
      : {
          text: `${path} ${VERDICTS[status] ?? status}${handled ? ", and the run goes on" : ""}: ${detail}`,
          tone: "bad",
        };
  }
  if (progress && kind === "item") {
    const [ended, all] = progress;
    const isShown = ended === all || ended % Math.ceil(all / 10) === 0;
    return isShown ? { text: `${path.slice(0, path.lastIndexOf("["))}: ${ended} of ${count(all, "item")}` } : undefined;
  }
  if (path.includes("[") && kind !== "round") return undefined;
  return { text: status === "skipped" ? `${path} skipped` : `${path} done (${duration(dur_ms)})`, tone: "faint" };
}

/** Any event as its name and fields. */
export function spelledOut(event: Event): Line {
  const fields = Object.entries(event)
    .filter(([key, value]) => !COMMON_FIELDS.has(key) && key !== "detail" && value !== undefined)
    .map(
      ([key, value]) =>
        ` ${key}=${/^[\w./:@-]+$/.test(value) && typeof value === "string" ? value : JSON.stringify(value)}`,
    );
  const detail = "detail" in event && event.detail ? `: ${event.detail}` : "";
  return { text: `${event.event}${fields.join("")}${detail}`, tone: event.level === "debug" ? "faint" : undefined };
}

/** Undefined for an event that adds nothing to the flow. */
export function flowLine(event: Event): Line | undefined {
  switch (event.event) {
    case "proc.started":
    case "proc.exit":
    case "agent.started":
    case "message.added":
    case "model.call.started":
    case "tool.call.started":
    case "policy.profile.loaded":
    case "trigger.pending":
    case "workflow.started":
    case "step.started":
      return undefined;
    case "proc.ready":
      return { text: "ready", tone: "faint" };
    case "config.invalid":
      return { text: bulleted("invalid configuration:", event.problems) };
    case "config.warn":
      return { text: `warning: ${event.detail}` };
    case "proc.failed":
      return { text: `error: ${event.detail}` };
    case "drain.started": {
      const hint = event.cause === "SIGINT" ? "; Ctrl-C again stops at once" : "";
      return { text: `stopping (${event.cause}), for up to ${duration(event.timeout_ms)}${hint}` };
    }
    case "drain.forced":
      return { text: `stopping at once (${event.cause})` };
    case "mcp.connected":
      return {
        text: `connected to ${event.server} (${count(event.tools, "tool")}, ${duration(event.dur_ms)})`,
        tone: "faint",
      };
    case "mcp.failed":
      return { text: `server ${event.server} failed: ${event.detail}` };
    case "run.started":
      return { text: `run ${event.run_id}${event.attempt > 1 ? `, attempt ${event.attempt}` : ""}` };
    case "run.completed":
    case "run.suspended":
    case "run.requeued":
      return ending("run", event);
    case "model.call.completed": {
      const note = { stop: "", length: ", cut by length", refusal: ", refused" }[event.finish];
      const spent = `${count(totalTokens(event.usage), "token")}, ${duration(event.dur_ms)}`;
      return { text: `step ${event.step}: ${event.model} (${spent}${note})`, tone: "faint" };
    }
    case "model.call.failed": {
      const retry = event.retry_in_ms === undefined ? "" : `; trying again in ${duration(event.retry_in_ms)}`;
      return { text: `step ${event.step}: ${event.model} failed: ${event.detail}${retry}` };
    }
    case "tool.call.completed": {
      const trouble = event.outcome_unknown ? " has an unknown outcome" : event.is_error ? " failed" : "";
      return { text: `${event.tool}${trouble} (${duration(event.dur_ms)})`, tone: trouble ? "bad" : undefined };
    }
    case "tool.call.denied":
      return { text: `${event.tool} denied: ${event.detail}`, tone: "bad" };
    case "step.completed":
      return stepLine(event);
    case "step.retried":
      return event.detail ? { text: `${event.agent_path} failed a try: ${event.detail}` } : undefined;
    case "step.waiting":
      return { text: `${event.agent_path} waits for the signal ${event.signal}` };
    case "approval.requested":
      return { text: `${event.question ? event.agent_path : event.tool} needs approval ${event.approval_id}` };
    case "approval.resolved": {
      const verdict = event.status === "expired" ? "was not approved in time" : `was ${event.status}`;
      return {
        text: `${event.question ? event.agent_path : event.tool} ${verdict}${event.decided_by ? ` by ${event.decided_by}` : ""}`,
      };
    }
    case "approval.waiting":
    case "run.waiting":
      return { text: event.detail };
    case "store.migrated":
      return {
        text: `the store's schema ${event.from === event.to ? "was already" : "is now"} at revision ${event.to}`,
      };
    case "subagent.spawn":
      return { text: `subagent ${event.child} started` };
    case "subagent.completed":
      return ending(`subagent ${event.agent_path}`, event);
    default:
      return serviceLine(event) ?? spelledOut(event);
  }
}

/** What happens around the runs. */
function serviceLine(event: Event): Line | undefined {
  switch (event.event) {
    case "serve.listening":
      return { text: `listening on ${event.url}` };
    case "metrics.listening":
      return { text: `metrics and health on ${event.url}` };
    case "trigger.subscribed":
      return { text: `watching ${event.trigger} on ${event.server}` };
    case "trigger.fired":
      return { text: `fired by ${event.trigger === "loop" ? "the loop" : event.trigger}`, tone: "faint" };
    case "trigger.skipped":
      return { text: `skipped ${event.trigger} (${event.reason})${event.detail ? `: ${event.detail}` : ""}` };
    case "trigger.retry":
      return { text: `trying ${event.trigger} again in ${duration(event.retry_in_ms)}: ${event.detail}` };
    case "trigger.breaker.opened":
      return { text: `runs of ${event.agent} keep crashing, so the next waits for ${duration(event.cooldown_ms)}` };
    case "model.breaker.opened":
      return { text: `${event.endpoint} keeps failing, and is now tried last` };
    case "outage.started":
      return { text: `not ready: ${event.of} is failing` };
    case "outage.ended":
      return { text: `${event.of} works again`, tone: "good" };
    case "mcp.disconnected":
      return { text: `lost server ${event.server}: ${event.detail}` };
    case "config.reload": {
      const head = event.result === "applied" ? "configuration reloaded" : "configuration not reloaded:";
      return { text: bulleted(head, event.problems ?? []) };
    }
    case "loop.warned":
      return { text: `${event.tool} gave the same result ${event.repeats} times; the agent was warned` };
    case "budget.exhausted":
      if (event.period) return { text: `--${event.period}-cost ${event.budget} is spent until ${event.resets_at}` };
      return { text: `--tree-token-budget ${event.budget} has no room for another call (${event.spent} spent)` };
    case "cgroup.unavailable":
      return { text: `warning: ${event.detail}` };
    case "notify.failed":
      return { text: `notify[${event.target}] did not get ${event.notification}: ${event.detail}` };
    case "store.pruned":
      return { text: `deleted ${count(event.sessions, "session")} older than --retention` };
    default:
      return undefined;
  }
}

/** The gist of an event's prompt or tool content, on one line. */
export function contentLine(event: Event): Line | undefined {
  const gist = (label: string, text: string): Line | undefined =>
    text === "" ? undefined : { text: `${label} ${shortened(text)}`, tone: "faint" };
  switch (event.event) {
    case "message.added":
      return gist(`${event.content.kind}:`, event.content.text);
    case "model.call.completed":
      return gist("  says:", event.content.message.text);
    case "tool.call.started":
    case "approval.requested":
      return gist(event.tool, JSON.stringify(event.content));
    case "tool.call.completed":
      return gist("  gives:", event.content.text);
    case "mcp.output":
      return gist("  wrote:", event.content);
    default:
      return undefined;
  }
}
