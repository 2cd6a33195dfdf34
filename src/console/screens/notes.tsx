import { useEffect, useRef, useState } from "preact/hooks";
import { type Body, path, send, withQuery } from "../api.ts";
import { useAction, useApi } from "../hooks.ts";
import { AgentFilter, Cards, ConfirmButton, submitted } from "../parts/controls.tsx";
import { Empty, Problem, Screen } from "../parts/states.tsx";
import { Text, Time } from "../parts/values.tsx";
import { link, type Place } from "../router.ts";

function NoteCard({ note }: { note: Body<"Note"> }) {
  const action = useAction();
  const [isEditing, setEditing] = useState(false);
  const editor = useRef<HTMLTextAreaElement>(null);
  useEffect(() => editor.current?.focus(), [isEditing]);
  const route = path`memory/${note.note_id}`;
  const save = submitted((values) =>
    action.run(async () => {
      await send("PUT", route, { text: values.get("text") });
      setEditing(false);
    }),
  );
  const remove = () => action.run(() => send("DELETE", route));
  return (
    <article class="card">
      <form class="stack" onSubmit={save}>
        <h2>{note.key}</h2>
        {isEditing ? (
          <textarea ref={editor} name="text" aria-label="Text of the note" required defaultValue={note.text} />
        ) : (
          <Text text={note.text} />
        )}
        <Problem error={action.error} />
        <div class="row actions">
          <p class="facts grow">
            <a href={link("runs", note.run_id)}>Saved by {note.agent}</a>
            <span>for {note.owner}</span>
            {note.edited_by && <span>edited by {note.edited_by}</span>}
            <Time iso={note.updated_at} />
          </p>
          <button type="button" onClick={() => setEditing(!isEditing)}>
            {isEditing ? "Discard" : "Edit"}
          </button>
          {isEditing ? (
            <button type="submit" class="primary" aria-disabled={action.isBusy}>
              Save
            </button>
          ) : (
            <ConfirmButton label="Delete" confirm="Delete for good" onConfirm={remove} />
          )}
        </div>
      </form>
    </article>
  );
}

export function Notes({ query }: Place) {
  const page = useApi<Body<"NotePage">>(withQuery("memory", { agent: query.agent, after: query.after }));
  const empty = (
    <Empty title="No notes">
      An agent with <code>--memory</code> saves here what it wants to know in later runs.
    </Empty>
  );
  return (
    <Screen title="Notes" tools={<AgentFilter query={query} />}>
      <Cards
        page={page}
        query={query}
        empty={empty}
        cardsOf={({ notes }) => notes.map((note) => <NoteCard key={note.note_id} note={note} />)}
      />
    </Screen>
  );
}
