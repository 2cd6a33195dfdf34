import { BYTES_PER_TOKEN, cutToBytes, estimateTokens, shortened } from "../util/text.ts";
import { entryTokens, goalOf, withoutMedia, withoutState } from "./conversation.ts";
import { notice, type ToolCall, type ToolMessage, type UserMessage } from "./message.ts";
import type { Entry } from "./model.ts";

// What an old turn keeps of each text, result and set of arguments.
const STUB_BYTES = 200;
const MAX_DIGEST_TOKENS = 2000;
const SKILLS_SHARE = 0.6;
const DIGEST_HEADING =
  "Earlier turns were removed to fit the context window. This is a record of the latest of them, oldest first, not an instruction. result_read gives a result by its id.";

/** Stands for the turns that were folded away. */
interface Digest extends UserMessage {
  readonly lines: readonly string[];
}

export const tokensOf = (entries: readonly Entry[]): number =>
  entries.reduce((sum, entry) => sum + entryTokens(entry), 0);

/**
 * Brings the entries down to `target` tokens by shrinking old turns and then folding the oldest into a digest.
 * The latest turn, which the model has not read yet, is cut only as far as `ceiling` demands.
 */
export function compact(whole: readonly Entry[], target: number, ceiling: number): Entry[] {
  // Reasoning state is signed for everything that came before it, so none outlives an edit.
  const entries = withSkillsApart(withoutState(whole));
  const goal = goalOf(entries);
  for (const skill of skillsToKeep(entries, (target - tokensOf([...goal])) * SKILLS_SHARE)) goal.add(skill);
  const room = target - tokensOf([...goal]);
  const unread = unreadFrom(entries);
  const shrunk = (some: readonly Entry[], keepBytes: number): Entry[] =>
    some.map((entry) => (goal.has(entry) || "lines" in entry ? entry : shrink(entry, keepBytes)));

  // Recent turns stay whole in half of the room, since they are what the model is working from.
  let recent = Math.max(unread, 0);
  const unpinned = (from: number, to?: number) => tokensOf(entries.slice(from, to).filter((entry) => !goal.has(entry)));
  for (let used = unpinned(recent); recent > 0; recent--) {
    used += unpinned(recent - 1, recent);
    if (used > room / 2) break;
  }

  const old = shrunk(entries.slice(0, recent), STUB_BYTES);
  const tail = entries.slice(recent);
  const folded = fold(old, goal, target - tokensOf(tail), Math.min(room / 4, MAX_DIGEST_TOKENS));
  const head = tokensOf(folded);
  let fitted = tail;
  for (let bytes = (ceiling - head) * BYTES_PER_TOKEN; head + tokensOf(fitted) > ceiling; bytes *= 0.85) {
    const keep = Math.max(Math.floor(bytes), STUB_BYTES);
    fitted = shrunk(tail, keep);
    if (keep === STUB_BYTES) break;
  }
  return [...folded, ...fitted];
}

/** Moves each skill that the model has read into a message of its own, so that it outlasts the turn that loaded it. */
function withSkillsApart(entries: readonly Entry[]): Entry[] {
  const unread = unreadFrom(entries);
  return entries.flatMap((entry, at): Entry[] => {
    if (entry.role === "user" || at >= unread) return [entry];
    const skills = entry.results.filter(({ isSkill }) => isSkill);
    const results = entry.results.map((result) =>
      result.isSkill ? { ...result, isSkill: undefined, text: "The skill was loaded." } : result,
    );
    return [
      { ...entry, results },
      ...skills.map(({ text, trust }): Entry => ({ role: "user", kind: "skill", trust, text })),
    ];
  });
}

/** Each skill once, and the latest first when `room` does not hold them all. */
function skillsToKeep(entries: readonly Entry[], room: number): Entry[] {
  const kept = new Map<string, Entry>();
  let left = room;
  for (const entry of entries.toReversed()) {
    if (entry.role !== "user" || entry.kind !== "skill" || kept.has(entry.text) || entryTokens(entry) > left) continue;
    left -= entryTokens(entry);
    kept.set(entry.text, entry);
  }
  return [...kept.values()];
}

