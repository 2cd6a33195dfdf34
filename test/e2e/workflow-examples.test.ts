import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { call } from "../support/jobs.ts";
import { forEachKill, runKilled } from "../support/kills.ts";
import { mockModel } from "../support/model.ts";
import { localNpx } from "../support/npx.ts";

function runExample(example, { env, args = [], script, settle }, killAt) {
  const job = ["--config", join(ROOT, "examples", example, "agent.yaml"), ...mockModel(script).args, ...args];
  return runKilled({ job, settle, env: { ...localNpx(), ...env } }, killAt);
}

async function publish(killAt) {
  const dir = tempDir({
    "drafts/a.md": "Done.",
    "drafts/b.md": "Only an outline",
    "drafts/c.md": "Rude.",
    "published/old.md": "",
  });
  const script = ({ userText }) =>
    JSON.stringify({ finished: !userText.includes("Only an outline"), summary: "An article." });
  function settle({ id, question, schema }) {
    const answer = schema ? ["--answer", JSON.stringify({ happened: existsSync(join(dir, "published/a.md")) })] : [];
    return question.includes("c.md") ? ["approval", "deny", id] : ["approval", "approve", id, ...answer];
  }
  const { outcome, atKill } = await runExample("publish", { env: { SITE_DIR: dir }, script, settle }, killAt);
  expect(JSON.parse(outcome.result)).toEqual({
    published: ["a.md"],
    unfinished: ["b.md"],
    held_back: [["c.md", expect.stringContaining("denied it")]],
  });
  expect(readdirSync(join(dir, "published")).sort()).toEqual(["a.md", "old.md"]);
  return atKill;
}

async function fixCi(killAt) {
  const dir = tempDir({ "sum.ts": "a - b" });
  const read = (name) => readFileSync(join(dir, name), "utf8");
  const script = ({ userText, results }) => {
    const content = userText.includes("still wrong") ? "a + b" : "a * b";
    return results.at(-1)?.includes("wrote")
      ? `Wrote ${content}.`
      : call("repo_write_file", { path: "sum.ts", content });
  };
  const build = () => JSON.stringify({ passed: read("sum.ts") === "a + b", log: "still wrong" });
  const settle = () => ["run", "signal", read(".build-request"), "ci", build()];
  const args = ["--input", '{"failure": "expected 3"}'];
  const { outcome, atKill } = await runExample("fix-ci", { env: { REPO_DIR: dir }, args, script, settle }, killAt);
  expect([outcome.result, read(".build-request")]).toEqual(["Wrote a + b.", ""]);
  return atKill;
}

test.each([
  ["publish moves the approved drafts", publish],
  ["fix-ci tries again until the build passes", fixCi],
])("%s, though it is killed on the way", (_name, finish) => forEachKill(35, finish), 600_000);
