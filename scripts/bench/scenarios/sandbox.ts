import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SANDBOX_RUNTIME } from "../contenders.ts";
import { FINAL_ANSWER, HOME, timeJob } from "../measure.ts";
import { median } from "../report.ts";
import { type Contender, figuresOfOneRun } from "../scenario.ts";

const ROUNDS = 21;
const TRUE = "/bin/true";
const WORK = join(HOME, "work");
const SRT = join(SANDBOX_RUNTIME, "node_modules/@anthropic-ai/sandbox-runtime/dist");
const SRT_SETTINGS = {
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: [WORK], denyWrite: [] },
};
const BUBBLEWRAP = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--bind", WORK, WORK];

interface SandboxManager {
  initialize(settings: object): Promise<void>;
  wrapWithSandbox(command: string): Promise<string>;
  reset(): Promise<void>;
}

const WAYS = [
  { way: "plain", title: "with no sandbox" },
  { way: "sandbox", title: "in the sandbox" },
  { way: "hosts", title: "in the sandbox, with a list of hosts" },
  { way: "bubblewrap", title: "through bubblewrap" },
  { way: "library", title: "through sandbox-runtime, already started as a library" },
  { way: "srt", title: "through sandbox-runtime's srt command" },
] as const;
type Way = (typeof WAYS)[number]["way"];
/** Each is timed from the model's reply to its next request. By the third, nothing is being loaded. */
const CALLS = { first: 1, third: 3 };
const ROWS = Object.entries(CALLS).flatMap(([ordinal, step]) =>
  WAYS.map(({ way, title }) => ({
    figure: `${way} ${step}`,
    title: `A job's ${ordinal} command, ${title}`,
    way,
    step,
  })),
);

/** When each of a job's model requests came. */
async function timeCalls(contender: Contender, argv: readonly string[], sandbox?: object): Promise<number[]> {
  const file = join(HOME, "sandbox.json");
  const config = JSON.stringify({ sandbox, commands: { timed: { argv, cwd: WORK } } });
  // A peer's shell script is not to be read as references.
  writeFileSync(
    file,
    config.replace(/\$\{/g, (start) => `$${start}`),
  );
  const times: number[] = [];
  await timeJob(contender, {
    tools: [],
    toolCalls: 0,
    flags: ["--config", file],
    script({ step, body }) {
      times.push(performance.now());
      if (body.split("exited with code 0").length <= step) return `${argv[0]} failed: ${body.slice(-500)}`;
      return step < CALLS.third ? [{ tool: "command_timed", input: { step } }] : FINAL_ANSWER;
    },
  });
  return times;
}

/** agentd starts the peers too, so that every row holds the same keeper and model call. */
async function measure(contender: Contender): Promise<Record<string, number> | undefined> {
  if (!existsSync(SRT) || !["bwrap", "socat", "rg", "node"].every((name) => Bun.which(name))) return undefined;
  mkdirSync(WORK, { recursive: true });
  const settings = join(HOME, "srt.json");
  writeFileSync(settings, JSON.stringify(SRT_SETTINGS));
  // It protects files of the directory that it is called in.
  const startedIn = process.cwd();
  process.chdir(WORK);
  const { SandboxManager: manager }: { SandboxManager: SandboxManager } = await import(join(SRT, "index.js"));
  await manager.initialize(SRT_SETTINGS);
  try {
    const calls: Record<Way, () => Promise<number[]>> = {
      plain: () => timeCalls(contender, [TRUE]),
      sandbox: () => timeCalls(contender, [TRUE], { write: WORK }),
      hosts: () => timeCalls(contender, [TRUE], { write: WORK, network: ["example.invalid"] }),
      bubblewrap: () => timeCalls(contender, [...BUBBLEWRAP, "--dev", "/dev", "--proc", "/proc", TRUE]),
      library: async () => timeCalls(contender, ["sh", "-c", await manager.wrapWithSandbox(TRUE)]),
      srt: () => timeCalls(contender, ["node", join(SRT, "cli.js"), "--settings", settings, TRUE]),
    };
    const jobs: { way: Way; times: number[] }[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      for (const { way } of WAYS) jobs.push({ way, times: await calls[way]() });
    }
    const medianOf = (way: Way, step: number): number =>
      median(jobs.filter((job) => job.way === way).map(({ times }) => (times[step] ?? 0) - (times[step - 1] ?? 0))) ??
      0;
    return Object.fromEntries(ROWS.map(({ figure, way, step }) => [figure, medianOf(way, step)]));
  } finally {
    await manager.reset();
    process.chdir(startedIn);
  }
}

export default figuresOfOneRun(
  measure,
  ROWS.map(({ figure, title }) => ({ figure, title, unit: "ms" })),
);
