import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatCompletionContentPart,
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
  ChatCompletionTool,
} from "openai/resources/chat/completions";
import type { CompletionUsage } from "openai/resources/completions";
import { isJsonObject, type Json, type JsonObject } from "../../util/json.ts";
import { isImage } from "../media.ts";
import type { Exchange } from "../model.ts";
import type { ModelSpec } from "../spec.ts";
import { addFragment, type PartialCall } from "./call-fragments.ts";
import { type ChatQuirks, knownQuirks, LESSONS, OPENAI_QUIRKS } from "./chat-quirks.ts";
import { argumentsText, countOf, type Draft, type Loose, textOf } from "./draft.ts";
import { geminiSchema } from "./gemini-schema.ts";
import { openAiFormat } from "./native-schema.ts";
import { historyCache, joinedText, prefixCache, requestBody } from "./request-body.ts";
import { cutCheck } from "./silent-cut.ts";
import { afterUnopenedThought, ThoughtFilter } from "./thoughts.ts";
import { learningWire, type Reader, type Wire } from "./wire.ts";
import {
  cappedParams,
  dataUrl,
  openAiFile,
  outputCap,
  ownState,
  partsOf,
  type WireMedia,
  wireArguments,
  wireContent,
  wireId,
  wireName,
} from "./wire-values.ts";

// What Gemini takes on a call that it did not make.
const NO_SIGNATURE = { google: { thought_signature: "skip_thought_signature_validator" } };
const BRIDGE: ChatCompletionMessageParam = { role: "assistant", content: "I have the results." };

/** Fields that endpoints add to a message and want back. */
type Reasoning = { reasoning_content?: string; reasoning?: string; reasoning_details?: JsonObject[] };
type State = { readonly message: Reasoning; readonly calls: readonly Json[] };

export function chatWire(spec: ModelSpec, initial = knownQuirks(spec)): Wire {
  return {
    headers: {},
    reader: (draft) => chatReader(draft, initial),
    ...learningWire(initial, LESSONS, (quirks) => chatWriter(spec, quirks)),
  };
}

/** Ollama, llama.cpp, vLLM and LM Studio. Some of them ignore `max_completion_tokens`, and so would never teach it. */
export function localWire(spec: ModelSpec): Wire {
  return { ...chatWire(spec, { ...OPENAI_QUIRKS, capField: "max_tokens" }), cutCheck: cutCheck() };
}

function chatWriter(spec: ModelSpec, quirks: ChatQuirks): Wire["body"] {
  const systemBytes = prefixCache(({ system }): ChatCompletionMessageParam[] => [{ role: "system", content: system }]);
  const toolBytes = prefixCache(({ tools }) =>
    tools.map(
      (tool): ChatCompletionTool => ({
        type: "function",
        function: quirks.geminiSchemas ? { ...tool, parameters: geminiSchema(tool.parameters) } : tool,
      }),
    ),
  );
  const historyBytes = historyCache((passage, afterResults): ChatCompletionMessageParam[] => {
    if ("role" in passage) return turnMessages(spec, quirks, passage);
    const content = joinedText(passage) ?? partsOf(passage, textPart, mediaPart);
    return [...(quirks.alternates && afterResults ? [BRIDGE] : []), { role: "user", content }];
  });
  // An endpoint refuses a request that has both spellings.
  const capped = "max_tokens" in spec.params || "max_completion_tokens" in spec.params;
  // On Claude, a change of tool choice voids the cached conversation.
  const choosesTools = quirks.toolChoice && !quirks.asksForCaching;
  return (prompt) => {
    const schema = "response_format" in spec.params ? undefined : prompt.outputSchema;
    const fields: Omit<ChatCompletionCreateParamsStreaming, "messages"> = {
      model: spec.model,
      stream: true,
      stream_options: quirks.streamUsage && spec.params.stream !== false ? { include_usage: true } : undefined,
      tool_choice: (prompt.forbidTools || schema) && choosesTools && prompt.tools.length > 0 ? "none" : undefined,
      response_format: schema && { type: "json_schema", json_schema: openAiFormat(schema) },
      [quirks.capField]: capped ? undefined : outputCap(spec.maxOutputTokens, prompt),
      ...(quirks.asksForCaching && { cache_control: { type: "ephemeral" } }),
    };
    const messages = [...systemBytes(prompt), ...historyBytes(prompt.entries)];
    return requestBody(fields, { tools: toolBytes(prompt), messages }, cappedParams(spec.params, prompt));
  };
}

const textPart = (text: string): ChatCompletionContentPart => ({ type: "text", text });

function mediaPart(media: WireMedia): ChatCompletionContentPart {
  return isImage(media)
    ? { type: "image_url", image_url: { url: dataUrl(media) } }
    : { type: "file", file: openAiFile(media) };
}

