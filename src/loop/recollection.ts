import type { UserMessage } from "../model/message.ts";
import { noteLine } from "../runs/notes.ts";
import { ownedBy, ownershipOf } from "../runs/ownership.ts";
import { ROOT_AGENT, type Run } from "../runs/run.ts";
import type { AgentState } from "../runs/state.ts";
import type { Store } from "../runs/store.ts";
import { durableStore } from "../tools/tool.ts";
import { BYTES_PER_TOKEN, cutToBytes, isoTime } from "../util/text.ts";
import { inputMessage } from "./prompts.ts";
import type { Assignment, LoopScope } from "./scope.ts";

const MAX_NOTES_SHOWN = 100;
const MAX_SNAPSHOT_BYTES = 8 * 1024;
const WHOLE_NOTES_SHARE = 0.75;
const MAX_RECALL_BYTES = 32 * 1024;
/** For each of the two, since compaction keeps them. */
const MAX_WINDOW_SHARE = 0.08;

/** The newest notes, whole as far as they fit and otherwise by their keys. */
async function snapshotOf({ notes }: Store, run: Run, maxBytes: number): Promise<string> {
  const { items, next } = await notes.list({ ...ownedBy(ownershipOf(run)), limit: MAX_NOTES_SHOWN });
  if (items.length === 0) return "You have no notes yet.";
  const lines: string[] = [];
  let used = 0;
  let isWhole = next === undefined;
  for (const note of items) {
    const fits = used + Buffer.byteLength(noteLine(note)) <= maxBytes * WHOLE_NOTES_SHARE;
    const line = fits ? noteLine(note) : JSON.stringify({ key: note.key });
    isWhole &&= fits;
    used += Buffer.byteLength(line) + 1;
    if (used <= maxBytes) lines.push(line);
  }
  const { text } = inputMessage({ label: "your notes, newest first", text: lines.join("\n") });
  return isWhole ? text : `${text}\nmemory_search finds the rest.`;
}

async function recallOf(store: Store, run: Run, count: number, maxBytes: number): Promise<string> {
  const earlier = await store.completedBefore(run, count);
  const lines = earlier.map(({ id, updatedAt, outcome: { result = "" } = {} }) => {
    const start = cutToBytes(result, Math.floor(maxBytes / earlier.length));
    return JSON.stringify({ run: id, ended: isoTime(updatedAt), result: start, cut: start !== result || undefined });
  });
  if (lines.length === 0) return "No earlier run of this task has completed.";
  return inputMessage({ label: "the results of your earlier runs, newest first", text: lines.join("\n") }).text;
}

/**
 * What an agent is told of earlier runs. It goes into the journal with the opening messages, so it stays as it was
 * when the agent began. A conversation is told again only when there is a change.
 */
export async function recollect(
  { attempt, definition }: LoopScope,
  agent: AgentState,
  { tools, earlier }: Pick<Assignment, "tools" | "earlier">,
): Promise<UserMessage | undefined> {
  const { recall } = definition.config;
  const memory = definition.config.memory && tools.some(({ id }) => id === "memory.search");
  if (agent.opened > 0 || !(memory || recall)) return undefined;
  // The step before may have saved a note that is not stored yet.
  if (memory && agent.path !== ROOT_AGENT) await attempt.journal.flush();
  const store = durableStore(attempt);
  const ofWindow = definition.contextWindow * MAX_WINDOW_SHARE * BYTES_PER_TOKEN;
  const parts = await Promise.all([
    memory && snapshotOf(store, attempt.run, Math.min(MAX_SNAPSHOT_BYTES, ofWindow)),
    recall && recallOf(store, attempt.run, recall, Math.min(MAX_RECALL_BYTES, ofWindow)),
  ]);
  const text = parts.filter(Boolean).join("\n\n");
  const last = earlier.findLast((message) => message.role === "user" && message.kind === "memory");
  return last?.text === text ? undefined : { role: "user", kind: "memory", trust: "untrusted", text };
}
