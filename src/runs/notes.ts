import type { Clock } from "../util/clock.ts";
import { Fault } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import type { Mask } from "../util/secrets.ts";
import { isoTime } from "../util/text.ts";
import type { OwnedPage, OwnedQuery, Ownership } from "./ownership.ts";
import type { NoteView } from "./shapes.ts";

export const MAX_NOTE_BYTES = 4096;

export interface Note extends Ownership {
  readonly id: string;
  readonly key: string;
  readonly text: string;
  /** The run that last saved it, which may since have been deleted. */
  readonly runId: string;
  /** Who has changed its text since that run. */
  readonly editedBy?: string;
  readonly updatedAt: number;
}

/** A run changes notes only through its journal. `edit` and `delete` are for people. */
export interface NoteStore {
  list(query: OwnedQuery & { readonly key?: string }): Promise<OwnedPage<Note>>;
  count(whose: Ownership): Promise<number>;
  /** The best matches first. */
  search(whose: Ownership, query: string, limit: number): Promise<Note[]>;
  /** Undefined if there is no such note. */
  edit(id: string, change: Pick<Note, "text" | "editedBy" | "updatedAt">): Promise<Note | undefined>;
  delete(id: string): Promise<void>;
}

export function noteIdOf({ agent, owner }: Ownership, key: string): string {
  return sha256(JSON.stringify([agent, owner, key])).slice(0, 32);
}

/** It completes a sentence about the text. */
export function noteTextProblem(text: string): string | undefined {
  if (text.trim() === "") return "is empty";
  return Buffer.byteLength(text) > MAX_NOTE_BYTES ? `is over ${MAX_NOTE_BYTES} bytes` : undefined;
}

/** What a person does, at the command line or over the API. */
export async function editNote(
  { store, clock, mask }: { readonly store: { readonly notes: NoteStore }; readonly clock: Clock; readonly mask: Mask },
  { id }: Note,
  text: string,
  editedBy: string,
): Promise<Note> {
  const problem = noteTextProblem(text);
  if (problem) throw new Fault("invalid", `the text ${problem}`);
  const note = await store.notes.edit(id, { text: mask.conceal(text), editedBy, updatedAt: clock.now() });
  if (!note) throw new Fault("not_found", `there is no note ${id}`);
  return note;
}

export function noteView({ id, agent, owner, key, text, runId, editedBy, updatedAt }: Note): NoteView {
  return { note_id: id, agent, owner, key, text, run_id: runId, edited_by: editedBy, updated_at: isoTime(updatedAt) };
}

/** As a model reads it: one line, so that its text cannot pass for another note. */
export function noteLine({ key, text, runId, editedBy, updatedAt }: Note): string {
  return JSON.stringify({ key, text, saved: isoTime(updatedAt), run: runId, edited: editedBy && true });
}
