import type { Backlog } from "../runs/store.ts";
import type { Clock } from "../util/clock.ts";
import { Fault, messageOf } from "../util/fault.ts";
import { singleFlight, within } from "../util/waiting.ts";
import type { Emit } from "./event.ts";
import type { Metrics } from "./metrics.ts";

/** Whether the process can take work now. It never calls a provider. `reason` is shown without auth. */
export type Readiness = () => Promise<{ readonly ready: boolean; readonly reason?: string }>;

/** Undefined for a path that is not a probe's. */
export type ProbeHandler = (path: string) => Promise<Response> | undefined;

const READINESS_TIMEOUT_MS = 2000;

function plain(body: string, status = 200, type = "text/plain; charset=utf-8"): Response {
  return new Response(body, { status, headers: { "content-type": type, "cache-control": "no-store" } });
}

interface ProbeDependencies {
  readonly metrics: Metrics;
  readonly readiness: Readiness;
  readonly clock: Clock;
  backlog?(): Promise<Backlog | undefined>;
}

export function createProbes(deps: ProbeDependencies): ProbeHandler {
  // Anyone can probe, so requests share the check in flight and cannot pile queries on the store.
  const check: Readiness = singleFlight(() =>
    within(deps.clock, READINESS_TIMEOUT_MS, deps.readiness())
      .then((state) => state ?? { ready: false, reason: "the check timed out" })
      .catch(() => ({ ready: false, reason: "the check failed" })),
  );
  const readBacklog = singleFlight(async () => deps.backlog?.().catch(() => undefined));
  const backlog = () => within(deps.clock, READINESS_TIMEOUT_MS, readBacklog());

  return (path) => {
    switch (path) {
      case "/healthz":
        return Promise.resolve(plain("ok\n"));
      case "/readyz":
        return check().then(({ ready, reason }) =>
          ready ? plain("ready\n") : plain(`not ready${reason ? `: ${reason}` : ""}\n`, 503),
        );
      case "/metrics":
        return Promise.all([check(), backlog()]).then(([{ ready }, waiting]) =>
          plain(deps.metrics.render(ready, waiting), 200, "text/plain; version=0.0.4; charset=utf-8"),
        );
      default:
        return undefined;
    }
  };
}

/** Returns the function that stops the listener. */
export function listenForProbes(
  { host, port }: { host: string; port: number },
  { handle, emit }: { handle: ProbeHandler; emit: Emit },
): () => void {
  function answer({ method, url }: Request): Response | Promise<Response> {
    if (method !== "GET" && method !== "HEAD") {
      return new Response(null, { status: 405, headers: { allow: "GET, HEAD" } });
    }
    // The base is for HTTP/1.0 checkers, which send no Host.
    const path = URL.parse(url, "http://localhost")?.pathname ?? "";
    return handle(path) ?? plain("not found: try /healthz, /readyz or /metrics\n", 404);
  }

  try {
    const server = Bun.serve({ hostname: host, port, development: false, reusePort: false, fetch: answer });
    emit("info", "metrics.listening", { url: server.url.origin });
    return () => void server.stop(true);
  } catch (error) {
    throw new Fault("invalid", `--metrics-addr: cannot listen on ${host} port ${port}: ${messageOf(error)}`);
  }
}
