import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { ROOT, run, start } from "../support/agentd.ts";
import { CHROMIUM, expectAccessible, useBrowser } from "../support/browser.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { call } from "../support/jobs.ts";
import { eventStream } from "../support/loopback.ts";
import { mcpHttp } from "../support/mcp.ts";
import { chatStream, mockModel } from "../support/model.ts";
import { as, json, team } from "../support/people.ts";
import { served } from "../support/served.ts";
import { until } from "../support/wait.ts";

const open = useBrowser();
const MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>';
const FRAMES = 40;
const UNAUTHORIZED = expect.stringContaining("status of 401");

async function startDemo() {
  const demo = Bun.spawn([process.execPath, join(ROOT, "scripts/demo-console/main.ts")], { stderr: "ignore" });
  defer(() => {
    demo.kill();
    return demo.exited;
  });
  const { value } = await demo.stdout.getReader().read();
  return /http\S+\/console/.exec(Buffer.from(value).toString())[0];
}

test("the page is small, needs no credential, and may run only its own script", async () => {
  const agentd = await served(["done"], ["--serve-bearer", "a-token"]);
  const page = await agentd.send("/console", { decompress: false, headers: { "accept-encoding": "gzip" } });
  expect(page.headers.get("content-encoding")).toBe("gzip");
  expect((await page.bytes()).length).toBeLessThan(150_000);
  const policy = page.headers.get("content-security-policy");
  expect(policy).toMatch(
    /^default-src 'none'; script-src 'sha256-[^' ]+'; style-src 'sha256-[^' ]+'; connect-src 'self';/,
  );
  expect(policy).toContain("frame-ancestors 'none'");
  const plain = await agentd.send("/console/", { decompress: false, headers: { "accept-encoding": "identity" } });
  expect(plain.url).toBe(`${agentd.url}/console`);
  expect(await plain.text()).toStartWith("<!doctype html>");
});

test("an operator can list only its own sessions, and an approver can start no agent", async () => {
  const { ask, send } = await team();
  await ask("app", "billing", "theirs");
  await ask("admin", "billing", "mine");
  expect((await json(send("/v1/sessions?mine=true", as("admin")))).sessions).toMatchObject([{ task: "mine" }]);
  expect((await json(send("/v1/sessions?mine=false", as("admin")))).sessions).toHaveLength(2);
  expect((await json(send("/v1/agents", as("billing-lead")))).agents).toMatchObject([{ can_start: false }]);
});

