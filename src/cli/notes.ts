import { editNote, type Note, noteView } from "../runs/notes.ts";
import { Fault } from "../util/fault.ts";
import { isoTime, shortened } from "../util/text.ts";
import type { Cli } from "./context.ts";
import { filterOf } from "./filter.ts";
import { printAll } from "./owned.ts";
import { fields, show } from "./text.ts";

function noteLines(note: Note, text: string): string[] {
  const { id, key, agent, owner, runId, editedBy, updatedAt } = note;
  return fields({ note: id, key, agent, owner, run: runId, editor: editedBy, updated: isoTime(updatedAt), text });
}

/** The operand is a note's id, or a key that only one note has. */
async function namedNote(cli: Cli): Promise<Note> {
  const { operand = "" } = cli.config.invocation;
  const find = async (by: { id: string } | { key: string }) =>
    (await cli.store.notes.list({ ...filterOf(cli), ...by, limit: 2 })).items;
  const byId = await find({ id: operand });
  const [note, other] = byId.length > 0 ? byId : await find({ key: operand });
  if (!note) throw new Fault("not_found", `there is no note ${operand}`);
  if (!other) return note;
  throw new Fault("invalid", `several notes have the key ${operand}; give a note's id, or --agent and --owner`);
}

export function listNotes(cli: Cli): Promise<number> {
  return printAll(cli, cli.store.notes, noteView, (note) => noteLines(note, shortened(note.text, 200)));
}

export async function getNote(cli: Cli): Promise<number> {
  const note = await namedNote(cli);
  return show(cli, noteView(note), () => noteLines(note, note.text));
}

export async function replaceNote(cli: Cli): Promise<number> {
  const [text = ""] = cli.config.invocation.more ?? [];
  const note = await editNote(cli, await namedNote(cli), text, cli.prompter.name);
  return show(cli, noteView(note), () => ["edited"]);
}

export async function deleteNote(cli: Cli): Promise<number> {
  const note = await namedNote(cli);
  await cli.store.notes.delete(note.id);
  return show(cli, noteView(note), () => ["deleted"]);
}
