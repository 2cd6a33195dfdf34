import { expect, test } from "bun:test";
import { createServer } from "node:net";
import { join } from "node:path";
import { run } from "../support/agentd.ts";
import { forwardProxy } from "../support/auth-servers.ts";
import { defer, tempDir } from "../support/cleanup.ts";
import { mockModel } from "../support/model.ts";
import { certificates } from "../support/tls.ts";

// A request of this size is streamed to the runtime, where a small one is handed over whole.
const TEXT = Array.from({ length: 100_000 }, (_, line) => `línea ${line}`).join("\n");
const SUM = { calls: [["math_calculate", { expression: "1 + 1" }]] };

function job(url, more = [], env = {}) {
  const input = join(tempDir({ "input.txt": TEXT }), "input.txt");
  const model = ["--intelligence", url, "--model", "mock", "--context-window", "10000000", "--max-tokens", "10000000"];
  return run(["--instruction", "Read it.", "--input", `@${input}`, "--retry-for", "0", ...model, ...more], { env });
}

function expectWhole({ requests }, count) {
  expect(requests).toHaveLength(count);
  for (const { headers, body, userText } of requests) {
    expect(userText.includes(TEXT)).toBe(true);
    expect(headers.get("transfer-encoding")).toBeNull();
    expect(Number(headers.get("content-length"))).toBe(Buffer.byteLength(JSON.stringify(body)));
  }
}

test("a large history arrives whole and with its length, after a quick reply and after a slow one", async () => {
  const model = mockModel(async ({ turn }) => {
    // Longer than the encoded history is kept.
    if (turn === 1) await Bun.sleep(700);
    return turn < 2 ? SUM : "done";
  });
  expect((await job(model.url)).code).toBe(0);
  expectWhole(model, 3);
  const [, second, third] = model.requests.map(({ body }) => body.messages);
  expect(third.slice(0, second.length)).toEqual(second);
});

test.each(["http", "https"])("and so it does through a proxy, over %s", async (scheme) => {
  const [{ caFile, server }, proxy] = [certificates(["far.localhost"]), await forwardProxy()];
  const model = mockModel([SUM, "done"], scheme === "https" ? { tls: server } : {});
  const env = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };
  const flags = ["--tls-ca", caFile, "--allow-http", "far.localhost"];
  expect((await job(`${scheme}://far.localhost:${model.port}/v1`, flags, env)).code).toBe(0);
  expectWhole(model, 2);
  expect(proxy.heads).not.toBeEmpty();
});

test("a refusal that comes before the request has been read is reported as what it is", async () => {
  const answer = JSON.stringify({ error: { message: "the key is wrong" } });
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", () => socket.write(`HTTP/1.1 401 No\r\ncontent-length: ${answer.length}\r\n\r\n${answer}`));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  defer(() => void server.close());
  const { code, stderr } = await job(`http://127.0.0.1:${server.address().port}/v1`);
  expect(stderr).toContain("HTTP 401: the key is wrong");
  expect(code).toBe(4);
});
