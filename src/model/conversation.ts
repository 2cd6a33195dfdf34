import { sha256 } from "../util/hash.ts";
import { estimateTokens } from "../util/text.ts";
import { nameOf } from "./media.ts";
import { mediaTokens } from "./media-size.ts";
import {
  type AssistantMessage,
  type Media,
  type Message,
  notice,
  type ToolMessage,
  type UserMessage,
} from "./message.ts";
import type { Entry } from "./model.ts";

const MESSAGE_TOKENS = 6;
// As base64. Anthropic refuses a request over 32 MB.
const MAX_MEDIA_BYTES = 28 * 1024 * 1024;
// Removing media voids the provider's cache, so room is made for more than one step.
const SHARE_KEPT = 0.75;
const NO_RESULT = "This call has no result: the run ended first, and its outcome is unknown.";
const ASK_AGAIN = {
  empty: notice("Your reply was empty. Go on with the task or, if it is done, give the result."),
  markup: notice(
    "Your reply held a tool call as plain text, so nothing was called. Make it as a real tool call or, if the task is done, give the result.",
  ),
};

export function replyTokens({ text, calls, opaque }: AssistantMessage): number {
  // Reasoning state is mostly ciphertext, which is longer than what it stands for.
  const state = opaque ? Math.ceil(estimateTokens(JSON.stringify(opaque.data)) / 2) : 0;
  return calls.reduce(
    (sum, call) => sum + MESSAGE_TOKENS + estimateTokens(call.id + call.name) + estimateTokens(call.arguments),
    estimateTokens(text) + state,
  );
}

function resultTokens({ callId, text, media }: ToolMessage): number {
  return MESSAGE_TOKENS + estimateTokens(callId) + estimateTokens(text) + mediaTokens(media);
}

export function entryTokens(entry: Entry): number {
  if (entry.role === "user") return MESSAGE_TOKENS + estimateTokens(entry.text) + mediaTokens(entry.media);
  return entry.results.reduce((sum, result) => sum + resultTokens(result), MESSAGE_TOKENS + replyTokens(entry.reply));
}

export function withoutState(entries: readonly Entry[]): Entry[] {
  return entries.map((entry) =>
    entry.role === "assistant" && entry.reply.opaque
      ? { ...entry, reply: { ...entry.reply, opaque: undefined } }
      : entry,
  );
}

/** What is never cut: the instruction, the latest prompt, date and notes, and the inputs of the current task. */
export function goalOf(entries: readonly Entry[]): Set<Entry> {
  const kinds = entries.map((entry) => (entry.role === "user" ? entry.kind : undefined));
  const kept = (["instruction", "prompt", "date", "memory"] as const).map((kind) => kinds.lastIndexOf(kind));
  const taskEnd = Math.max(kinds.lastIndexOf("prompt"), kinds.lastIndexOf("input"));
  for (let at = taskEnd; kinds[at] === "input"; at--) kept.push(at);
  return new Set(kept.flatMap((at) => entries[at] ?? []));
}

function mediaIn(entry: Entry): readonly Media[] {
  return entry.role === "user" ? (entry.media ?? []) : entry.results.flatMap(({ media = [] }) => media);
}

const bytesOf = (media: readonly Media[] = []): number => media.reduce((sum, { base64 }) => sum + base64.length, 0);

/** Tells the model of each item that goes. */
export function withoutMedia<Holder extends UserMessage | ToolMessage>(
  message: Holder,
  goes: (media: Media) => boolean,
  why: string,
): Holder {
  const gone = message.media?.filter(goes) ?? [];
  if (gone.length === 0) return message;
  const kept = message.media?.filter((media) => !gone.includes(media));
  const notes = gone.map((media) => `\n[${nameOf(media)} was removed: ${why}.]`);
  return { ...message, media: kept?.length ? kept : undefined, text: message.text + notes.join("") };
}

/** Holds messages in a form that every wire takes, whichever wire they came from. */
export class Conversation {
  #entries: Entry[] = [];
  #tokens = 0;
  #mediaBytes = 0;
  #tokensBeforeCut: number | undefined;
  #unanswered: (UserMessage | ToolMessage)[] = [];
  #callIds = new Set<string>();
  /** The ids of the latest turn's calls, as its results will name them. */
  #awaited: readonly string[] = [];

  get entries(): readonly Entry[] {
    return this.#entries;
  }

  get unanswered(): readonly (UserMessage | ToolMessage)[] {
    return this.#unanswered;
  }

  /** An estimate, before calibration. */
  get tokens(): number {
    return this.#tokens;
  }

  /** As base64. */
  get mediaBytes(): number {
    return this.#mediaBytes;
  }

  /** Oldest first. */
  media(of?: "inputs" | "latest turn"): Media[] {
    const entries = this.#entries;
    if (of === "inputs") return [...goalOf(entries)].flatMap(mediaIn);
    const lastTurn = entries.findLastIndex(({ role }) => role === "assistant");
    return entries.slice(of ? Math.max(lastTurn, 0) : 0).flatMap(mediaIn);
  }

  /** If it was cut since the last call of this, its tokens before that. */
  takeCut(): number | undefined {
    const tokens = this.#tokensBeforeCut;
    this.#tokensBeforeCut = undefined;
    return tokens;
  }