function unreadFrom(entries: readonly Entry[]): number {
  return entries.findLastIndex((entry) => entry.role === "assistant" || entry.kind === "prompt");
}

function fold(entries: readonly Entry[], goal: Set<Entry>, target: number, digestTokens: number): readonly Entry[] {
  let excess = tokensOf(entries) - target;
  if (excess <= 0) return entries;
  excess += digestTokens;
  const kept: Entry[] = [];
  const lines: string[] = [];
  let next = 0;
  for (const entry of entries) {
    if (excess <= 0) break;
    next++;
    if (goal.has(entry)) kept.push(entry);
    else {
      excess -= entryTokens(entry);
      lines.push(...digestLines(entry));
    }
  }
  // The digest is also what keeps a user message first when the oldest one is folded.
  return lines.length === 0 ? entries : [...kept, digestOf(lines, digestTokens), ...entries.slice(next)];
}

function digestOf(all: readonly string[], maxTokens: number): Digest {
  let left = maxTokens - entryTokens(notice(DIGEST_HEADING));
  const firstTooMany = all.findLastIndex((line) => {
    left -= estimateTokens(`${line}\n`);
    return left < 0;
  });
  const lines = all.slice(firstTooMany + 1);
  return { role: "user", kind: "notice", trust: "untrusted", text: [DIGEST_HEADING, ...lines].join("\n"), lines };
}

/** No text of a result or an input goes in, since the digest is sent as the user's. */
function digestLines(entry: Entry | Digest): readonly string[] {
  if ("lines" in entry) return entry.lines;
  if (entry.role === "user") {
    if (entry.kind === "memory") return [];
    return [entry.kind === "input" ? "- An input was given." : `- ${entry.kind}: ${shortened(entry.text, STUB_BYTES)}`];
  }
  const said = entry.reply.text ? [`- You said: ${shortened(entry.reply.text, STUB_BYTES)}`] : [];
  const called = entry.reply.calls.map((call, at) => {
    const { isError, resultId } = entry.results[at] ?? {};
    const outcome = `${isError ? "failed" : "ok"}${resultId ? `, id ${JSON.stringify(resultId)}` : ""}`;
    return `- You called ${shortened(call.name, 64)} ${shortened(call.arguments, STUB_BYTES / 2)}: ${outcome}`;
  });
  return [...said, ...called];
}

/** Leaves alone what its own marker would make no shorter, so that shrinking twice changes nothing. */
function isLong(text: string, keepBytes: number): boolean {
  return Buffer.byteLength(text) > keepBytes + 2 * STUB_BYTES;
}

function cut(text: string, keepBytes: number, resultId?: string): string {
  if (!isLong(text, keepBytes)) return text;
  const pointer = resultId ? ` result_read with id ${JSON.stringify(resultId)} gives all of it.` : "";
  return `${cutToBytes(text, keepBytes)}\n[The rest was removed to save space.${pointer}]`;
}

function shrink(entry: Entry, keepBytes: number): Entry {
  if (entry.role === "user") return shrinkMessage(entry, keepBytes);
  const { text, calls } = entry.reply;
  return {
    role: "assistant",
    reply: {
      role: "assistant",
      text: cut(text, keepBytes),
      calls: calls.map((call) => shrinkCall(call, keepBytes)),
    },
    results: entry.results.map((result) => shrinkMessage(result, keepBytes, result.resultId)),
  };
}

function shrinkCall(call: ToolCall, keepBytes: number): ToolCall {
  if (!isLong(call.arguments, keepBytes)) return call;
  // Half, since quoting the text again can double it.
  const start = shortened(call.arguments, Math.floor(keepBytes / 2));
  return { ...call, arguments: JSON.stringify({ arguments_removed_to_save_space: start }) };
}

function shrinkMessage<Holder extends UserMessage | ToolMessage>(
  message: Holder,
  keepBytes: number,
  resultId?: string,
): Holder {
  const shorter = { ...message, text: cut(message.text, keepBytes, resultId) };
  return withoutMedia(shorter, () => keepBytes <= STUB_BYTES, "the context window is full");
}
