import { join } from "node:path";
import { defer, tempDir } from "./cleanup.ts";
import { until } from "./wait.ts";

export const ROOT = join(import.meta.dir, "../..");
export const AGENTD = process.env.AGENTD_TEST_BINARY ?? join(ROOT, "dist/agentd");

// The runtime probes for sanitizers. Any other name that the static link lacks can crash it.
const MISSING_SYMBOL = /^dlsym: no (?!__asan_init$|__tsan_init$).*/m;

async function collect(stream, onText) {
  const decoder = new TextDecoder();
  for await (const chunk of stream) onText(decoder.decode(chunk, { stream: true }));
}

/** Starts the compiled binary with a clean environment. `wrapper` goes before it, as `unshare` would. */
export function start(args, { env = {}, cwd, stdin, binary = AGENTD, wrapper = [] } = {}) {
  // A command with no --store must not reach the default store of whoever runs the tests.
  const state = "HOME" in env ? {} : { XDG_STATE_HOME: tempDir() };
  const child = Bun.spawn([...wrapper, binary, ...args], {
    env: { PATH: process.env.PATH, HOME: process.env.HOME, STATIC_TRACE_DLSYM: "1", ...state, ...env },
    cwd,
    stdin: stdin === undefined ? "ignore" : Buffer.from(stdin),
    stdout: "pipe",
    stderr: "pipe",
  });
  let unfinishedLine = "";
  let over = false;
  const agentd = {
    pid: child.pid,
    stdout: "",
    stderr: "",
    /** The log's JSON lines so far. */
    events: [],
    named: (name) => agentd.events.filter((line) => line.event === name),
    kill: (signal) => child.kill(signal),
    /** The first log line of that name for which `matches` holds. */
    event: (name, matches = () => true) =>
      until(() => {
        const found = agentd.named(name).find(matches);
        if (!found && over) throw new Error(`agentd exited before ${name}:\n${agentd.stderr.slice(-4000)}`);
        return found;
      }, name),
  };
  const readLog = (text) => {
    agentd.stderr += text;
    const lines = (unfinishedLine + text).split("\n");
    unfinishedLine = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("{"))) {
      agentd.events.push(JSON.parse(line));
      agentd.onEvent?.(agentd.events.at(-1));
    }
  };
  const readResult = (text) => {
    agentd.stdout += text;
  };
  /** Resolves to the same object, with `code` and `signal` set. */
  agentd.exited = Promise.all([child.exited, collect(child.stdout, readResult), collect(child.stderr, readLog)]).then(
    () => {
      over = true;
      const missing = MISSING_SYMBOL.exec(agentd.stderr);
      if (missing) throw new Error(missing[0]);
      return Object.assign(agentd, { code: child.exitCode, signal: child.signalCode });
    },
  );
  defer(() => {
    child.kill("SIGKILL");
    return child.exited;
  });
  return agentd;
}

export function run(args, options) {
  return start(args, options).exited;
}