function turnMessages(spec: ModelSpec, quirks: ChatQuirks, turn: Exchange): ChatCompletionMessageParam[] {
  const state = quirks.state ? ownState<State>(spec, turn) : undefined;
  const calls = turn.reply.calls.map((call, at) => ({
    id: wireId(call.id, quirks.callIds),
    type: "function" as const,
    function: { name: wireName(call), arguments: wireArguments(call) },
    extra_content: state?.calls[at] ?? (quirks.needsSignature && at === 0 ? NO_SIGNATURE : undefined),
  }));
  const messages: ChatCompletionMessageParam[] = [
    {
      role: "assistant",
      content: turn.reply.text || null,
      tool_calls: calls.length > 0 ? calls : undefined,
      ...(quirks.needsReasoning && { reasoning_content: " " }),
      ...state?.message,
    },
  ];
  // A tool message holds only text, so media follow the last result as the user's.
  const shown: ChatCompletionContentPart[] = [];
  for (const result of turn.results) {
    const id = wireId(result.callId, quirks.callIds);
    const { text, media } = wireContent(result);
    messages.push({ role: "tool", tool_call_id: id, content: text });
    if (media.length > 0) shown.push(textPart(`From the result of tool call ${id}:`), ...media.map(mediaPart));
  }
  if (shown.length === 0) return messages;
  return [...messages, ...(quirks.alternates ? [BRIDGE] : []), { role: "user", content: shown }];
}

type Delta = Loose<
  Omit<ChatCompletionChunk.Choice.Delta, "tool_calls"> & {
    tool_calls?: (ChatCompletionChunk.Choice.Delta.ToolCall & { extra_content?: unknown })[];
  }
> &
  Reasoning;
type Chunk = {
  readonly choices?: readonly { index?: number; delta?: Delta; message?: Delta; finish_reason?: string | null }[];
  readonly usage?: Loose<NonNullable<ChatCompletion["usage"]>> | null;
  readonly service_tier?: string | null;
};

function chatReader(draft: Draft, { thinkTags }: ChatQuirks): Reader {
  const calls: PartialCall[] = [];
  const reasoning: Reasoning = {};
  const thoughts = new ThoughtFilter(thinkTags);
  let refused = false;

  const readDelta = (delta: Delta, isWhole: boolean): void => {
    // Mistral sends a list of parts.
    const parts: unknown[] = [delta.content].flat();
    for (const part of parts) {
      draft.showText(thoughts.push(draft.counted(isJsonObject(part) ? part.text : part)));
      if (isJsonObject(part)) draft.counted(JSON.stringify(part.thinking));
    }
    draft.addText(delta.refusal);
    refused ||= Boolean(delta.refusal);
    for (const key of ["reasoning_content", "reasoning"] as const) {
      if (textOf(delta[key])) reasoning[key] = (reasoning[key] ?? "") + draft.counted(delta[key]);
    }
    for (const detail of delta.reasoning_details ?? []) {
      draft.counted(JSON.stringify(detail));
      reasoning.reasoning_details ??= [];
      addDetail(reasoning.reasoning_details, detail);
    }
    for (const call of delta.tool_calls ?? []) {
      const fragment = {
        index: call.index ?? undefined,
        id: draft.counted(call.id),
        name: draft.counted(call.function?.name),
        arguments: draft.counted(argumentsText(call.function?.arguments)),
        extra: isJsonObject(call.extra_content) ? call.extra_content : undefined,
      };
      if (isWhole) calls.push(fragment);
      else addFragment(calls, fragment);
    }
  };

  const read = (value: JsonObject): void => {
    const { choices, usage, service_tier } = value as Chunk;
    draft.billedAt(service_tier);
    if (usage) draft.usage = tokensOf(usage);
    const choice = choices?.find(({ index }) => !index);
    if (choice?.delta) readDelta(choice.delta, false);
    else if (choice?.message) readDelta(choice.message, true);
    draft.finishWith(choice?.finish_reason);
  };

  return {
    event: read,
    whole: read,
    close() {
      if (refused) draft.finish = "refusal";
      draft.showText(thoughts.rest());
      draft.text = afterUnopenedThought(draft.text);
      for (const call of calls) draft.addCall(call.id, call.name, call.arguments);
      if (Object.keys(reasoning).length > 0 || calls.some((call) => call.extra)) {
        draft.opaque = { message: reasoning, calls: calls.map((call) => call.extra ?? null) } satisfies State;
      }
    },
  };
}

/** OpenRouter streams each detail in pieces, and wants it back whole. */
function addDetail(details: JsonObject[], piece: JsonObject): void {
  const last = details.at(-1);
  const key = piece.type === "reasoning.summary" ? "summary" : "text";
  if (!last || last.type !== piece.type || last.index !== piece.index || "data" in piece) details.push(piece);
  else {
    const signature = piece.signature || last.signature;
    details[details.length - 1] = { ...last, signature, [key]: textOf(last[key]) + textOf(piece[key]) };
  }
}

function tokensOf(usage: Loose<CompletionUsage>): Draft["usage"] {
  const input = countOf(usage.prompt_tokens);
  return {
    input_tokens: input,
    // Some endpoints count reasoning only in the total.
    output_tokens: Math.max(countOf(usage.completion_tokens), input && countOf(usage.total_tokens) - input),
    cache_read_tokens: countOf(usage.prompt_tokens_details?.cached_tokens),
    cache_write_tokens: countOf(usage.prompt_tokens_details?.cache_write_tokens),
  };
}
