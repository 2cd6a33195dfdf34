import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";

const ROOT = join(import.meta.dir, "..");
const REPORT = join(ROOT, "dist/junit.xml");

/** By file, the tests that need a kernel feature or a privilege, which CI cannot install. It may skip no others. */
const MAY_BE_SKIPPED: Readonly<Record<string, RegExp>> = {
  "test/contract/processes-cgroup.test.ts": /./,
  "test/contract/processes.test.ts": /launcher ignored|as PID 1/,
  "test/contract/sandbox.test.ts": /only what is granted|in its cgroup/,
  "test/e2e/bounds.test.ts": /disk/,
  "test/e2e/chaos.test.ts": /PID 1|non-root|in a sandbox/,
  "test/e2e/durability.test.ts": /full disk/,
  "test/e2e/processes.test.ts": /only in the environment|non-root|as PID 1/,
  "test/e2e/sandbox.test.ts": /list of hosts|loopback of its own/,
  "test/e2e/static.test.ts": /as PID 1/,
  "test/e2e/store-faults.test.ts": /disk is full|no \/proc/,
};

function bun(...args: string[]): boolean {
  return Bun.spawnSync([process.execPath, ...args], { cwd: ROOT, stdio: ["ignore", "inherit", "inherit"] }).success;
}

interface Case {
  file: string;
  name: string;
  result: "passed" | "failed" | "skipped";
}

async function readCases(): Promise<Case[]> {
  if (!(await Bun.file(REPORT).exists())) return [];
  return readFileSync(REPORT, "utf8")
    .split("<testcase ")
    .slice(1)
    .map((xml) => ({
      file: / file="([^"]*)"/.exec(xml)?.[1] ?? "",
      name: [/ classname="([^"]*)"/, /^name="([^"]*)"/].map((field) => field.exec(xml)?.[1]).join(" "),
      result: /<(failure|error)\b/.test(xml) ? "failed" : xml.includes("<skipped") ? "skipped" : "passed",
    }));
}

function reportLeftOut(skipped: Case[]): void {
  for (const [file, cases] of Map.groupBy(skipped, ({ file }) => file)) {
    console.log(`left out: ${cases.length} in ${file}`);
  }
  if (!process.env.AGENTD_TEST_POSTGRES_URL) {
    console.log("The PostgreSQL suites were left out: set AGENTD_TEST_POSTGRES_URL, or use .ci/run.");
  }
}

rmSync(REPORT, { force: true });
const options = ["--timeout=60000", "--parallel", "--reporter=junit", `--reporter-outfile=${REPORT}`];
const ran = bun("scripts/build-static.ts") && bun("test", ...options, ...Bun.argv.slice(2));
const { passed = [], failed = [], skipped = [] } = Object.groupBy(await readCases(), ({ result }) => result);
reportLeftOut(skipped);
const unexpected = process.env.AGENTD_TEST_ALL
  ? skipped.filter(({ file, name }) => !MAY_BE_SKIPPED[file]?.test(name))
  : [];
for (const { file, name } of unexpected) console.log(`must not be skipped: ${file}: ${name}`);
const succeeded = ran && unexpected.length === 0;
// A failed build, or an error outside any test, leaves no failed case in the report.
console.log(`${passed.length} passed, ${succeeded ? 0 : Math.max(failed.length + unexpected.length, 1)} failed`);
process.exitCode = succeeded ? 0 : 1;
