import { estimateTokens } from "../../util/text.ts";
import { notice } from "../message.ts";
import type { Prompt } from "../model.ts";
import { textsOf, wordsIn } from "./silent-cut.ts";

export const TOOLS_DROPPED =
  "the server left the tools out of the prompt, as its token count shows. Load a chat template that has tools (llama.cpp: --jinja, --chat-template-file), or use a model that has one";

/** What every agent is offered. A task that was given no other tool does not depend on tools. */
const BASIC_TOOL = /^(agent|system|math|result|subagent)_/;
// The most that a tokenizer and a chat template add to our estimate of a text.
const MOST_SCALE = 1.5;
const TEMPLATE_TOKENS = 50;

/** Whether a server that read `reported` tokens of the prompt can have read its tools. */
export function toolsInCount(prompt: Prompt, reported: number): "read" | "dropped" | "unclear" {
  const { tools, entries } = prompt;
  const hasCalled = entries.some((entry) => entry.role === "assistant" && entry.results.length > 0);
  if (hasCalled || tools.every(({ name }) => BASIC_TOOL.test(name))) return "read";
  const texts = textsOf(prompt);
  const words = wordsIn(texts);
  // A count too low even for the text is a placeholder.
  if (reported < words || reported > estimateTokens(texts.join(" ")) * MOST_SCALE + TEMPLATE_TOKENS) return "read";
  return reported < words + wordsIn(tools.flatMap(({ name, description }) => [name, description]))
    ? "dropped"
    : "unclear";
}

/** The same tools with next to no text, which makes an unclear count clear. */
export function toolsProbe(prompt: Prompt): Prompt {
  return { ...prompt, entries: [notice("Say OK.")], outputSchema: undefined, outputRoom: 1, mustCap: true };
}