describe.skipIf(!CHROMIUM)("in a browser", () => {
  test("every screen of the demo is accessible, and does its work", async () => {
    const page = await open(await startDemo());
    const check = async (text) => {
      await page.shows(text);
      await expectAccessible(page);
    };

    await check("Where should this release go?");
    await page.getByLabel("beta").check();
    await page.getByLabel("Percent of accounts").fill("25");
    await page.button("Answer").click();
    await page.link("Run of support").click();
    await check("Asked for approval of fs.write_file");
    await page.button("Approve").press("Enter");
    await page.shows("My reply to ticket 4182 is done.");
    await page.visit("inbox");
    await page.shows("Nothing is waiting for you");
    await page.link("History").click();
    await check("A weekly list is useful");
    await page.link("Run of release").click();
    await page.shows('"percent":25');
    await page.link("Timeline").click();
    await check("rollout");

    await page.link("Runs").click();
    await check("how do I export invoices?");
    await page.getByLabel("Status").selectOption("Unsuccessful");
    await page.getByText("how do I export invoices?").waitFor({ state: "detached" });
    await page.getByRole("link", { name: "Ticket 4185" }).click();
    await check("Why it ended: model");
    await page.button("Retry").click();
    await page.shows("Attempt 2 began");

    await page.link("Agents").click();
    await page.getByText("Next firing").click();
    await check("Monthly budget");
    await page.visit("start?agent=digest");
    await check("Sums up the open tickets");
    await page.getByLabel("Input").fill("Only the urgent ones.");
    await page.button("Start run").click();
    await page.shows(/^Only the urgent ones\.$/);
    await page.link("Timeline").click();
    await page.shows("Count the open tickets in tickets.md.");

    await page.link("Chat").click();
    await check("Your recent conversations");
    await page.getByLabel("Message", { exact: true }).fill("I was charged twice");
    await page.keyboard.press("Enter");
    await check("reply-4182.md");
    await page.button("Cancel run").click();
    await page.button("Yes, cancel it").click();
    await page.shows("cancelled");

    await page.link("Schedules").click();
    await page.button("Pause").click();
    await check("paused");
    await page.button("Delete").click();
    await page.button("Delete for good").click();
    await page.shows("No schedules");

    await page.link("Notes").click();
    await page.button("Edit").click();
    await check("invoice-export");
    await page.getByLabel("Text of the note").fill("Use the API.");
    await page.button("Save").click();
    await page.shows("edited by anonymous");
    await page.shows("Use the API.");
    await page.button("Delete").click();
    await page.button("Delete for good").click();
    await check("No notes");

    await page.link("Spend").click();
    await page.getByText("Figures").click();
    await check("support, monthly");
    const { total } = await json(fetch(new URL("v1/usage", page.url())));
    await page.getByLabel("Period").selectOption("90");
    await page.shows(`$${total.cost_usd.toFixed(2)}`);
    expect(page.problems).toEqual([]);
  }, 120_000);

  test("a person signs in, sees markup as text and numbers whole, and has only their role's screens", async () => {
    const args = `{"key": "<b>key</b>", "text": ${JSON.stringify(`${MARKUP}\u202e\u{e0101}`)}}`;
    const script = [
      { calls: [["memory_save", args]] },
      { calls: [["math_calculate", '{"expression": "1", "id": 12345678901234567891, "sum": 123456789.123456789}']] },
      MARKUP,
    ];
    const agentd = await team({
      script,
      config: { memory: true, description: MARKUP, ask_tool: ["memory.save", "math.*"] },
    });
    const { run_id } = await agentd.ask("app", "billing", MARKUP);
    const page = await open(`${agentd.url}/console`);
    const signIn = async (token) => {
      await page.getByLabel("Token").fill(token);
      await page.keyboard.press("Enter");
    };
    const showsMarkup = async (place, title) => {
      await page.visit(place);
      await page.getByRole("heading", { name: title, exact: true }).waitFor();
      await page.shows(MARKUP);
      expect(await page.locator("body :is(img, script, b)").count()).toBe(0);
    };

    await signIn("wrong");
    await page.shows("The credential is missing or wrong.");
    await expectAccessible(page);
    await signIn(as("billing-lead").token);
    await showsMarkup("inbox", "Inbox");
    await page.shows("\\u202e\\udb40\\udd01");
    expect(await page.getByLabel("Sections").innerText()).toMatch(/^Inbox\s+1\s+waiting\s+Runs\s+Agents$/);
    expect(await page.evaluate(() => [document.cookie, localStorage.length])).toEqual(["", 0]);
    await page.button("Approve").click();
    await page.shows("12345678901234567891");
    await page.shows("123456789.123456789");
    await page.getByLabel("Reason").fill(MARKUP);
    await page.keyboard.press("Enter");
    await page.button("Deny").click();
    await page.shows("Nothing is waiting for you");
    expect((await json(agentd.send("/v1/approvals?status=denied", as("admin")))).approvals).toMatchObject([
      { decided_by: "billing-lead", reason: MARKUP },
    ]);

    await page.button("Sign out").click();
    await signIn(as("admin").token);
    await showsMarkup("runs", "Runs");
    await showsMarkup(`runs/${run_id}`, "Partial result");
    await showsMarkup("notes", "<b>key</b>");
    await showsMarkup("agents", "Agents");
    // Chromium itself reports the two refusals: of the first look at /v1/me, and of the wrong token.
    expect(page.problems).toEqual([UNAUTHORIZED, UNAUTHORIZED]);

    await page.visit("runs/missing");
    await page.shows("There is no run missing. Check the address");
    agentd.kill("SIGKILL");
    await page.visit("runs");
    await page.shows("agentd does not answer.");
  });

  test("a chat answers a question, and shows a reply as it is written and then whole", async () => {
    const rest = Promise.withResolvers();
    async function* slowly() {
      const content = `So far${" so good".repeat(40)}`;
      yield `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content } }] })}\n\n`;
      await rest.promise;
      yield await chatStream({ text: ", and the end." }).text();
    }
    const agentd = await served(
      ({ turn }) =>
        turn === 0
          ? call("human_ask", { question: "Which city?" })
          : eventStream(ReadableStream.from(slowly()).pipeThrough(new TextEncoderStream())),
      ["--enable-questions", "--store", join(tempDir(), "runs.db")],
    );
    const page = await open(`${agentd.url}/agents/agentd/console#/chat`);
    await page.getByLabel("Message", { exact: true }).fill("Hello");
    await page.button("Send").click();
    await page.getByLabel("Answer").fill("Lisbon");
    await page.button("Answer").click();
    await page.shows("So far so good");
    expect(agentd.requests.at(-1).results.join()).toContain("Lisbon");
    rest.resolve();
    await page.shows("so good, and the end.");
    await page.button("Cancel run").waitFor({ state: "detached" });
    await page.reload();
    await page.shows("so good, and the end.");
    expect(page.problems).toEqual([]);
  });

  test("a chat shows the question that a server holds its call open for", async () => {
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const question = { method: "elicitation/create", params: { message: "Who?", requestedSchema } };
    const mcp = mcpHttp({
      era: "2025",
      tools: { who: async (_, { ask }) => `Hi ${(await ask(question)).content.name}` },
    });
    const args = ["--enable-questions", "--store", join(tempDir(), "runs.db"), ...mcp.args];
    const agentd = await served(({ results }) => results[0] ?? call("fx_who"), args);
    const page = await open(`${agentd.url}/console#/chat`);
    await page.getByLabel("Message", { exact: true }).fill("Greet me");
    await page.button("Send").click();
    await page.getByLabel("name").fill("Ada");
    await page.button("Answer").click();
    await page.shows("Hi Ada");
  });

  test("agentd console shows every agent of a store to whoever has its link, and starts no run", async () => {
    const agentd = await team();
    await agentd.ask("app", "support", "a ticket");
    const waiting = await agentd.ask("app", "billing", "calculate the total");
    const job = await run([
      "run",
      "calculate alone",
      "--agent-name",
      "solo",
      "--ask-tool",
      "math.*",
      ...mockModel([call("math_calculate", { expression: "1" })]).args,
      ...agentd.storeArgs,
    ]);
    const viewer = start(["console", ...agentd.storeArgs]);
    const [link, origin, token] = await until(
      () => /^(http:\/\/127\.0\.0\.1:\d+)\S+token=(\w+)(?=\n)/.exec(viewer.stdout),
      "a link",
    );
    expect((await fetch(`${origin}/v1/runs`)).status).toBe(401);
    const init = { method: "POST", headers: { authorization: `Bearer ${token}` } };
    expect((await fetch(`${origin}/v1/agents/billing/runs`, init)).status).toBe(409);

    const page = await open(link);
    await page.button("Approve").click();
    expect(page.url()).not.toContain(token);
    await page.link("Runs").click();
    await page.shows("a ticket");
    await page.getByLabel("Agent").selectOption("billing");
    await page.getByText("a ticket").waitFor({ state: "detached" });
    await page.link("calculate the total").click();
    await page.shows("The request was approved by console");
    await page.getByRole("heading", { name: "Result" }).waitFor();
    expect(page.url()).toEndWith(waiting.run_id);
    expect(await page.link("Chat").count()).toBe(0);
    await page.visit(`runs/${job.stdout.trim()}`);
    await page.shows("Nobody will continue this run");
    await page.button("Cancel run").click();
    await page.button("Yes, cancel it").click();
    await page.shows("Ended as cancelled");
    expect(page.problems).toEqual([]);

    viewer.kill("SIGINT");
    expect(await viewer.exited).toMatchObject({ code: 0, stderr: expect.not.stringContaining(token) });
  });

  test("a run of 5,000 steps scrolls within a frame's time, with few rows in the page", async () => {
    const step = { tool: "math.calculate", with: { expression: "${{ item }} + 1000000" } };
    const steps = [{ foreach: "input", max: 5000, concurrency: 32, do: [step] }];
    const dir = tempDir({
      "flow.json": JSON.stringify({ steps, output: "done" }),
      "items.json": JSON.stringify([...Array(5000).keys()]),
    });
    const store = ["--store", join(dir, "runs.db")];
    const job = await run(["--workflow", "flow.json", "--input", "@items.json", "--run-id", "long", ...store], {
      cwd: dir,
    });
    expect(job.code, job.stderr.slice(-500)).toBe(0);
    const viewer = start(["console", ...store]);
    const page = await open(await until(() => viewer.stdout.trim(), "a link"));
    await page.shows("Inbox");
    await page.visit("runs/long");
    await page.shows("0 + 1000000");
    await page.waitForFunction(() => {
      scrollTo(0, document.body.scrollHeight);
      return document.body.textContent.includes("4999 + 1000000");
    });
    // CPU time, since the time between frames depends on what else the machine does.
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
    const cpuMs = async () =>
      (await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value * 1000;
    for (const view of ["Transcript", "Timeline"]) {
      await page.link(view).click();
      await page.getByRole("region", { name: view }).waitFor();
      await page.waitForFunction(() => {
        scrollTo(0, document.body.scrollHeight / 2);
        return document.elementFromPoint(700, 400).closest(".line, .span");
      });
      const before = await cpuMs();
      const blankFrames = await page.evaluate(async (frames) => {
        let blank = 0;
        for (let frame = 0; frame < frames; frame++) {
          scrollBy(0, 120);
          await new Promise(requestAnimationFrame);
          if (!document.elementFromPoint(700, 400).closest(".line, .span")) blank++;
        }
        return blank;
      }, FRAMES);
      const perFrame = ((await cpuMs()) - before) / FRAMES;
      if (process.env.AGENTD_TEST_TIMINGS) console.log(`${view}: ${perFrame.toFixed(1)} ms of CPU a frame`);
      expect(perFrame).toBeLessThan(1000 / 60);
      expect(blankFrames).toBe(0);
      expect(await page.locator("*").count()).toBeLessThan(2000);
    }
    expect(page.problems).toEqual([]);
  }, 120_000);
});
