import { sha256 } from "../util/hash.ts";
import { estimateTokens, excerpt } from "../util/text.ts";
import { adapt, type FailureCounts, type KnownModel } from "./adapt.ts";
import { isCallMarkup } from "./call-markup.ts";
import { Conversation, replyTokens } from "./conversation.ts";
import { MediaLimits } from "./media-limits.ts";
import type { AssistantMessage, Message } from "./message.ts";
import type { Completion, Model, ModelFailure, ModelRequest, Prompt } from "./model.ts";
import type { Failure, FailureKind, Grant, Reply, Start } from "./protocol.ts";
import { recordedLine } from "./replay-file.ts";
import type { ModelSpec } from "./spec.ts";
import { ContextWindow } from "./window.ts";

const MARKUP =
  "the reply is a tool call written as text, so the server's tool parser or chat template does not suit this model";

const prefixes = new WeakMap<Start, string>();

export type OpenModel = (spec: ModelSpec, agentPath: string) => Promise<Model>;
export interface Agent {
  append(messages: readonly Message[]): void;
  answer(grant: Grant, request: ModelRequest): Promise<Reply | Failure>;
}

/** Holds one conversation, and makes one model attempt for each grant. */
export function createAgent({ start, openModel }: { start: Start; openModel: OpenModel }): Agent {
  const { agentPath, system, tools, plan, record, outputSchema } = start;
  const checkOutput = outputSchema && import("./output.ts").then(({ outputCheck }) => outputCheck(outputSchema));
  const conversation = new Conversation();
  const append: Agent["append"] = (messages) => {
    for (const message of messages) conversation.append(message);
  };
  const prefix = prefixes.getOrInsertComputed(start, () => JSON.stringify([system, tools]));
  const endpoints = new Map<string, KnownModel>();
  let prefixHash: string | undefined;
  let counts: FailureCounts = { overflows: 0, markups: 0 };
  let replies = 0;

  async function endpointFor(spec: ModelSpec): Promise<KnownModel> {
    // Two endpoints of a failover list can share a label and differ in their parameters.
    const key = JSON.stringify(spec);
    const endpoint = endpoints.get(key) ?? {
      model: await openModel(spec, agentPath),
      window: new ContextWindow(spec.contextWindow, plan, estimateTokens(prefix), conversation),
      media: new MediaLimits(spec.provider, conversation),
      takesSchema: true,
    };
    endpoints.set(key, endpoint);
    return endpoint;
  }

  /** The model has answered with something that does not fit the schema, and has only been told so since. */
  async function isRepair(): Promise<boolean> {
    const last = conversation.entries.findLast((entry) => entry.role === "assistant" || entry.kind !== "notice");
    if (!checkOutput || last?.role !== "assistant" || last.results.length > 0) return false;
    return "errors" in (await checkOutput)(last.reply.text);
  }

  /** A sum-up is not worth asking again for, so markup only leaves it with no text. */
  function withoutMarkup(completion: Completion, { forbidTools }: Prompt): Completion | ModelFailure {
    const { finish, calls, text, usage, tiers } = completion;
    if (finish !== "stop" || calls.length > 0 || !isCallMarkup(text, tools, outputSchema)) return completion;
    if (forbidTools) return { ...completion, text: "", opaque: undefined };
    return { type: "failure", kind: "markup", detail: `${MARKUP}: ${excerpt(text, 120)}`, usage, tiers };
  }

  function instructionText(): string {
    const found = conversation.entries.find((entry) => entry.role === "user" && entry.kind === "instruction");
    return found?.role === "user" ? found.text : "";
  }

  const answer: Agent["answer"] = async (
    { step, model: spec, forbidTools, tokenAllowance, outputAllowance },
    request,
  ) => {
    prefixHash ??= sha256(prefix + instructionText());
    const known = await endpointFor(spec);
    const { model, window } = known;
    known.media.fit();
    window.fit();
    const estimatedTokens = window.promptTokens;
    const needs = `the prompt needs about ${estimatedTokens} tokens`;
    if (estimatedTokens >= window.size) return failure("context_overflow", `${needs}; the window is ${window.size}`);
    if (estimatedTokens > tokenAllowance) {
      return { ...failure("over_allowance", `${needs}; ${tokenAllowance} are left`), promptTokens: estimatedTokens };
    }

    const { entries, unanswered } = conversation;
    const tokensLeft = Math.floor(Math.min(window.size, tokenAllowance) - estimatedTokens);
    const outputRoom = Math.min(tokensLeft, outputAllowance ?? tokensLeft);
    const enforcesSchema = known.takesSchema && (tools.length === 0 || (await isRepair()));
    const prompt: Prompt = {
      ...{ system, tools, entries, unanswered, step, forbidTools, estimatedTokens, outputRoom },
      mustCap: outputAllowance !== undefined,
      outputSchema: enforcesSchema ? outputSchema : undefined,
    };
    const answered = await model.complete(prompt, request);
    const completion = answered.type === "failure" ? answered : withoutMarkup(counted(answered, prompt, spec), prompt);
    if (completion.type === "failure") return adapt(completion, prompt, { known, conversation, counts });

    const { text, finish, opaque, usage, tiers } = completion;
    const reported = answered.usage ?? usage;
    const tokensBefore = conversation.takeCut();
    const message: AssistantMessage =
      finish === "stop"
        ? { role: "assistant", text, calls: completion.calls, ...stateOf(spec, opaque) }
        : { role: "assistant", text, calls: [] };
    const reply: Reply = {
      type: "reply",
      message,
      finish,
      usage,
      usageEstimated: reported.input_tokens === 0 || reported.output_tokens === 0,
      tiers,
      prefixHash,
      output: checkOutput && text.trim() !== "" ? (await checkOutput)(text) : undefined,
      compaction:
        tokensBefore === undefined
          ? undefined
          : {
              tokensBefore: window.promptTokensWith(tokensBefore),
              tokensAfter: estimatedTokens,
              transcript: conversation.transcript(),
            },
      recording: record
        ? recordedLine(agentPath, prompt, { ...message, finish, usage: reported }, replies === 0)
        : undefined,
    };
    // A recording's counts are of another prompt when the two runs compacted differently.
    if (spec.provider !== "replay") window.calibrate(reported.input_tokens);
    conversation.append(message);
    counts = { overflows: 0, markups: 0 };
    replies++;
    return reply;
  };
  return { append, answer };
}

/** Estimates each count that the endpoint did not report. */
function counted(completion: Completion, { estimatedTokens }: Prompt, spec: ModelSpec): Completion {
  const { text, calls, opaque, usage } = completion;
  const cached = usage.cache_read_tokens + usage.cache_write_tokens;
  return {
    ...completion,
    usage: {
      ...usage,
      input_tokens: Math.max(usage.input_tokens || estimatedTokens, cached),
      output_tokens: usage.output_tokens || replyTokens({ role: "assistant", text, calls, ...stateOf(spec, opaque) }),
    },
  };
}

function failure(kind: FailureKind, detail: string): Failure {
  return { type: "failure", kind, detail };
}

function stateOf({ label }: ModelSpec, data: Completion["opaque"]): Pick<AssistantMessage, "opaque"> {
  return data === undefined ? {} : { opaque: { source: label, data } };
}
