import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../support/agentd.ts";
import { listen } from "../support/auth-servers.ts";
import { tempDir } from "../support/cleanup.ts";
import { as, json, team } from "../support/people.ts";
import { POSTGRES_URL, postgresStoreUrl } from "../support/postgres.ts";
import { until } from "../support/wait.ts";

const PUBLIC = "https://agents.example";
const MARKUP = "</pre><script>alert(1)</script>\u202e";

/** A team that posts to a JSON and a Slack webhook. `links(n)` gives the paths in the first `n` JSON posts. */
async function notifying({ config, ...options } = {}) {
  const hook = listen();
  const events = ["approval.requested"];
  const notify = ["json", "slack"].map((format) => ({ url: `\${HOOK:-${hook.origin}}/${format}`, format, events }));
  const args = ["--log-level", "debug", "--log-content"];
  const agentd = await team({ ...options, args, config: { notify, serve_public_url: PUBLIC, ...config } });
  const posts = (format) =>
    hook.requests.filter(({ path }) => path === `/${format}`).map(({ body }) => JSON.parse(body));
  async function links(count) {
    await until(() => posts("json").length >= count);
    return posts("json").map(({ approval_url }) => approval_url.replace(PUBLIC, ""));
  }
  const submit = (link, fields, headers) =>
    agentd.send(link, { method: "POST", body: new URLSearchParams(fields), headers });
  const history = async () => (await json(agentd.send("/v1/approvals?all=true", as("admin")))).approvals.reverse();
  return Object.assign(agentd, { posts, links, submit, history });
}

const idOf = (link) => /\/(\w+)\?/.exec(link)[1];

