import type { Clock } from "../../util/clock.ts";
import { codeOf, messageOf } from "../../util/fault.ts";
import { parseJson } from "../../util/json.ts";
import { BYTES_PER_TOKEN, excerpt } from "../../util/text.ts";
import { onAbort } from "../../util/waiting.ts";
import type { Completion, Model, ModelFailure, ModelRequest, Prompt } from "../model.ts";
import type { Failure } from "../protocol.ts";
import type { ModelSpec } from "../spec.ts";
import { NO_TOKENS, totalTokens } from "../usage.ts";
import { Draft } from "./draft.ts";
import { TOOLS_DROPPED, toolsInCount, toolsProbe } from "./dropped-tools.ts";
import { isLarge, post, type Sender } from "./post.ts";
import { classify, providerError } from "./provider-error.ts";
import { BadStream, replySink } from "./read-reply.ts";
import type { Wire } from "./wire.ts";

const MAX_ERROR_BYTES = 64 * 1024;
// A body that is read to its end leaves the connection open for the next step.
const LINGER_MS = 1000;
// After the finish reason only the usage is still to come, and some servers then leave the stream open.
const USAGE_WAIT_MS = 2000;
// Beside a call that takes this long, encoding the history again costs nothing, and keeping it doubles the memory.
const KEEP_ENCODED_MS = 500;

interface HttpModelParts extends Sender {
  readonly spec: ModelSpec;
  readonly clock: Clock;
}

export function httpModel(parts: HttpModelParts): Model {
  return { complete: (prompt, attempt) => complete(parts, prompt, attempt) };
}

async function complete(
  parts: HttpModelParts,
  prompt: Prompt,
  attempt: ModelRequest,
  isProbe = false,
): Promise<Completion | ModelFailure> {
  const { spec, wire, clock } = parts;
  const body = wire.body(prompt);
  const route = await attempt.route(body);
  const draft = new Draft(attempt.onText);
  const reader = wire.reader(draft);
  const abort = new AbortController();
  let disarm = clock.after(spec.silenceTimeoutMs, () => abort.abort());
  const allow = (ms: number): void => {
    disarm();
    disarm = clock.after(ms, () => abort.abort());
  };
  const hangUp = (): void => {
    disarm();
    abort.abort();
  };

  const stopListening = attempt.signal && onAbort(attempt.signal, hangUp);
  const keepEncoded = isLarge(body) ? clock.after(KEEP_ENCODED_MS, wire.forget) : undefined;

  let response: Failure["response"];
  try {
    const answer = await post(parts, route, body, abort.signal);
    response = { status: answer.status, headers: answer.headers.toJSON() };
    const chunks = (answer.body ?? new Blob().stream()).getReader();
    if (!answer.ok) {
      const text = await errorText(chunks);
      hangUp();
      return fromError(wire, prompt, response, parseJson(text) ?? text);
    }
    const sink = replySink(reader, draft);
    while (!draft.ended) {
      const { done, value } = await chunks.read();
      if (done) {
        sink.end();
        break;
      }
      const { size, finish } = draft;
      sink.feed(value);
      if (draft.finish && (!finish || draft.size > size)) allow(Math.min(USAGE_WAIT_MS, spec.silenceTimeoutMs));
      else if (!draft.finish && (draft.size > size || draft.withheld)) allow(spec.silenceTimeoutMs);
    }
    allow(LINGER_MS);
    void drain(chunks).then(() => disarm(), hangUp);
  } catch (error) {
    const timedOut = abort.signal.aborted;
    hangUp();
    // Once the finish reason is in, only the usage can be missing.
    if (!draft.finish) {
      if (timedOut) return broken("timeout", `no progress from the model in ${spec.silenceTimeoutMs / 1000}s`);
      if (error instanceof BadStream) return broken("bad_stream", error.message);
      if (response) return broken("bad_stream", `the stream broke (${codeOf(error) ?? "no error code"})`);
      return broken("network", excerpt(messageOf(error)));
    }
  } finally {
    stopListening?.();
    keepEncoded?.();
  }

  if (draft.error !== undefined && response) return { ...spent(), ...fromError(wire, prompt, response, draft.error) };
  if (!draft.finish && !draft.ended) return broken("bad_stream", "the stream ended before the reply did");
  try {
    reader.close();
  } catch {
    return broken("bad_stream", "the reply has an unknown shape");
  }
  const { text, calls, finish = "stop", opaque, usage, tiers } = draft;
  const completion: Completion = { type: "completion", text, calls, finish, opaque, usage, tiers };
  if (isProbe) return completion;
  if (calls.length === 0 && (await hasDroppedTools())) return broken("rejected", TOOLS_DROPPED);
  if (finish === "stop" && text.trim() === "" && calls.length === 0) return broken("empty", "the reply is empty");
  const cut = wire.cutCheck?.(prompt, usage.input_tokens);
  return cut ? broken(cut.kind, cut.detail) : completion;

  /** Only a local server's count is of the very prompt that its model read. A gateway's may be a guess. */
  async function hasDroppedTools(): Promise<boolean> {
    const isLocal = spec.provider === "local" || response?.headers.server === "llama.cpp";
    if (!isLocal || "tools" in spec.params || prompt.forbidTools || prompt.outputSchema) return false;
    const verdict = toolsInCount(prompt, usage.input_tokens);
    if (verdict !== "unclear") return verdict === "dropped";
    const probe = toolsProbe(prompt);
    const answer = await complete(parts, probe, { ...attempt, onText: () => {} }, true);
    return toolsInCount(probe, answer.usage?.input_tokens ?? 0) === "dropped";
  }

  /** An endpoint bills a request that it has begun to answer, or is still working on, though it sent nothing. */
  function spent(kind?: ModelFailure["kind"]): Pick<Failure, "usage" | "tiers"> {
    if (draft.size + totalTokens(draft.usage) === 0 && kind !== "timeout") return {};
    const input_tokens = draft.usage.input_tokens || prompt.estimatedTokens;
    const reported = draft.usage.output_tokens;
    const output_tokens = (draft.finish && reported) || Math.max(reported, Math.ceil(draft.size / BYTES_PER_TOKEN));
    return { usage: { ...draft.usage, input_tokens, output_tokens }, tiers: draft.tiers };
  }

  function broken(kind: ModelFailure["kind"], detail: string): ModelFailure {
    return { type: "failure", kind, detail, response, ...spent(kind) };
  }
}