  /** Appending these to an empty conversation gives this one again, once the stored media have their data back. */
  transcript(): Message[] {
    return this.#entries
      .flatMap((entry): Message[] => (entry.role === "user" ? [entry] : [entry.reply, ...entry.results]))
      .map((message) =>
        "media" in message && message.media
          ? { ...message, media: message.media.map((each) => (each.artifact ? { ...each, base64: "" } : each)) }
          : message,
      );
  }

  append(given: Message): void {
    // Half a surrogate pair makes some endpoints refuse the whole request.
    const message = { ...given, text: given.text.toWellFormed() };
    // Media are told apart by identity, and a caller may give one item twice.
    if (message.role !== "assistant" && message.media) message.media = message.media.map((media) => ({ ...media }));
    if (message.role === "assistant") this.#addReply(message);
    else if (message.role === "tool") this.#addResult(message);
    else if (message.text.trim() !== "" || message.media) {
      this.#push(message);
      this.#unanswered.push(message);
    }
    if (this.#mediaBytes > MAX_MEDIA_BYTES) this.dropOldestMedia(MAX_MEDIA_BYTES, ({ base64 }) => base64.length);
  }

  /** Spares the task's inputs. True when any went. */
  dropMedia(goes: (media: Media) => boolean, why: string): boolean {
    const goal = goalOf(this.#entries);
    const isHit = (entry: Entry): boolean => !goal.has(entry) && mediaIn(entry).some(goes);
    if (!this.#entries.some(isHit)) return false;
    const edited = this.#entries.map((entry): Entry => {
      if (!isHit(entry)) return entry;
      if (entry.role === "user") return withoutMedia(entry, goes, why);
      return { ...entry, results: entry.results.map((result) => withoutMedia(result, goes, why)) };
    });
    this.cutTo(withoutState(edited));
    return true;
  }

  /** Brings the media's weight in all under `limit`, as far as the task's inputs allow. True when any went. */
  dropOldestMedia(limit: number, weightOf: (media: Media) => number): boolean {
    const all = this.media();
    let weight = all.reduce((sum, media) => sum + weightOf(media), 0);
    if (weight <= limit) return false;
    const inputs = new Set(this.media("inputs"));
    const oldest = new Set<Media>();
    for (const media of all.filter((each) => !inputs.has(each) && weightOf(each) > 0)) {
      if (weight <= (media === all.at(-1) ? limit : limit * SHARE_KEPT)) break;
      oldest.add(media);
      weight -= weightOf(media);
    }
    return this.dropMedia((media) => oldest.has(media), "the conversation has no room for it");
  }

  /** A model that took its turn to be over would say nothing again. No recording expects this notice. */
  askAgain(after: keyof typeof ASK_AGAIN): void {
    if (this.#entries.at(-1) !== ASK_AGAIN[after]) this.#push(ASK_AGAIN[after]);
  }

  /** True when there was some to forget. */
  forgetState(): boolean {
    const held = this.#entries.some((entry) => entry.role === "assistant" && entry.reply.opaque);
    if (held) this.#replace(withoutState(this.#entries));
    return held;
  }

  cutTo(entries: readonly Entry[]): void {
    this.#tokensBeforeCut ??= this.#tokens;
    this.#replace(entries);
  }

  #replace(entries: readonly Entry[]): void {
    this.#entries = [];
    this.#mediaBytes = 0;
    this.#tokens = 0;
    this.#callIds = new Set(
      entries.flatMap((entry) => (entry.role === "user" ? [] : entry.reply.calls.map((call) => call.id))),
    );
    for (const entry of entries) this.#push(entry);
  }

  #push(entry: Entry): void {
    this.#entries.push(entry);
    this.#tokens += entryTokens(entry);
    this.#mediaBytes += bytesOf(mediaIn(entry));
  }

  #addReply(message: AssistantMessage): void {
    this.#unanswered = [];
    const text = message.text.trim() === "" ? "" : message.text;
    if (text === "" && message.calls.length === 0) return;
    this.#awaited = message.calls.map((call) => call.id);
    const calls = message.calls.map((call) => ({ ...call, id: this.#claim(call.id) }));
    const results = calls.map(
      ({ id }): ToolMessage => ({ role: "tool", callId: id, text: NO_RESULT, isError: true, trust: "platform" }),
    );
    this.#push({ role: "assistant", reply: { ...message, text, calls }, results });
  }

  /** Some servers number calls from 0 in every reply, and others refuse an id that they see twice. */
  #claim(id: string): string {
    let unique = id;
    for (let salt = this.#callIds.size; this.#callIds.has(unique); salt++) unique = sha256(`${salt} ${id}`).slice(0, 9);
    this.#callIds.add(unique);
    return unique;
  }

  #addResult(message: ToolMessage): void {
    const at = this.#entries.findLastIndex((entry) => entry.role === "assistant");
    const turn = this.#entries[at];
    if (turn?.role !== "assistant") return;
    const position = this.#awaited.indexOf(message.callId);
    const placeholder = turn.results[position];
    if (!placeholder) return;
    const result = { ...message, callId: placeholder.callId };
    this.#entries[at] = { ...turn, results: turn.results.with(position, result) };
    this.#tokens += resultTokens(result) - resultTokens(placeholder);
    this.#mediaBytes += bytesOf(result.media) - bytesOf(placeholder.media);
    this.#unanswered.push(result);
  }
}
