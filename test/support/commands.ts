import { expect } from "bun:test";
import { join } from "node:path";
import { run, start } from "./agentd.ts";
import { tempDir } from "./cleanup.ts";
import { POSTGRES_URL, postgresStoreUrl } from "./postgres.ts";
import { until } from "./wait.ts";

/** It is there from the start, so that a test can list it while its first run is starting. */
const emptyFile = () => join(tempDir({ "agentd.db": "" }), "agentd.db");

/** For `describe.each`: a name, and a function that makes a store for the current test. */
export const STORES = [["SQLite", emptyFile], ...(POSTGRES_URL ? [["PostgreSQL", postgresStoreUrl]] : [])];

/** The commands, on one store. */
export function commandsOn(store = emptyFile(), env = {}) {
  const commands = {
    store,
    start: (...args) => start([...args, "--store", store], { env }),
    run: (...args) => run([...args, "--store", store], { env }),
    /** The result of a command that must succeed. */
    async json(...args) {
      const { code, stdout, stderr } = await commands.run(...args, "--json");
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout);
    },
    pending: () => commands.json("approval", "list"),
    reaches: (id, status) =>
      until(async () => {
        const found = JSON.parse((await commands.run("run", "get", id, "--json")).stdout || "{}");
        return found.status === status && found;
      }, `${id} to be ${status}`),
    async worker(...args) {
      const worker = commands.start("worker", ...args);
      await worker.event("proc.ready");
      return worker;
    },
  };
  return commands;
}
