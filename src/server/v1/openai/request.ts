import * as v from "valibot";
import type { Input } from "../../../runs/run.ts";
import { isText, objectOf } from "../../../util/json.ts";
import { excerpt } from "../../../util/text.ts";
import type { CallerRequest } from "../../caller-runs.ts";
import { HttpError } from "../../http-error.ts";
import { fileInput } from "../../inputs.ts";

const MAX_MESSAGES = 10_000;
const OWN_TOOLS = "is not supported: the agent calls its own tools";
/** Many clients send these unasked, with values that are meant for one reply and would cut a run's tool calls short. */
const IGNORED =
  "temperature top_p frequency_penalty presence_penalty logit_bias seed prediction max_tokens max_completion_tokens reasoning_effort verbosity service_tier parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier user metadata store";

const none = (why: string) => v.nullish(v.pipe(v.array(v.unknown(), why), v.maxLength(0, why)));

const Message = v.looseObject({
  role: v.picklist(["system", "developer", "user", "assistant"], "must be system, developer, user or assistant"),
  content: v.nullish(
    v.union([v.string(), v.array(v.looseObject({ type: v.string() }))], "must be text or a list of parts"),
  ),
  tool_calls: none(OWN_TOOLS),
});

export const CHAT_FIELDS = {
  model: v.pipe(v.string("must be a string"), v.description("The agent's name.")),
  messages: v.pipe(v.array(Message, "must be a list"), v.maxLength(MAX_MESSAGES, `has over ${MAX_MESSAGES} items`)),
  stream: v.nullish(v.boolean("must be true or false")),
  stream_options: v.nullish(v.looseObject({ include_usage: v.nullish(v.boolean()) })),
  n: v.nullish(v.literal(1, "must be 1: a run has one result")),
  tools: none(OWN_TOOLS),
  functions: none(OWN_TOOLS),
  tool_choice: v.nullish(v.picklist(["auto", "none"], OWN_TOOLS)),
  stop: none("is not supported: a run ends when its task is done"),
  logprobs: v.nullish(v.literal(false, "is not supported")),
  top_logprobs: v.nullish(v.literal(0, "is not supported")),
  modalities: v.nullish(v.array(v.literal("text", "is not supported: an agent answers in text"))),
  response_format: v.nullish(
    v.looseObject({ type: v.literal("text", "is not supported: give the agent an --output-schema") }),
  ),
  ...v.entriesFromList(IGNORED.split(" "), v.optional(v.pipe(v.unknown(), v.description("Ignored.")))),
};

function contentOf({ content }: v.InferOutput<typeof Message>, at: number): { text: string; files: Input[] } {
  if (!Array.isArray(content)) return { text: content ?? "", files: [] };
  const words: string[] = [];
  const files: Input[] = [];
  for (const [place, part] of content.entries()) {
    const name = `messages.${at}.content.${place}`;
    const { type, text, refusal, image_url, file } = objectOf(part);
    const said = type === "text" ? text : refusal;
    const data = type === "image_url" ? objectOf(image_url).url : objectOf(file).file_data;
    if (isText(said)) words.push(said);
    else if (!isText(data)) {
      throw new HttpError("invalid", `${name}: this ${excerpt(part.type, 40)} part has no text, image or file data`);
    } else if (/^https?:/i.test(data)) {
      throw new HttpError("invalid", `${name}: nothing is fetched from a URL; send a data: URL`);
    } else files.push(fileInput(name, data));
  }
  return { text: words.join("\n"), files };
}

/** Only the last message is the caller's prompt. The caller can write anything before it, so all of that is data. */
export function taskOfChat(messages: readonly v.InferOutput<typeof Message>[]): CallerRequest {
  if (messages.at(-1)?.role !== "user") throw new HttpError("invalid", "messages: the last one must be the user's");
  const contents = messages.map(contentOf);
  const earlier = messages.slice(0, -1).map(({ role }, at) => JSON.stringify({ role, content: contents[at]?.text }));
  const label = "the chat before the prompt, as the caller tells it";
  const history = earlier.length > 0 ? [{ label, text: earlier.join("\n") }] : [];
  const { text = "", files = [] } = contents.at(-1) ?? {};
  const prompt = text.trim() === "" && files.length > 0 ? undefined : text;
  return { prompt, inputs: [...history, ...contents.flatMap((content) => content.files)] };
}
