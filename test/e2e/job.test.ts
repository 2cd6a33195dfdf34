import { describe, expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AGENTD, run } from "../support/agentd.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { call, failing, job } from "../support/jobs.ts";
import { mcpHttp } from "../support/mcp.ts";
import { mockModel } from "../support/model.ts";

describe("input and output", () => {
  test("inputs reach the model whole, marked as untrusted, with nothing expanded", async () => {
    const dir = tempDir({ "a.txt": "from a file, é" });
    const agentd = await job(["ok"], ["--input", "${HOME} literal", "--input", "@a.txt", "--input", "-"], {
      cwd: dir,
      stdin: "from stdin",
    });
    const inputs = [...agentd.requests[0].userText.matchAll(/<(untrusted-input-\w+) [^>]*>\n(.*)\n<\/\1>/g)];
    expect(inputs.map((match) => match[2])).toEqual(["${HOME} literal", "from a file, é", "from stdin"]);
  });

  test("--json is an envelope, for a failure too", async () => {
    const done = JSON.parse((await job(["hello"], ["--json", "--run-id", "r-1"])).stdout);
    expect(done).toMatchObject({
      run_id: "r-1",
      status: "completed",
      result: "hello",
      usage: { input_tokens: 100, model_calls: 1 },
    });
    expect(JSON.parse((await job([failing(400)], ["--json"])).stdout)).toMatchObject({
      status: "failed",
      reason: "model",
      result: null,
    });
  });

  test.each([0o600, 0o666])(
    "--output-file keeps the mode %i, and a failure leaves the last good file",
    async (mode) => {
      const dir = tempDir();
      const file = join(dir, "out.md");
      writeFileSync(file, "old");
      chmodSync(file, mode);
      await job(["new"], ["--output-file", file]);
      await job([failing(400)], ["--output-file", file]);
      expect([readFileSync(file, "utf8"), statSync(file).mode & 0o777, readdirSync(dir)]).toEqual([
        "new\n",
        mode,
        ["out.md"],
      ]);
    },
  );

  test("--output-file keeps its last good content when the result is partial", async () => {
    const file = join(tempDir({ "out.md": "good\n" }), "out.md");
    const { code } = await job(
      [{ text: "half", finish: "length" }],
      ["--output-file", file, "--budget-exit-code", "42"],
    );
    expect([code, readFileSync(file, "utf8")]).toEqual([42, "good\n"]);
  });

  test("a job writes nothing to disk", async () => {
    const dir = tempDir();
    await job([call("math_calculate", { expression: "1" }), "ok"], [], {
      cwd: dir,
      env: { HOME: dir, TMPDIR: dir, DATABASE_URL: join(dir, "db") },
    });
    expect(readdirSync(dir)).toEqual([]);
  });

  test("a result of several megabytes arrives whole through a slow pipe", async () => {
    const text = "0123456789é\n".repeat(400_000);
    const model = mockModel([text]);
    const pipeline = `("$0" "$@"; echo "exit $?" >&2) | (sleep 0.3; dd bs=4096 status=none)`;
    const agentd = await run(["--instruction", "Write.", ...model.args], { wrapper: ["sh", "-c", pipeline] });
    expect(agentd.stderr).toEndWith("exit 0\n");
    expect(Bun.hash(agentd.stdout)).toBe(Bun.hash(text));
  });

  test("a result that cannot be delivered is not a success", async () => {
    const model = mockModel(["lost"]);
    const child = Bun.spawn([AGENTD, "--instruction", "Write.", ...model.args], {
      env: {},
      stdout: Bun.file("/dev/full"),
      stderr: "pipe",
    });
    defer(() => child.kill());
    expect(await child.exited).toBe(1);
    expect(await child.stderr.text()).toContain("the result was not delivered");
  });

  test("a variable that a job does not use is skipped", async () => {
    expect((await job(["ok"], [], { env: { AUTH_MODE: "ldap", AGENT_INTERVAL: "soon" } })).code).toBe(0);
  });

  test("--model-param reaches the request", async () => {
    const { requests } = await job(["ok"], ["--model-param", "temperature=0.2", "--model-param", 'stop=["END"]']);
    expect(requests[0].body).toMatchObject({ temperature: 0.2, stop: ["END"] });
  });
});

