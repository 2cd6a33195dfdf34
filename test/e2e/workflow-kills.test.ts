import { expect, test } from "bun:test";
import { join } from "node:path";
import * as fc from "fast-check";
import { runDeferred, tempDir } from "../support/cleanup.ts";
import { call, failing } from "../support/jobs.ts";
import { forEachKill, runKilled } from "../support/kills.ts";
import { mcpHttp } from "../support/mcp.ts";
import { mockModel } from "../support/model.ts";
import { randomWorkflows } from "../support/random-workflows.ts";

const KINDS = ["agent", "approval", "foreach", "loop", "parallel", "set", "stop", "switch", "tool", "wait"];
const MAX_TOKENS = 1_000_000;

const keyOf = (meta) => JSON.stringify(meta).match(/idempotency.key":"([^"]+)/i)[1];
const giving = (value) => ({ content: [{ type: "text", text: "see the data" }], structuredContent: value });
const echo = (args) => Bun.sleep(args.ms ?? 0).then(() => giving(args));

const taskOf = ({ userText }) => userText.match(/\b(go|garble|fail|spend)\b|\{"v".*\}/g);

function script(request) {
  const [instruction, input] = taskOf(request);
  if (instruction === "fail") return failing(400);
  if (instruction === "spend")
    return {
      ...call("math_calculate", { expression: "1" }),
      usage: { prompt_tokens: MAX_TOKENS, completion_tokens: 1 },
    };
  return instruction === "garble" && request.turn === 0 ? call("fx_read", input) : input;
}

/** One run, with servers of its own. Tool calls and model calls come back as lines. */
async function observe(document, killAt) {
  const file = join(tempDir({ "w.json": JSON.stringify(document) }), "w.json");
  const flaky = ({ fails }) => {
    const tries = Number(keyOf(mcp.calls.at(-1).meta).split("-").at(-1));
    return tries > fails ? giving({ tries }) : { content: [{ type: "text", text: `failure ${tries}` }], isError: true };
  };
  const tools = { write: echo, read: { run: echo, annotations: { readOnlyHint: true } }, flaky, forbidden: echo };
  const mcp = mcpHttp({ tools, standardTools: false });
  const model = mockModel(script);

  /** An operator who knows what the server got. A call that failed had no effect. */
  function settle({ id, kind, tool, name, path, schema }, journal) {
    if (kind === "signal") return ["run", "signal", "r", name, '"sent"'];
    if (!schema) return ["approval", tool === "fx.forbidden" ? "deny" : "approve", id];
    const sent = journal.findLast((entry) => entry.type === "call" && entry.path === path);
    const got = mcp.calls.find(({ name, meta }) => name === "write" && keyOf(meta) === sent.idempotency_key);
    return ["approval", "approve", id, "--answer", JSON.stringify({ happened: got !== undefined, result: got?.args })];
  }

  const flags = ["--ask-tool", "fx.forbidden", "--max-tokens", String(MAX_TOKENS)];
  const job = ["--workflow", file, ...mcp.args, ...model.args, ...flags];
  const { outcome, ...journals } = await runKilled({ job, settle }, killAt);
  const { status, reason, detail, result } = outcome;
  // Timing decides which step is first to a `once` key, and how an agent's equal calls are numbered.
  const hasOwnKey = ({ name, args }) => name === "flaky" || (name === "write" && args.ms);
  const calls = [
    ...mcp.calls.map((each) => [each.name, each.args, hasOwnKey(each) && keyOf(each.meta)]),
    ...model.requests.map((request) => ["model", ...taskOf(request), request.turn]),
  ].map((each) => JSON.stringify(each));
  await runDeferred();
  return { ...journals, calls, ending: { status, reason, detail, result } };
}

/** The names of the calls that have no answer at the end of `journal`. */
function inFlight(journal, isWanted) {
  const open = new Map();
  for (const { type, path, call, tool, event } of journal) {
    if (type === "call") open.set(path, { call, name: tool.slice("fx.".length) });
    else if (event?.event === "model.call.started") open.set(path, { name: "model" });
    else if (["result", "reply", "model_failure"].includes(type)) open.delete(path);
  }
  return [...open.values()].filter(isWanted).map(({ name }) => name);
}

/** An agent's tool call is never sent again: its model is told that the outcome is unknown. */
const isAgents = ({ call }) => call?.includes(".");
const mayRepeat = (open) => open.name !== "write" && !isAgents(open);
const namesOf = (calls) => calls.map((line) => JSON.parse(line)[0]);
const without = (list, others) =>
  others.reduce((left, other) => (left.includes(other) ? left.toSpliced(left.indexOf(other), 1) : left), list);

test("random workflows end the same way after a kill, and repeat only a call in flight", async () => {
  const numRuns = Number(process.env.AGENTD_TEST_WORKFLOWS ?? 2);
  const kinds = new Set();
  for (const document of await fc.sample(randomWorkflows, { seed: 127, numRuns })) {
    const unbroken = await observe(document);
    for (const { type, kind, skipped } of unbroken.journal) if (type === "step_ended" && !skipped) kinds.add(kind);
    await forEachKill(30, async (entry) => {
      const { ending, calls, atKill } = await observe(document, entry);
      expect(atKill.length >= entry || atKill.at(-1).type === "ended").toBe(true);
      const where = `after entry ${entry} of ${JSON.stringify(document)}`;
      expect(ending, where).toEqual(unbroken.ending);
      expect(unbroken.calls, where).toEqual(expect.arrayContaining(calls));
      expect(without(namesOf(without(calls, unbroken.calls)), inFlight(atKill, mayRepeat)), where).toEqual([]);
      expect(without(namesOf(without(unbroken.calls, calls)), inFlight(atKill, isAgents)), where).toEqual([]);
      return atKill;
    });
  }
  expect(without(KINDS, [...kinds])).toEqual([]);
}, 1_200_000);
