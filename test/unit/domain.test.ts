import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { retryAfterMs } from "../../src/util/backoff.ts";
import { canonicalJson } from "../../src/util/json.ts";
import { lineSplitter } from "../../src/util/lines.ts";
import { CONCEALED, Secrets } from "../../src/util/secrets.ts";
import { cutToBytes, excerpt, matchesGlob, shortened } from "../../src/util/text.ts";
import { TokenBucket } from "../../src/util/token-bucket.ts";

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 1, numRuns: 500 });
const unicode = fc.string({ unit: fc.constantFrom("a", "é", "€", "😀") });

test("lines come out the same however the bytes are chunked, and a long one is skipped alone", async () => {
  await holds(fc.array(unicode), fc.integer({ min: 1, max: 9 }), (lines, size) => {
    const heard = [];
    const push = lineSplitter(
      12,
      (line) => heard.push(line),
      () => heard.push(null),
    );
    const bytes = Buffer.from(lines.map((line) => `${line}\n`).join(""));
    for (let at = 0; at < bytes.length; at += size) push(bytes.subarray(at, at + size));
    expect(heard).toEqual(lines.map((line) => (Buffer.byteLength(line) > 12 ? null : line)));
  });
});

test("a cut is the longest whole start that fits", async () => {
  await holds(unicode, fc.nat(30), (text, max) => {
    const starts = [...text].map((_, at, all) => all.slice(0, at + 1).join(""));
    expect(cutToBytes(text, max)).toBe(starts.findLast((start) => Buffer.byteLength(start) <= max) ?? "");
  });
});

test("a glob agrees with the regular expression that it stands for", async () => {
  const text = (units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
  await holds(text("ab.*?"), text("ab.*"), (glob, name) => {
    const pattern = glob.replaceAll(".", "\\.").replaceAll("?", ".").replaceAll("*", ".*");
    expect(matchesGlob(glob, name)).toBe(new RegExp(`^${pattern}$`).test(name));
  });
});

test("canonical JSON ignores the order of keys and loses nothing", async () => {
  await holds(fc.dictionary(fc.string(), fc.jsonValue()), (value) => {
    expect(canonicalJson(Object.fromEntries(Object.entries(value).reverse()))).toBe(canonicalJson(value));
    expect(JSON.parse(canonicalJson(value))).toEqual(JSON.parse(JSON.stringify(value)));
  });
});

test("a bucket never gives more than its burst and its rate", async () => {
  await holds(fc.array(fc.nat(300), { maxLength: 100, size: "max" }), (gaps) => {
    const bucket = new TokenBucket(8, 4);
    let [now, given] = [0, 0];
    for (const gap of gaps) {
      now += gap;
      if (bucket.take(now) === 0) given++;
    }
    expect(given).toBeWithin(Math.min(8, gaps.length), 8 + (now * 4) / 1000 + 0.001);
  });
});

test("Retry-After is read as seconds, a date or milliseconds", () => {
  const now = Date.UTC(2027, 0, 1);
  const forms = [
    { "retry-after": "2" },
    { "retry-after": new Date(now + 3000).toUTCString() },
    { "retry-after-ms": "40" },
    { "retry-after": "soon" },
    {},
  ];
  expect(forms.map((headers) => retryAfterMs(headers, now))).toEqual([2000, 3000, 40, undefined, undefined]);
});

test("secrets are masked in keys, in values and inside JSON text, and only long ones in content", () => {
  const secrets = new Secrets();
  const [long, short] = ['a"quoted-and-long', "postgres"];
  for (const secret of [long, short]) secrets.addConfigured(secret);
  const data = { [long]: [JSON.stringify({ long }), short, 1] };
  expect(secrets.redact(data)).toEqual({ "[redacted]": ['{"long":"[redacted]"}', "[redacted]", 1] });
  expect(secrets.conceal(data, 12)).toEqual({ [CONCEALED]: [`{"long":"${CONCEALED}"}`, short, 1] });
});

test("an excerpt leaves out a split word, in linear time, and text that is masked keeps its start", () => {
  expect([excerpt(" see\n/srv/reports", 10), shortened(" see\n/srv/reports", 10)]).toEqual(["see …", "see /srv/…"]);
  const word = "a".repeat(1_000_000);
  expect(excerpt(`${word} and more`, word.length + 3)).toBe(`${word} …`);
});