describe("tool calls", () => {
  test("a turn's calls run side by side, and their results keep the order of the calls", async () => {
    const arrived = [];
    const allArrived = Promise.withResolvers();
    const meet = async ({ n }) => {
      if (arrived.push(n) === 8) allArrived.resolve();
      await allArrived.promise;
      await Bun.sleep(8 - n);
      return `met ${n}`;
    };
    const numbers = [0, 1, 2, 3, 4, 5, 6, 7];
    const agentd = await job(
      [{ calls: numbers.map((n) => ["fx_meet", { n }]) }, "ok"],
      mcpHttp({ tools: { meet } }).args,
    );
    expect(agentd.requests[1].results).toEqual(numbers.map((n) => `met ${n}`));
  });

  test("broken arguments and unknown tools go back to the model as errors", async () => {
    const calls = [
      ["math_calculate", '{"expression": '],
      ["math_calculate", "[1]"],
      ["math_calculate", {}],
      ["nope", {}],
      ["system_current_time", ""],
    ];
    const { code, requests } = await job([{ calls }, "ok"]);
    expect(code).toBe(0);
    const expected = [
      /not valid JSON/,
      /must be a JSON object/,
      /Invalid arguments[\s\S]*expression/,
      /no tool named nope/,
      /^\d{4}-\d\d-\d\dT.*Z$/,
    ];
    expect(requests[1].results).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });

  test("a retried run repeats its idempotency keys, and equal calls within a run do not share one", async () => {
    const mcp = mcpHttp();
    const script = [call("fx_counter", { a: 1, b: 2 }), call("fx_counter", { b: 2, a: 1 }), "ok"];
    for (const id of ["job-1", "job-1", "job-2"]) await job(script, [...mcp.args, "--run-id", id]);
    const keys = mcp.calls.map(({ meta }) => meta["agent/idempotency_key"]);
    expect(keys.slice(2, 4)).toEqual(keys.slice(0, 2));
    expect(new Set(keys).size).toBe(4);
  });

  test("a call that timed out is of unknown outcome, and its repeat reuses the key", async () => {
    const mcp = mcpHttp();
    const { requests } = await job(
      [call("fx_sleep"), call("fx_sleep"), "ok"],
      [...mcp.args, "--tool-timeout", "300ms"],
    );
    expect(requests[1].results[0]).toStartWith("Outcome unknown");
    expect(new Set(mcp.calls.map(({ meta }) => meta["agent/idempotency_key"])).size).toBe(1);
  });

  test("a large result is cut on a character, and result.read gives all the rest", async () => {
    const text = Array.from({ length: 20_000 }, (_, n) => `${n}😀`).join("");
    const marker = /\n\[Cut at .* with (\{.*\})\.\]$/;
    const script = ({ turn, results }) => {
      const more = marker.exec(results.at(-1) ?? "");
      return turn === 0 ? call("fx_long") : more ? call("result_read", more[1]) : "read";
    };
    const agentd = await job(script, [...mcpHttp({ tools: { long: () => text } }).args, "--context-window", "1000000"]);
    const { results } = agentd.requests.at(-1);
    expect(Math.max(...results.map((result) => Buffer.byteLength(result)))).toBeLessThanOrEqual(65_536);
    expect(results.map((result) => result.replace(marker, "")).join("")).toBe(text);
  });

  test("resource.read reads from the server that has the resource", async () => {
    const servers = [mcpHttp({ name: "a" }), mcpHttp({ name: "b", resources: { "note://1": "found" } })];
    const { requests } = await job(
      [call("resource_read", { uri: "note://1" }), "ok"],
      servers.flatMap(({ args }) => args),
    );
    expect(requests[1].results).toEqual(["found"]);
  });

  test("with 500 tools the prefix stays small, and the rest are found and called", async () => {
    const tools = Object.fromEntries(
      Array.from({ length: 500 }, (_, n) => [
        `tool${n}`,
        { description: `Handles topic${n} requests`, run: () => `ran ${n}` },
      ]),
    );
    const script = [
      call("tool_search", { query: "topic417" }),
      call("tool_call", { name: "fx_tool417", arguments: {} }),
      call("tool_call", { name: "fx_tool418", arguments: {} }),
      "ok",
    ];
    const agentd = await job(script, [...mcpHttp({ tools }).args, "--deny-tool", "fx.tool418"]);
    const { results, tools: declared } = agentd.requests[3];
    expect(declared).toHaveLength(30);
    expect(results).toEqual([
      expect.stringContaining('"name":"fx_tool417"'),
      "ran 417",
      expect.stringContaining("Denied by policy"),
    ]);
    expect(new Set(agentd.named("model.call.completed").map((event) => event.prefix_sha256)).size).toBe(1);
  });
});

