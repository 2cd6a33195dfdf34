import { describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { call } from "../support/jobs.ts";
import { NEVER } from "../support/model.ts";
import { withServeLimits } from "../support/overlay.ts";
import { eventsOf, rawConnection, served } from "../support/served.ts";
import { certificates } from "../support/tls.ts";
import { until } from "../support/wait.ts";

const POST = { method: "POST", body: "hello" };
const UNLIMITED = ["--serve-rate", "1000000"];
const MIB = 1024 * 1024;

const refusal = async (pending) => {
  const response = await pending;
  return [response.status, (await response.json()).error?.code];
};

function residentMib(pid) {
  return Number(/RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

/** Calls `action` `count` times, a few at once. */
async function repeat(count, action) {
  let next = 0;
  const lane = async () => {
    while (next < count) await action(next++);
  };
  await Promise.all(Array.from({ length: 8 }, lane));
}

// The two have different servers under them.
describe.each(["plain", "mutual TLS"])("a %s listener", (kind) => {
  async function open(script, args = [], limits = {}) {
    const pki = kind === "plain" ? undefined : certificates();
    const tls = pki && { ca: pki.ca, cert: pki.client.cert, key: pki.client.key };
    const files = pki
      ? ["--serve-cert", pki.server.certFile, "--serve-key", pki.server.keyFile, "--serve-client-ca", pki.caFile]
      : [];
    const serve = `${pki ? "https" : "http"}://127.0.0.1:0`;
    const agentd = await served(script, [...files, ...args], { serve, send: { tls }, env: withServeLimits(limits) });
    return Object.assign(agentd, {
      raw: (text) => rawConnection(agentd.url, text, tls),
      begin: async () => `/v1/runs/${(await (await agentd.send("/v1/runs", POST)).json()).run_id}`,
    });
  }
  const head = (line, ...headers) => [`${line} HTTP/1.1`, "Host: localhost", ...headers, "", ""].join("\r\n");

  test("bounds a body's size, nesting and time", async () => {
    const { send, raw } = await open(["done"], [], { body_bytes: 1000, body_timeout_ms: 500 });
    const post = (body, headers) => refusal(send("/v1/runs", { method: "POST", body, headers }));
    expect(await post("x".repeat(1000))).toEqual([202, undefined]);
    expect(await post("x".repeat(1001))).toEqual([413, "too_large"]);
    expect(await post(Buffer.alloc(16 * MIB))).toEqual([413, "too_large"]);
    expect(await post("[".repeat(65) + "]".repeat(65))).toEqual([400, "invalid"]);
    expect(await post(Bun.gzipSync("hello"), { "content-encoding": "gzip" })).toEqual([400, "invalid"]);

    const endless = await raw(`${head("POST /v1/runs", "Transfer-Encoding: chunked")}800\r\n${"x".repeat(0x800)}\r\n`);
    expect(await until(() => endless.received)).toContain(" 413 ");
    const slow = await raw(`${head("POST /v1/runs", "Content-Length: 10")}half`);
    await slow.whenClosed;
    expect(slow.received).toContain(" 408 ");
    (await raw(`${head("POST /v1/runs", "Content-Length: 10")}cut`)).end();
    expect((await (await send("/v1/runs")).json()).runs).toHaveLength(1);
  });

  test("closes a connection that asks for nothing, and keeps one that has asked", async () => {
    const { url, raw } = await open(["done"], [], { first_request_ms: 1000 });
    const used = await raw(head("GET /healthz"));
    await until(() => used.received);
    const idlers = await Promise.all([rawConnection(url, ""), raw(""), raw("GET /heal")]);
    await Promise.all(idlers.map(({ whenClosed }) => whenClosed));
    used.write(head("GET /v1/nothing"));
    await until(() => used.received.includes(" 404 "));
  });

  test("bounds the bytes of all the bodies that are arriving", async () => {
    const { raw, send } = await open(["done"], [], { body_bytes: 1000 });
    const unfinished = head("POST /v1/sessions", "Content-Length: 1000") + "x".repeat(999);
    const uploads = await Promise.all(Array.from({ length: 17 }, () => raw(unfinished)));
    expect(await until(() => uploads.find(({ received }) => received)?.received)).toContain(" 503 ");
    for (const upload of uploads) upload.destroy();
    await until(async () => (await send("/v1/sessions", { ...POST, body: "{}".padEnd(1000) })).ok);
  });

  test("serves on after thousands of malformed and oversized requests", async () => {
    const agentd = await open(["done"], UNLIMITED, { body_bytes: 20_000 });
    const { send, raw } = agentd;
    const session = `/v1/sessions/${(await (await send("/v1/sessions", { method: "POST" })).json()).session_id}/messages`;
    const bad = [
      [413, "/v1/runs", { ...POST, body: "x".repeat(30_000) }],
      [400, "/v1/runs", { ...POST, body: "[".repeat(9000) + "]".repeat(9000) }],
      [400, "/v1/runs", { ...POST, headers: { "idempotency-key": "k".repeat(256) } }],
      [400, session, { ...POST, body: '{"content":' }],
      [400, session, { ...POST, body: new Uint8Array([0xff, 0xfe, 0]) }],
      ...[null, [], {}, { content: 1 }, { content: " " }, { content: "a", prompt: "b" }].map((json) => [
        400,
        session,
        { json },
      ]),
      ...["limit=0", "limit=1e2", "wait=-1", "status=done", "after=%00", "__proto__=1"].map((query) => [
        400,
        `/v1/runs?${query}`,
      ]),
      [400, "/v1/runs/%E0%A4%A"],
      [400, "/v1/runs/%00"],
      [400, "/v1/runs/a/events", { headers: { "last-event-id": "99999999999999999999" } }],
      [404, "/v1/runs/a/b/c/d"],
      [405, "/v1/runs", { method: "DELETE" }],
    ];
    await repeat(2000, async (at) => {
      const [status, path, options] = bad[at % bad.length];
      expect([path, ...(await refusal(send(path, options)))]).toEqual([path, status, expect.any(String)]);
    });
    const junk = [
      "\0\x01 not http\r\n\r\n",
      head("POST /v1/runs", "Content-Length: -1"),
      head("POST /v1/runs", "Content-Length: 1", "Transfer-Encoding: chunked"),
      `${head("POST /v1/runs", "Transfer-Encoding: chunked")}zz\r\n`,
      head("GET /v1/runs", `Cookie: ${"x".repeat(40_000)}`),
      head("OPTIONS *"),
      head("TRACE /v1/runs"),
      "GET /v1/runs HTTP/1.1\r\nHost: [bad\r\n\r\n",
    ];
    await repeat(96, async (at) => {
      const connection = await raw(junk[at % junk.length]);
      await until(() => connection.received || connection.destroyed);
      expect(connection.received).not.toMatch(/^HTTP\/1\.1 (2|500)/);
      connection.destroy();
    });

    expect((await (await send("/v1/runs?wait=30", POST)).json()).result).toBe("done");
    expect(agentd.events.filter(({ level }) => level === "error")).toEqual([]);
    expect(agentd.stderr.split("\n").filter((line) => !/^(\{|dlsym|$)/.test(line))).toEqual([]);
  });

  test("keeps a quiet stream alive, and bounds open streams and waits", async () => {
    const limits = { stream_keep_alive_ms: 50, stream_stall_ms: 1000, open_streams: 1, open_requests: 2 };
    const agentd = await open([NEVER], [], limits);
    const { send, raw } = agentd;
    const path = await agentd.begin();
    const quiet = await raw(head(`GET ${path}/events`));
    await until(() => quiet.received.split(": keep-alive").length > 25);
    expect(agentd.named("serve.stream.dropped")).toEqual([]);
    expect(await refusal(send(`${path}/events`))).toEqual([503, "full"]);
    quiet.destroy();
    await until(async () => (await send(`${path}/events`)).ok);

    const waits = await Promise.all([1, 2, 3].map(() => raw(head(`GET ${path}?wait=60`))));
    expect(await until(() => waits.find(({ received }) => received)?.received)).toContain(" 503 ");
    expect((await send("/readyz")).status).toBe(200);
    for (const connection of waits) connection.destroy();
    await until(async () => (await send(path)).ok);
  });

  test("drops a reader that has stopped, and the run goes on", async () => {
    const answerTo = ({ turn }) =>
      turn < 2 ? { text: "x".repeat(3 * MIB), ...call("math_calculate", { expression: `${turn}` }) } : "done";
    const finish = Promise.withResolvers();
    const script = async (request) => finish.promise.then(() => answerTo(request));
    const agentd = await open(script, ["--context-window", "100000000", "--max-tokens", "100000000"], {
      stream_stall_ms: 300,
      open_streams: 1,
    });
    const path = await agentd.begin();
    const stopped = await agentd.raw(head(`GET ${path}/events`));
    await until(() => stopped.received);
    stopped.pause();
    finish.resolve();

    await agentd.event("serve.stream.dropped");
    expect((await (await agentd.send(`${path}?wait=30`)).json()).status).toBe("completed");
    const again = await agentd.send(`${path}/events`);
    expect(again.status).toBe(200);
    await again.body.cancel();
  });

  test("in a drain, answers reads, refuses runs and gives streams their last events", async () => {
    const answer = Promise.withResolvers();
    const agentd = await open([answer.promise]);
    const { send } = agentd;
    const path = await agentd.begin();
    const following = Array.fromAsync(eventsOf(await send(`${path}/events`)));
    await until(() => agentd.requests.length);
    agentd.kill("SIGTERM");
    await agentd.event("drain.started");

    const refused = await send("/v1/runs", POST);
    expect([refused.headers.get("retry-after"), ...(await refusal(refused))]).toEqual(["1", 503, "draining"]);
    const statuses = await Promise.all([path, "/healthz", "/readyz"].map(async (read) => (await send(read)).status));
    expect(statuses).toEqual([200, 200, 503]);
    answer.resolve("done");
    expect((await following).at(-1).data).toMatchObject({ event: "run.completed", content: "done" });
    expect((await agentd.exited).code).toBe(0);
  });

  test("a request that never ends does not hold the exit past the drain", async () => {
    const agentd = await open(["done"], ["--drain-timeout", "2s"]);
    await agentd.raw(`${head("POST /v1/runs", "Content-Length: 10")}half`);
    await agentd.send("/v1/runs");
    agentd.kill("SIGTERM");
    expect((await agentd.exited).code).toBe(0);
  });
});

test("at ten times --max-concurrent, it refuses cleanly, stays small and ends every run that it took", async () => {
  let gate = Promise.withResolvers();
  const agentd = await served(() => gate.promise, ["--max-concurrent", "2", ...UNLIMITED]);
  const body = "x".repeat(20_000);
  async function wave(refusals) {
    gate = Promise.withResolvers();
    const offer = () => agentd.send("/v1/runs", { ...POST, body });
    const offers = await Promise.all(Array.from({ length: 20 }, async () => (await offer()).json()));
    const taken = offers.flatMap((answer) => answer.run_id ?? []);
    // A request that is being stored may count both as queued and as ahead of the others.
    expect(taken.length).toBeWithin(5, 11);
    await repeat(refusals, async () => {
      const response = await offer();
      const answer = await response.json();
      if (response.ok) taken.push(answer.run_id);
      else
        expect([response.status, response.headers.get("retry-after"), answer.error.code]).toEqual([503, "1", "full"]);
    });
    expect(taken).toHaveLength(10);
    gate.resolve("done");
    for (const id of taken)
      expect((await (await agentd.send(`/v1/runs/${id}?wait=30`)).json()).status).toBe("completed");
  }
  await wave(1000);
  const warm = residentMib(agentd.pid);
  // These bodies come to 115 MiB.
  for (let round = 0; round < 3; round++) await wave(2000);
  expect(residentMib(agentd.pid) - warm).toBeLessThan(50);
});
