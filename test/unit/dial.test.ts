import { expect, test } from "bun:test";
import { dial } from "../../src/net/dial.ts";
import { createFetch } from "../../src/net/fetch.ts";
import { MAX_BODY_BYTES } from "../../src/net/remote.ts";
import { forwardProxy, listen, redirect } from "../support/auth-servers.ts";
import { failureOf } from "../support/network.ts";
import { certificates } from "../support/tls.ts";
import { until } from "../support/wait.ts";

const get = (url, route, options) => dial({ url, headers: {}, ...route }, { method: "GET", ...options });
const serving = (body, headers) => listen(() => new Response(body, { headers })).origin;
const sizeOf = async (url) => (await (await get(url)).bytes()).length;
const SSE = { "content-type": "text/event-stream" };

function endless(first) {
  return listen(() => new Response(new ReadableStream({ start: (stream) => stream.enqueue(first) }), { headers: SSE }));
}

/** Bun reads some variables only as it starts. */
async function dialWithEnv(env, route) {
  const script = `const { dial } = await import(${JSON.stringify(import.meta.resolve("../../src/net/dial.ts"))});
    console.log(await dial(${JSON.stringify({ headers: {}, ...route })}, { method: "GET" }).then((r) => "ok", (e) => e.reason));`;
  return (await Bun.spawn([process.execPath, "-e", script], { env }).stdout.text()).trim();
}

test("a body may reach the cap and not pass it, compressed or not", async () => {
  expect(await sizeOf(serving(new Uint8Array(MAX_BODY_BYTES)))).toBe(MAX_BODY_BYTES);
  const over = new Uint8Array(MAX_BODY_BYTES + 1);
  expect((await failureOf(sizeOf(serving(over)))).reason).toBe("too_large");
  expect((await failureOf(sizeOf(serving(Bun.gzipSync(over), { "content-encoding": "gzip" })))).reason).toBe(
    "too_large",
  );
});

test("a body that is read as text is capped and explained too, whatever length it claims", async () => {
  const over = "x".repeat(MAX_BODY_BYTES + 1);
  const bodies = {
    chunked: `content-length: 2\r\ntransfer-encoding: chunked\r\n\r\n${over.length.toString(16)}\r\n${over}\r\n0\r\n\r\n`,
    cut: "content-length: 5\r\n\r\nab",
  };
  using server = Bun.listen({
    hostname: "127.0.0.1",
    port: 0,
    socket: {
      data(socket, request) {
        socket.data = Buffer.from(`HTTP/1.1 200 OK\r\n${bodies[/\/(\w+)/.exec(request)[1]]}`);
        sendRest(socket);
      },
      drain: sendRest,
    },
  });
  function sendRest(socket) {
    socket.data = socket.data.subarray(socket.write(socket.data));
    if (socket.data.length === 0) socket.end();
  }
  const failureAt = (url) => failureOf(get(url).then((response) => response.text()));
  expect(await (await get(serving("é"))).text()).toBe("é");
  expect((await failureAt(serving(over))).reason).toBe("too_large");
  expect((await failureAt(serving(Bun.gzipSync(over), { "content-encoding": "gzip" }))).reason).toBe("too_large");
  expect((await failureAt(`http://127.0.0.1:${server.port}/chunked`)).reason).toBe("too_large");
  expect((await failureAt(`http://127.0.0.1:${server.port}/cut`)).reason).toBe("broken");
});

test.each(["\n", "\r\n", "\r"])("in a stream with %j line ends the cap is on each event", async (end) => {
  const line = `data: ${"x".repeat(2 ** 20)}${end}`;
  const events = (line + end).repeat(9);
  expect(await sizeOf(serving(events, SSE))).toBe(events.length);
  expect((await failureOf(sizeOf(serving(line.repeat(9) + end, SSE)))).reason).toBe("too_large");
});

test("cancelling a body closes its connection", async () => {
  const server = endless("data: 1\n\n");
  const reader = (await get(server.origin)).body.getReader();
  expect((await reader.read()).value.length).toBe(9);
  await reader.cancel();
  await until(() => server.requests[0].signal.aborted);
});

test("an abort surfaces as its reason, and a cut stream as broken", async () => {
  const server = endless("data: 1\n\n");
  const controller = new AbortController();
  const aborted = failureOf((await get(server.origin, {}, { signal: controller.signal })).text());
  controller.abort("deadline");
  expect(await aborted).toBe("deadline");
  const cut = failureOf((await get(`${server.origin}/hidden`)).text());
  await server.stop();
  expect(await cut).toMatchObject({ reason: "broken", message: expect.not.stringContaining("hidden") });
});

test("a redirect is returned, not followed", async () => {
  const server = listen(() => redirect("/next"));
  expect((await get(server.origin)).status).toBe(307);
  expect(server.requests).toHaveLength(1);
});

test.each(["hidden\r\nx: 1", "hidden\n", "hidden\0"])(
  "the header value %j is refused and not quoted",
  async (value) => {
    const server = listen();
    const error = await failureOf(get(server.origin, { headers: { "x-key": value } }));
    expect(error).toMatchObject({ reason: "blocked", message: expect.stringContaining("x-key") });
    expect(error.message).not.toContain("hidden");
    expect(server.requests).toEqual([]);
  },
);

test("an error holds the origin and no other part of the URL", async () => {
  const { port, stop } = listen();
  await stop();
  const error = await failureOf(get(`http://me:hidden@127.0.0.1:${port}/hidden?key=hidden`));
  expect(error).toMatchObject({
    reason: "unreachable",
    message: `cannot reach http://127.0.0.1:${port}: connection refused`,
  });
  expect(Bun.inspect({ ...error, cause: error.cause })).not.toContain("hidden");
});

test("the environment can neither choose a proxy, exempt from one, nor switch certificate checks off", async () => {
  const proxy = await forwardProxy();
  const plain = listen();
  expect(await dialWithEnv({ HTTP_PROXY: proxy.url }, { url: plain.origin })).toBe("ok");
  expect(proxy.heads).toHaveLength(0);
  expect(await dialWithEnv({ NO_PROXY: "*" }, { url: plain.origin, proxy: proxy.url })).toBe("ok");
  expect(proxy.heads).toHaveLength(1);
  const { origin } = listen(undefined, { tls: certificates().server });
  expect(await dialWithEnv({ NODE_TLS_REJECT_UNAUTHORIZED: "0" }, { url: origin })).toBe("tls");
});

test.each(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])("a route's CA adds to the roots of %s", async (name) => {
  const [ours, other] = [certificates(), certificates()];
  const route = { url: listen(undefined, { tls: ours.server }).origin, tls: { ca: other.ca } };
  expect(await dialWithEnv({}, route)).toBe("tls");
  expect(await dialWithEnv({ [name]: ours.caFile }, route)).toBe("ok");
});

test("a guarded fetch goes to the checked addresses in turn, and verifies the certificate by name", async () => {
  const { ca, issue } = certificates();
  const server = listen(undefined, { hostname: "127.0.0.2", tls: issue("peer.localhost") });
  const fetch = createFetch({
    routeTo: (url) => ({ url: url.href, headers: {}, tls: { ca } }),
    guard: async () => ["127.0.0.3", "127.0.0.2"],
  });
  const url = `https://peer.localhost:${server.port}/card`;
  expect(await fetch(url, { headers: { host: "other.localhost" } })).toMatchObject({ status: 200, url });
  expect(server.requests[0].headers.host).toBe(`peer.localhost:${server.port}`);
  expect((await failureOf(fetch(`https://other.localhost:${server.port}`))).reason).toBe("tls");
});