describe("loops", () => {
  test("the third equal result carries a warning, and the sixth ends the run", async () => {
    const agentd = await job([{ text: "Still trying.", ...call("fx_echo", { text: "same" }) }], mcpHttp().args);
    expect([agentd.code, agentd.stdout, agentd.requests.length]).toEqual([3, "Still trying.\n", 6]);
    expect(agentd.requests[3].results.map((result) => result.includes("Warning"))).toEqual([false, false, true]);
  });

  test("polling whose result changes is not a loop", async () => {
    const poll = {
      calls: [
        ["fx_echo", { text: "wait" }],
        ["fx_counter", {}],
      ],
    };
    const agentd = await job(({ turn }) => (turn < 10 ? poll : "ready"), mcpHttp().args);
    expect([agentd.code, agentd.named("loop.warned")]).toEqual([0, []]);
  });
});

test("the prefix hash holds across steps and runs, and follows the instruction", async () => {
  const hashes = async (instruction, input) => {
    const model = mockModel([call("system_current_time"), "ok"]);
    const agentd = await run(["--instruction", instruction, "--input", input, ...model.args]);
    return agentd.named("model.call.completed").map((event) => event.prefix_sha256);
  };
  const same = [...(await hashes("One task.", "a")), ...(await hashes("One task.", "b"))];
  expect([same.length, new Set(same).size]).toEqual([4, 1]);
  expect(same).not.toContain((await hashes("Another task.", "a"))[0]);
});

describe("exec.run", () => {
  const enable = ["--enable-exec", "/bin/echo,/bin/sh"];
  const resultOf = async (argv, args = []) =>
    (await job([call("exec_run", { argv }), "ok"], [...enable, ...args])).requests[1].results[0];

  test("is off unless a program is named", async () => {
    expect((await job(["ok"])).requests[0].tools).not.toContain("exec_run");
  });

  test("passes arguments as text, with no shell", async () => {
    const file = join(tempDir(), "made");
    expect(await resultOf(["echo", `$(touch ${file}); *`])).toContain(`stdout:\n$(touch ${file}); *`);
    expect(existsSync(file)).toBe(false);
  });

  test("refuses any other program", async () => {
    expect(await resultOf(["/usr/bin/id"])).toContain("not an allowed program");
  });

  test("reports the exit code and stderr", async () => {
    expect(await resultOf(["sh", "-c", "echo oops >&2; exit 3"])).toMatch(/code 3[\s\S]*stderr:[\s\S]*oops/);
  });

  test("stops a program at its time limit, and at its output cap", async () => {
    expect(await resultOf(["sh", "-c", "trap '' TERM; sleep 600"], ["--tool-timeout", "200ms"])).toContain(
      "time limit",
    );
    expect(await resultOf(["sh", "-c", "yes"])).toContain("writing over 1048576 bytes");
  });
});
