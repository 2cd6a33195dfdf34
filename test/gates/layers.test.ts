import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import {
  chainsBetween,
  cyclesIn,
  forbiddenImports,
  importsOf,
  productFiles,
  repository,
  usesOutside,
  within,
} from "./source.ts";

/**
 * What each folder of `src` may import, besides itself, `util` and `build-info.ts`.
 * `code` lists folders and files whose code it may load, and `types` those that it may only name in types.
 */
const LAYERS = {
  util: { code: "", types: "" },
  net: { code: "", types: "" },
  expressions: { code: "", types: "" },
  workflow: {
    code: "config expressions loop runs model/message.ts tools/builtin/subagent.ts tools/policy.ts tools/spec.ts",
    types: "agents tools",
  },
  model: { code: "net/remote.ts runs/run.ts", types: "config net" },
  process: {
    code: "../ffi model/protocol.ts net/address.ts net/guard.ts net/proxy.ts",
    types: "config model net telemetry",
  },
  store: {
    code: "model/usage.ts runs/journal-versions.ts runs/journal.ts runs/media-artifacts.ts runs/run.ts runs/store.ts runs/changes.ts",
    types: "config runs/journal-store.ts runs/notes.ts runs/ownership.ts runs/schedules.ts runs/spending.ts",
  },
  telemetry: {
    code: "../ffi model/usage.ts net/address.ts net/webhook.ts runs/exit-code.ts runs/outcome.ts runs/run.ts",
    types: "config model net runs",
  },
  config: {
    code: "workflow shipped expressions/expression.ts runs/spending.ts model/input.ts model/replay-file.ts model/spec.ts model/media.ts net/address.ts net/proxy.ts net/remote.ts process/sandbox/kernel.ts process/sandbox/paths.ts runs/exit-code.ts runs/outcome.ts runs/run.ts telemetry/event.ts tools/spec.ts triggers/cron.ts triggers/file-glob.ts triggers/signatures.ts triggers/trigger.ts triggers/view.ts",
    types: "model net process/command.ts runs telemetry",
  },
  tools: {
    code: "config/values/schema-problems.ts runs/questions.ts config/values/duration.ts triggers/event.ts triggers/signatures.ts triggers/view.ts triggers/webhook.ts model/input.ts model/message.ts model/media.ts net/dial-error.ts net/remote.ts runs/idempotency.ts runs/outcome.ts runs/state.ts runs/notes.ts runs/ownership.ts runs/schedules.ts triggers/cron.ts triggers/schedule-actions.ts triggers/slots.ts",
    types: "config model net process runs telemetry",
  },
  agents: { code: "tools", types: "model config loop net process/command.ts runs" },
  loop: {
    code: "model/message.ts model/usage.ts net/dial-error.ts runs/apply.ts runs/journal-writer.ts runs/media-artifacts.ts runs/outcome.ts runs/repeats.ts runs/run.ts runs/state.ts tools runs/notes.ts runs/ownership.ts",
    types: "agents config model net process runs",
  },
  runs: {
    code: "expressions/expression.ts model/output.ts model/message.ts model/usage.ts",
    types: "agents config model net process telemetry tools",
  },
  triggers: {
    code: "model/input.ts model/media.ts runs/outcome.ts runs/requeue.ts runs/run.ts runs/schedules.ts runs/store.ts",
    types: "agents config expressions model net runs tools",
  },
  server: {
    code: "../ffi config/describe.ts config/build/key-pair.ts config/values/duration.ts config/watch.ts model/input.ts model/media.ts model/usage.ts net/address.ts net/files.ts net/webhook.ts runs runs/media-artifacts.ts tools/a2a/protocol.ts triggers/event.ts triggers/signatures.ts triggers/schedule-actions.ts triggers/view.ts triggers/webhook.ts",
    types: "agents config model net telemetry triggers",
  },
  cli: {
    code: "agents config runs triggers model/replay-file.ts model/usage.ts telemetry/text-lines.ts tools/policy.ts",
    types: "model process telemetry",
  },
  "main.ts": { code: "bootstrap bootstrap.ts process", types: "" },
};

