import { ROOT_AGENT } from "../runs/run.ts";
import { sha256 } from "../util/hash.ts";
import { canonicalJson, isCount, isJsonObject, isText, type Json, type JsonObject, parseJson } from "../util/json.ts";
import type { AssistantMessage, ToolCall, ToolDeclaration, ToolMessage, UserMessage } from "./message.ts";
import type { Prompt } from "./model.ts";
import type { Reply } from "./protocol.ts";
import type { TokenUsage } from "./usage.ts";

/** One named piece of a request. Its text is not compared when absent. */
export type RequestPart = { readonly part: string; readonly text?: string };

export interface ReplayEntry {
  readonly line: number;
  readonly agent: string;
  readonly step: number;
  readonly text: string;
  readonly calls: readonly ToolCall[];
  readonly finish: Reply["finish"];
  readonly usage?: Partial<TokenUsage>;
  /** The system text and the tools. */
  readonly prefix?: readonly RequestPart[];
  /** The messages since the previous reply. */
  readonly expect?: readonly RequestPart[];
}

/** One line as written. */
type ReplayLine = Partial<Omit<ReplayEntry, "line" | "calls">> & {
  readonly calls?: readonly { readonly id?: string; readonly name: string; readonly arguments?: string | JsonObject }[];
};

interface ReplayProblem {
  readonly line: number;
  readonly message: string;
}

type Check = (value: Json | undefined) => boolean;
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);
const recordOf =
  (checks: Readonly<Record<string, Check>>, required?: string): Check =>
  (value) =>
    isJsonObject(value) &&
    (required === undefined || required in value) &&
    Object.entries(value).every(([key, item]) => Object.hasOwn(checks, key) && checks[key]?.(item));

const PARTS = [listOf(recordOf({ part: isText, text: isText }, "part")), 'a list of {"part", "text"}'] as const;
const FIELDS: Readonly<Record<keyof ReplayLine, readonly [Check, string]>> = {
  agent: [isText, "an agent path, as a string"],
  step: [(value) => isCount(value) && value !== 0, "a whole number from 1"],
  text: [isText, "a string"],
  calls: [
    listOf(recordOf({ id: isText, name: isText, arguments: (value) => isText(value) || isJsonObject(value) }, "name")),
    'a list of {"name": "…", "arguments": {…}}',
  ],
  finish: [(value) => value === "stop" || value === "length" || value === "refusal", "stop, length or refusal"],
  usage: [
    recordOf({
      input_tokens: isCount,
      output_tokens: isCount,
      cache_read_tokens: isCount,
      cache_write_tokens: isCount,
    }),
    'token counts, such as {"input_tokens": 100, "output_tokens": 10}',
  ],
  prefix: PARTS,
  expect: PARTS,
};

function readLine(text: string): ReplayLine | string {
  const value = parseJson(text);
  if (!isJsonObject(value)) return 'expected one JSON object, such as {"text": "Done."}';
  for (const [key, item] of Object.entries(value)) {
    if (!Object.hasOwn(FIELDS, key)) {
      return `unknown key ${JSON.stringify(key)}; the keys are ${Object.keys(FIELDS).join(", ")}`;
    }
    const [check, expected] = FIELDS[key as keyof ReplayLine];
    if (!check(item)) return `"${key}" must be ${expected}`;
  }
  const line = value as ReplayLine;
  const ids = line.calls?.flatMap((call) => call.id ?? []) ?? [];
  if (new Set(ids).size < ids.length) return "two calls have the same id";
  const says = line.text?.trim() || line.calls?.length || (line.finish ?? "stop") !== "stop";
  return says ? line : 'a reply needs "text" or "calls"';
}

/** A line with no `agent` is the root's, and one with no `step` follows that agent's previous line. */
export function parseReplay(text: string): { entries: ReplayEntry[] } | { problems: ReplayProblem[] } {
  const entries = new Map<string, ReplayEntry>();
  const lastSteps = new Map<string, number>();
  const problems: ReplayProblem[] = [];
  for (const [index, source] of text.split("\n").entries()) {
    const line = index + 1;
    // Trimming also removes a byte order mark and a carriage return.
    if (source.trim() === "") continue;
    const written = readLine(source.trim());
    if (typeof written === "string") {
      problems.push({ line, message: written });
      continue;
    }
    const { agent = ROOT_AGENT, step = (lastSteps.get(agent) ?? 0) + 1 } = written;
    lastSteps.set(agent, step);
    const earlier = entries.get(`${agent} ${step}`);
    if (earlier) {
      const message = `step ${step} of agent ${agent} is already on line ${earlier.line}; a file holds one run`;
      problems.push({ line, message });
      continue;
    }
    const calls = (written.calls ?? []).map(({ id, name, arguments: given = {} }, position) => ({
      id: id ?? `call_${step}_${position}`,
      name,
      arguments: typeof given === "string" ? given : JSON.stringify(given),
    }));
    entries.set(`${agent} ${step}`, { text: "", finish: "stop", ...written, line, agent, step, calls });
  }
  if (entries.size + problems.length === 0) problems.push({ line: 1, message: "the file holds no replies" });
  return problems.length > 0 ? { problems } : { entries: [...entries.values()] };
}

export function prefixParts(system: string, tools: readonly ToolDeclaration[]): RequestPart[] {
  return [
    { part: "system text", text: system },
    ...tools.map(({ name, description, parameters }) => ({
      part: `tool ${name}`,
      text: canonicalJson({ description, parameters }),
    })),
  ];
}

// Its result differs on every run, as the date does.
const CLOCK_TOOL = "system_current_time";

/** `calls` are those that the results among `messages` answer. */
export function messageParts(
  messages: readonly (UserMessage | ToolMessage)[],
  calls: readonly ToolCall[],
): RequestPart[] {
  return messages.flatMap((message): RequestPart[] => {
    const media = (message.media ?? []).map(({ mediaType, base64 }) => `\n[${mediaType} ${sha256(base64)}]`);
    const text = message.text + media.join("");
    if (message.role === "user")
      return message.kind === "date" || message.kind === "memory" ? [] : [{ part: message.kind, text }];
    const name = calls.find((call) => call.id === message.callId)?.name;
    const part = `${message.isError ? "error" : "result"} of ${name}`;
    return [name === CLOCK_TOOL ? { part } : { part, text }];
  });
}

/** As an object, which is easier to edit, when that gives the same text back. */
function readable(written: string): string | JsonObject {
  const value = parseJson(written);
  return isJsonObject(value) && JSON.stringify(value) === written ? value : written;
}

/** The line that `--record` writes for a reply. Only an agent's first holds the prefix. */
export function recordedLine(
  agent: string,
  { step, system, tools, entries, unanswered }: Prompt,
  { text, calls, finish, usage }: AssistantMessage & Pick<Reply, "finish" | "usage">,
  isFirst: boolean,
): string {
  const answered = entries.findLast((entry) => entry.role === "assistant")?.reply.calls ?? [];
  return JSON.stringify({
    agent,
    step,
    text: text || undefined,
    calls: calls.length > 0 ? calls.map((call) => ({ ...call, arguments: readable(call.arguments) })) : undefined,
    finish: finish === "stop" ? undefined : finish,
    usage,
    expect: messageParts(unanswered, answered),
    prefix: isFirst ? prefixParts(system, tools) : undefined,
  } satisfies ReplayLine);
}
