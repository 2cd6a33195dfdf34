import { expect, test } from "bun:test";
import { deflateSync } from "node:zlib";
import { run } from "../support/agentd.ts";
import { tempDir } from "../support/cleanup.ts";
import { call, job } from "../support/jobs.ts";
import { mcpHttp } from "../support/mcp.ts";
import { mediaIn, PDF, png } from "../support/media.ts";
import { mockModel } from "../support/model.ts";
import { anthropicStream, apiError, endpoint, strictVendor } from "../support/vendors.ts";

const base64 = (...files) => files.map((file) => file.toString("base64"));

test.each(["openai-chat", "openai-responses", "anthropic"])("--input sends an image and a PDF on %s", async (wire) => {
  const vendor = strictVendor(() => ({ text: "Seen." }));
  const model = ["--intelligence", vendor.origin, "--provider", wire, "--model", "mock"];
  const agentd = await run(["--instruction", "Look.", ...model, "--input", "@scan.txt", "--input", "-"], {
    cwd: tempDir({ "scan.txt": png() }),
    stdin: PDF,
  });
  expect([agentd.code, agentd.stdout, mediaIn(vendor.bodies[0])]).toEqual([0, "Seen.\n", base64(png(), PDF)]);
});

test("after a 413 only the oldest screenshots go, and a resumed run does not send them again", async () => {
  let taken = 0;
  const shot = () => ({
    content: [{ type: "image", mimeType: "image/png", data: png(++taken, 1, 2e6).toString("base64") }],
  });
  const script = ({ body, turn }) => {
    if (mediaIn(body).join("").length > 15e6) return apiError(413, "Request Entity Too Large");
    return turn < 8 ? call("fx_shot") : turn === 8 ? call("fx_echo", { text: "x" }) : "Done.";
  };
  const model = mockModel(script);
  const store = ["--store", `${tempDir()}/runs.db`];
  const args = [...mcpHttp({ tools: { shot } }).args, ...model.args, ...store, "--ask-tool", "fx.echo"];
  const first = await run(["--instruction", "Look.", ...args]);
  const asked = model.requests.length;
  const second = await run(["approval", "approve", first.named("approval.requested")[0].approval_id, ...store]);
  const widths = mediaIn(model.requests.at(-1).body).map((data) => Buffer.from(data, "base64").readUInt32BE(16));
  expect([first.code, second.code, model.requests.length - asked, widths]).toEqual([8, 0, 1, [6, 7, 8]]);
});

test("a PDF counts by its pages, though they are compressed", async () => {
  const pages = deflateSync("<</Type/Page>>".repeat(100));
  const stdin = Buffer.concat([Buffer.from("%PDF-1.5\n<</Type/ObjStm>>stream\n"), pages, Buffer.from("\nendstream")]);
  const agentd = await job(["ok"], ["--input", "-"], { stdin });
  expect([agentd.code, agentd.stderr]).toEqual([7, expect.stringMatching(/needs about 20\d{4} tokens/)]);
});

test("a run id is not taken for a retry when the image is another", async () => {
  const args = ["--input", "-", "--run-id", "scan", "--store", `${tempDir()}/runs.db`];
  const codes = [];
  for (const width of [1, 1, 2]) codes.push((await job(["ok"], args, { stdin: png(width) })).code);
  expect(codes).toEqual([0, 0, 2]);
});

test("a model that cannot take an input fails the run and says so", async () => {
  const refusal = () => apiError(400, "Invalid content type. image_url is only supported by certain models.");
  const agentd = await job(refusal, ["--input", "-"], { stdin: png() });
  expect([agentd.code, agentd.requests.length]).toEqual([4, 1]);
  expect(agentd.stderr).toContain("cannot take the task's input (image/png)");
});

test.each([
  ["windows-1252", "636166e92080", "café €"],
  ["utf-16le", "fffe6300e900", "cé"],
  ["Shift_JIS", "93fa967b", "日本"],
])("--input-encoding %s", async (label, hex, text) => {
  const options = { stdin: Buffer.from(hex, "hex") };
  const { requests } = await job(["ok"], ["--input", "-", "--input-encoding", label], options);
  expect(requests[0].userText).toContain(`\n${text}\n`);
  const refused = await job(["ok"], ["--input", "-"], options);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("--input-encoding")]);
});

test("an unknown encoding, and media past the limit, exit 2", async () => {
  expect((await job(["ok"], ["--input", "x", "--input-encoding", "klingon"])).code).toBe(2);
  const large = await job(["ok"], ["--input", "-"], { stdin: png(1, 1, 21 * 2 ** 20) });
  expect([large.code, large.stderr]).toEqual([2, expect.stringContaining("larger than 20 MiB")]);
});

test("Claude on Vertex gets its model in the URL, its version in the body and a bearer token", async () => {
  const seen = [];
  const vertex = endpoint((_body, { url, headers }) => {
    seen.push(new URL(url).pathname, headers.get("authorization"));
    return anthropicStream({ text: "Done." });
  });
  const base = "/v1/projects/p/locations/global/publishers/anthropic";
  const agentd = await run(
    ["--instruction", "Go.", "--intelligence", vertex.origin + base, "--model", "claude-sonnet-5"],
    {
      env: { AGENTD_INTELLIGENCE_TOKEN: "ya29.for-the-test" },
    },
  );
  expect([agentd.code, ...seen]).toEqual([
    0,
    `${base}/models/claude-sonnet-5:streamRawPredict`,
    "Bearer ya29.for-the-test",
  ]);
  expect([vertex.bodies[0].anthropic_version, vertex.bodies[0].model]).toEqual(["vertex-2023-10-16", undefined]);
});

test("a gateway's error page that happens to name an image is an outage, and the input is sent again", async () => {
  const page =
    '<!DOCTYPE html>\n<html><head><link rel="icon" type="image/png"><title>Bad gateway</title></head></html>';
  const replies = [new Response(page, { status: 502 }), "Seen."];
  const agentd = await job(() => replies.shift(), ["--input", "-"], { stdin: png() });
  expect([agentd.code, mediaIn(agentd.requests.at(-1).body)]).toEqual([0, base64(png())]);
  expect(agentd.named("model.call.failed")).toMatchObject([
    { reason: "server_error", detail: "HTTP 502: Bad gateway" },
  ]);
});