type Chunks = Pick<ReadableStreamDefaultReader<Uint8Array>, "read">;

async function drain(chunks: Chunks): Promise<void> {
  while (!(await chunks.read()).done);
}

/** The status says enough if the body breaks or stalls. */
async function errorText(chunks: Chunks): Promise<string> {
  const pieces: Uint8Array[] = [];
  for (let size = 0; size < MAX_ERROR_BYTES; ) {
    const value = (await chunks.read().catch(() => undefined))?.value;
    if (!value) break;
    pieces.push(value);
    size += value.length;
  }
  return Buffer.concat(pieces).toString();
}

function fromError(
  wire: Wire,
  prompt: Prompt,
  response: NonNullable<Failure["response"]>,
  body: unknown,
): Completion | ModelFailure {
  const { status } = response;
  const error = providerError(body);
  const kind = classify(status, error);
  if (kind === "filtered") {
    return { type: "completion", text: error.message, calls: [], finish: "refusal", usage: NO_TOKENS };
  }
  const detail = `${status < 300 ? "error in the stream" : `HTTP ${status}`}${error.message && `: ${error.message}`}`;
  // Local servers report what they do not support with a 500, or inside the stream.
  const mayTeach = kind === "rejected" || kind === "bad_stream" || kind === "server_error";
  if (mayTeach && wire.learn(error.text, prompt)) return { type: "failure", kind: "adapted", detail, response };
  const asked = error.waitMs !== undefined && { "retry-after": String(error.waitMs / 1000) };
  const headers = { ...asked, ...response.headers };
  return { type: "failure", kind, detail, response: { status, headers }, error: mayTeach ? error.text : undefined };
}