test("a link shows all of a run's calls as text, decides them once, and is kept nowhere", async () => {
  const calls = [MARKUP, "2 + 2"].map((expression) => ["math_calculate", { expression }]);
  const agentd = await notifying({ script: ({ turn }) => (turn === 0 ? { calls } : "done") });
  const { send, submit, history } = agentd;
  const { run_id } = await agentd.ask("app", "billing", "go");
  const [link, other] = await agentd.links(2);
  const slack = await until(() => agentd.posts("slack")[0]);
  expect([slack.text.split("\n").at(-1), slack.blocks[1].text.text]).toEqual([
    PUBLIC + link,
    `<${PUBLIC}${link}|Review and decide>`,
  ]);

  const both = {
    [`decision.${idOf(link)}`]: "denied",
    [`reason.${idOf(link)}`]: "not\r\nthat",
    [`decision.${idOf(other)}`]: "approved",
  };
  const opened = await send(`${link}&${new URLSearchParams(both)}`);
  const page = await opened.text();
  expect(page).toContain("&lt;/pre&gt;&lt;script&gt;alert(1)&lt;/script&gt;\\u202e");
  expect(page).toContain("2 + 2");
  expect(page).not.toContain("<script");
  expect(Object.fromEntries(opened.headers)).toMatchObject({
    "content-security-policy": expect.stringMatching(/^default-src 'none'; style-src 'sha256-.*frame-ancestors 'none'/),
    "referrer-policy": "strict-origin",
    "cache-control": "no-store",
  });

  const refusals = [
    submit(
      link.replace(/.$/, (last) => (last === "0" ? "1" : "0")),
      both,
    ),
    submit(link.replace(idOf(link), idOf(other)), both),
    submit(link.replace(/\?.*/, ""), both),
    submit(`/agents/support${link}`, both),
    submit(link, both, { origin: "https://other.example" }),
    submit(link, { [`decision.${idOf(other)}`]: "approved" }),
    submit(link, { ...both, [`reason.${idOf(other)}`]: "x".repeat(5000) }),
  ];
  expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([404, 404, 404, 404, 403, 400, 400]);
  expect((await history()).map(({ status }) => status)).toEqual(["pending", "pending"]);

  expect((await submit(link, both, { origin: PUBLIC })).status).toBe(200);
  const used = await submit(link, { [`decision.${idOf(link)}`]: "approved" });
  expect([used.status, await used.text()]).toEqual([410, expect.not.stringContaining("alert(1)")]);
  expect(await history()).toMatchObject([
    { status: "denied", reason: "not\nthat", decided_by: "link" },
    { status: "approved", decided_by: "link" },
  ]);

  const events = await (await send(`/v1/runs/${run_id}/events`, as("app"))).text();
  const files = readdirSync(agentd.dir).map((name) => readFileSync(join(agentd.dir, name), "latin1"));
  expect(events).toContain("run.completed");
  expect(agentd.stderr).toContain(`/approve/${idOf(link)}`);
  for (const text of [events, agentd.stderr, JSON.stringify(agentd.requests), ...files]) {
    expect(text.includes(link.split("=")[1])).toBe(false);
  }
});

test("a link decides nothing of another run, and nothing once it has expired", async () => {
  const agents = { billing: { instruction: "Bill." }, support: { instruction: "Help.", approval_timeout: "300ms" } };
  const agentd = await notifying({ config: { agents } });
  for (const agent of ["billing", "billing", "support"]) await agentd.ask("app", agent, "calculate");
  const links = await agentd.links(3);
  const approveAll = Object.fromEntries(links.map((link) => [`decision.${idOf(link)}`, "approved"]));
  await until(async () => (await agentd.history())[2].status === "expired");
  expect((await agentd.submit(links[2], approveAll)).status).toBe(410);
  expect((await agentd.submit(links[0], approveAll)).status).toBe(200);
  expect((await agentd.history()).map(({ status }) => status)).toEqual(["approved", "pending", "expired"]);
});

test.skipIf(!POSTGRES_URL)("a job's link opens on a listener that shares its store", async () => {
  const agentd = await notifying({ store: await postgresStoreUrl() });
  const job = await run(["run", "calculate", "--agent", "billing", ...agentd.shared]);
  expect(job.code).toBe(8);
  const [link] = await agentd.links(1);
  expect((await agentd.submit(link, { [`decision.${idOf(link)}`]: "approved" })).status).toBe(200);
  expect((await json(agentd.send(`/v1/runs/${job.stdout.trim()}?wait=30`, as("admin")))).status).toBe("completed");
});

test("a question is a form, which is shown again with what was typed until the answer fits", async () => {
  const properties = {
    cents: { type: "integer", minimum: 1 },
    method: { enum: ["card", "<b>voucher"] },
    notify: { type: "boolean" },
    note: { type: "string" },
    tags: { type: "array" },
    days: { type: "array", items: { anyOf: [{ const: 1, title: "Monday" }] } },
  };
  const steps = [{ id: "asked", approval: "How much?", schema: { type: "object", properties, required: ["cents"] } }];
  const workflow = join(
    tempDir({ "flow.json": JSON.stringify({ steps, output: "${{ asked.answer }}" }) }),
    "flow.json",
  );
  const agentd = await notifying({ config: { agents: { billing: { workflow } } } });
  const { run_id } = await json(agentd.send("/v1/runs?wait=30", { ...as("app"), json: {} }));
  const [link] = await agentd.links(1);
  const answer = (...values) =>
    agentd.submit(link, [
      [`decision.${idOf(link)}`, "approved"],
      ...values.map((value, at) => [`answer.${idOf(link)}.${at}`, value]),
    ]);

  expect(await (await agentd.send(link)).text()).toMatch(
    /How much\?.*type="number".*&lt;b&gt;voucher.*>Yes<.*multiple.*Monday/s,
  );
  for (const values of [[""], ["0"], ["5", "7"], ["5", "", "", "", "[oops"]])
    expect((await answer(...values)).status).toBe(400);
  expect(await (await answer("0", "1", "", '"kept"')).text()).toMatch(
    /Nothing was decided.*value="1" selected.*&quot;kept&quot;/s,
  );
  expect((await answer("009007199254740993", "1", "1", "", '["a"]', "0")).status).toBe(200);
  const { result } = await json(agentd.send(`/v1/runs/${run_id}?wait=30`, as("app")));
  expect(result).toBe('{"cents":9007199254740993,"method":"<b>voucher","notify":false,"tags":["a"],"days":[1]}');
});
