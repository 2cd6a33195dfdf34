import { join } from "node:path";
import { defer } from "./cleanup.ts";
import { descendantsOf, signalIfRunning } from "./process-table.ts";
import { until } from "./wait.ts";

const FIXTURES = join(import.meta.dir, "../fixtures/processes");
export const LITTER = join(FIXTURES, "litter.sh");

/** Everything under `pid`, once the four processes of `litter.sh` are there. */
export async function litteredTree(pid) {
  const tree = await until(() => {
    const found = descendantsOf(pid);
    return found.filter(({ argv }) => argv.join(" ") === "sleep 600").length >= 4 && found;
  }, "the litter");
  defer(() => tree.map((entry) => signalIfRunning(entry, "SIGKILL")));
  return tree;
}

/** A real process tree in a process of its own. Its methods are the port's, made asynchronous. */
export async function startHost({ wrapper = [], env = {}, ...options } = {}) {
  const events = [];
  const answers = [];
  const host = Bun.spawn([...wrapper, process.execPath, join(FIXTURES, "host.ts"), JSON.stringify(options)], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "inherit", "pipe"],
    ipc: (message) => (message.event ? events.push(message) : answers[message.id](message.result)),
  });
  defer(() => {
    host.kill("SIGKILL");
    return host.exited;
  });
  const ask = (operation, ...args) =>
    new Promise((resolve) => host.send({ id: answers.push(resolve) - 1, operation, args }));
  const handle = ({ index, pid }) => {
    const child = { pid };
    for (const name of ["exited", "receive", "flood"]) child[name] = (...args) => ask(name, index, ...args);
    for (const name of ["stop", "kill", "send", "write", "closeStdin", "output"]) {
      child[name] = (...args) => ask("call", index, name, ...args);
    }
    child.printed = (text) => until(async () => (await child.output()).stdout.includes(text), text);
    return child;
  };
  const named = (name) => events.filter(({ event }) => event === name);
  await until(() => named("ready").length, "the host");
  return {
    process: host,
    pid: host.pid,
    named,
    agent: (depth = 0) => ask("spawnAgent", depth).then(handle),
    program: (argv, { discardOutput, ...command } = {}) =>
      ask("spawnProgram", { argv, env: {}, ...command }, discardOutput).then(handle),
    stopAll: (withinMs) => ask("stopAll", withinMs),
  };
}
