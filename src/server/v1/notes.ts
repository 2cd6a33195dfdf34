import { editNote, MAX_NOTE_BYTES, type Note, noteView } from "../../runs/notes.ts";
import { HttpError } from "../http-error.ts";
import { nextOf, OWNED_QUERY, visibleTo } from "./owned.ts";
import { type Call, route, text } from "./route.ts";

const PATH = "/v1/memory/{note_id}";

async function noteOf(call: Call): Promise<Note> {
  const [id = ""] = call.ids;
  const [note] = (await call.app.store.notes.list({ ...visibleTo(call), id })).items;
  if (!note) throw new HttpError("not_found", `there is no note ${id}`);
  return note;
}

export const NOTE_ROUTES = [
  route(
    {
      name: "listNotes",
      method: "GET",
      path: "/v1/memory",
      summary: "List notes, the latest changed first",
      query: OWNED_QUERY,
      answers: { 200: { description: "One page.", shape: "NotePage" } },
    },
    async (call) => {
      const page = await call.app.store.notes.list(visibleTo(call, call.query));
      return Response.json({ notes: page.items.map(noteView), next: nextOf(page) });
    },
  ),
  route(
    {
      name: "getNote",
      method: "GET",
      path: PATH,
      summary: "Get a note",
      answers: { 200: { description: "The note.", shape: "Note" } },
    },
    async (call) => Response.json(noteView(await noteOf(call))),
  ),
  route(
    {
      name: "editNote",
      method: "PUT",
      path: PATH,
      summary: "Replace a note's text",
      body: { text: text(`At most ${MAX_NOTE_BYTES} bytes.`) },
      answers: { 200: { description: "The note as it now is.", shape: "Note" } },
    },
    async (call) =>
      Response.json(noteView(await editNote(call.app, await noteOf(call), call.body.text, call.caller.principal))),
  ),
  route(
    {
      name: "deleteNote",
      method: "DELETE",
      path: PATH,
      summary: "Delete a note",
      answers: { 200: { description: "The note as it was.", shape: "Note" } },
    },
    async (call) => {
      const note = await noteOf(call);
      await call.app.store.notes.delete(note.id);
      return Response.json(noteView(note));
    },
  ),
];