function isForbidden(path, target, typeOnly) {
  if (target === "bun:ffi") return !within(path, "ffi");
  if (!within(target, "src", "ffi") || within(path, "src/bootstrap", "src/bootstrap.ts")) return false;
  if (within(path, "ffi")) return !within(target, "ffi");
  const folder = path.split("/")[1];
  const { code = "", types = "" } = LAYERS[folder] ?? {};
  const allowed = `${folder} util build-info.ts ${code} ${typeOnly ? types : ""}`.split(" ").filter(Boolean);
  return !within(target, ...allowed.map((place) => join("src", place)));
}

const files = repository();

describe("each folder imports only what is listed for it", () => {
  test("holds", () => expect(forbiddenImports(files, isForbidden)).toEqual([]));

  test.each([
    ["src/runs/executor.ts", 'import type { Caller } from "../server/auth.ts";'],
    ["src/loop/state.ts", 'const sql = await import("../store/open.ts");'],
    ["src/cli/job.ts", 'import { bootstrap } from "../bootstrap.ts";'],
    ["src/store/open.ts", 'import { Executor } from "../runs/executor.ts";'],
    ["src/unlisted/new.ts", 'import { dial } from "../net/dial.ts";'],
    ["src/process/reaper.ts", 'import { ptr } from "bun:ffi";'],
  ])("can fail: %s with %s", (path, line) => expect(forbiddenImports({ [path]: line }, isForbidden)).toHaveLength(1));
});

describe("no file imports itself through others, even for types", () => {
  test("holds", () => expect(cyclesIn(files)).toEqual([]));

  test("can fail", () => {
    const tree = { "src/a.ts": 'import type { B } from "./b.ts";', "src/b.ts": 'import { a } from "./a.ts";' };
    expect(cyclesIn(tree)).toEqual(["src/a.ts -> src/b.ts -> src/a.ts"]);
  });
});

describe.each([
  ["net", /(?<![.\w]|async )fetch\(|\b(globalThis|Bun)\.fetch\b/, "await fetch(url);"],
  ["process", /\bBun\.(spawn|\$)|"node:child_process"/, 'Bun.spawnSync(["true"]);'],
])("only src/%s may do this itself: %p", (folder, pattern, line) => {
  const usesIn = (tree) => usesOutside(tree, pattern, `src/${folder}`);
  test("holds", () => expect(usesIn(files)).toEqual([]));
  test("can fail", () => expect(usesIn({ "src/tools/a.ts": line })).toEqual(["src/tools/a.ts:1"]));
});

describe("an agent process loads no MCP SDK, YAML or config code", () => {
  const heavyLoads = (tree) =>
    chainsBetween(
      tree,
      ["src/model", "src/bootstrap/agent-process.ts"],
      ["@modelcontextprotocol", "yaml", "valibot", "src/config"],
    );

  test("holds", () => expect(heavyLoads(files)).toEqual([]));

  test("can fail, through any number of files", () => {
    const tree = {
      "src/model/loop.ts": 'import type { Config } from "../config/config.ts";\nimport { a } from "../tools/a.ts";',
      "src/tools/a.ts": 'export const a = () => import("@modelcontextprotocol/client");',
    };
    expect(heavyLoads(tree)).toEqual(["src/model/loop.ts -> src/tools/a.ts -> @modelcontextprotocol/client"]);
  });
});

test("workflows and expressions are loaded only by import()", () => {
  const eager = /^(?:import|export) (?!type )[^;]*"[./]+\/(workflow\/|expressions\/|([\w/]+\/)?workflow\.ts)/m;
  const outside = productFiles(files).filter((path) => !within(path, "src/workflow", "src/expressions"));
  expect(outside.filter((path) => eager.test(files[path]))).toEqual(["src/config/build/workflow.ts"]);
});

test("the gates see every import that Bun's parser sees", () => {
  const transpiler = new Bun.Transpiler({ loader: "ts" });
  const missed = productFiles(files).filter((path) => {
    const parsed = new Set(transpiler.scanImports(files[path]).map((found) => found.path));
    const loaded = importsOf(files, path).filter(({ typeOnly }) => !typeOnly);
    return new Set(loaded.map(({ target }) => target)).size < parsed.size;
  });
  expect(missed).toEqual([]);
});
