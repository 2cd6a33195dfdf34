import type { Note, NoteStore } from "../runs/notes.ts";
import type { Ownership } from "../runs/ownership.ts";
import { sha256 } from "../util/hash.ts";
import type { BigInteger, Database, Transaction } from "./database.ts";
import { ownedPage } from "./owned.ts";
import { fromText, type Statement, sql } from "./statement.ts";

// A search reads a bounded part of the index, so its time does not grow with the number of notes. The databases' own
// full-text indexes rank every match, and each has its own idea of a word.
const MAX_QUERY_WORDS = 32;
const MAX_POSTINGS_READ = 2000;
const MAX_CANDIDATES = 50;

const wordsOf = async (text: string): Promise<string[]> => (await import("./words.ts")).wordsOf(text);

/** A word's key in the index. It differs for each owner, whose ranking so tells nothing of another's notes. */
function termsOf(db: Database, { agent, owner }: Ownership, words: readonly string[]): Statement {
  const termOf = (word: string): number => Number.parseInt(sha256(`${agent}\n${owner}\n${word}`).slice(0, 13), 16);
  const rows = words.map((word, place) => ({ place, hash: termOf(word) }));
  return db.given(rows, { place: "bigint", hash: "bigint" });
}

/** The transaction must hold the lock named `id`. Gives the note that was deleted. */
export async function deleteNote(db: Database, tx: Transaction, id: string): Promise<Note | undefined> {
  const [row] = await tx.query<{ ordinal: BigInteger; words: string; body: string }>(
    sql`DELETE FROM agentd_notes WHERE id = ${id} RETURNING ordinal, words, body`,
  );
  if (!row) return undefined;
  const note: Note = JSON.parse(row.body);
  tx.send(sql`DELETE FROM agentd_note_terms WHERE note = ${Number(row.ordinal)}
    AND term IN (SELECT hash FROM ${termsOf(db, note, fromText(row.words).split(" "))})`);
  return note;
}

/** Each version is a new row, so that `ordinal` orders notes by their last change. */
export async function insertNote(db: Database, tx: Transaction, note: Note): Promise<void> {
  const { id, agent, owner, key, text } = note;
  const words = await wordsOf(`${key} ${text}`);
  tx.send(sql`INSERT INTO agentd_notes (id, agent, owner, note_key, words, body)
    VALUES (${id}, ${agent}, ${owner}, ${key}, ${words.join(" ")}, ${note})`);
  tx.send(sql`INSERT INTO agentd_note_terms (term, note)
    SELECT DISTINCT hash, (SELECT ordinal FROM agentd_notes WHERE id = ${id}) FROM ${termsOf(db, note, words)}`);
}

/** For each word, the newest notes that have it. */
async function postingsOf(
  db: Database,
  whose: Ownership,
  words: readonly string[],
  limit: number,
): Promise<string[][]> {
  const rows = await db.query<{ notes: string | null }>(sql`SELECT (SELECT string_agg(CAST(note AS TEXT), ' ')
      FROM (SELECT note FROM agentd_note_terms WHERE term = given.hash
        ORDER BY note DESC LIMIT ${limit}) AS newest) AS notes
    FROM ${termsOf(db, whose, words)} ORDER BY place`);
  return rows.map(({ notes }) => notes?.split(" ") ?? []);
}

/** Of two with the same score, the newer is better. */
function best<Item extends { readonly score: number; readonly ordinal: number }>(items: Item[], count: number): Item[] {
  return items.sort((a, b) => b.score - a.score || b.ordinal - a.ordinal).slice(0, count);
}

/** A note scores for each word of the query that it has, and most for the rarest. */
async function search(db: Database, whose: Ownership, query: string, limit: number): Promise<Note[]> {
  const words = (await wordsOf(query)).slice(0, MAX_QUERY_WORDS);
  if (words.length === 0) return [];
  const perWord = Math.floor(MAX_POSTINGS_READ / words.length);
  const postings = await postingsOf(db, whose, words, perWord);
  const seen = new Set(postings.flat()).size;
  // BM25's inverse document frequency, among the notes that were seen.
  const weights = postings.map(({ length }) => Math.log(1 + (seen - length + 0.5) / (length + 0.5)));
  const scores = new Map<string, number>();
  for (const [at, notes] of postings.entries()) {
    // An old note may have a common word too, beyond the postings that were read. So for now those only break ties.
    const weight = (weights[at] ?? 0) / (notes.length < perWord ? 1 : MAX_POSTINGS_READ);
    for (const note of notes) scores.set(note, (scores.get(note) ?? 0) + weight);
  }
  const candidates = best(
    [...scores].map(([note, score]) => ({ ordinal: Number(note), score })),
    MAX_CANDIDATES,
  );
  const rows = await db.query<{ ordinal: BigInteger; words: string; body: string }>(sql`SELECT ordinal, words, body
    FROM agentd_notes WHERE ordinal IN (SELECT ordinal FROM ${db.given(candidates, { ordinal: "bigint" })})
      AND agent || '' = ${whose.agent} AND owner || '' = ${whose.owner}`);
  const scored = rows.map(({ ordinal, words: stored, body }) => {
    const own = ` ${fromText(stored)} `;
    const score = words.reduce((sum, word, at) => sum + (own.includes(` ${word} `) ? (weights[at] ?? 0) : 0), 0);
    return { ordinal: Number(ordinal), score, body };
  });
  return best(scored, limit).map(({ body }) => JSON.parse(body));
}

export function createNotes(db: Database): NoteStore {
  return {
    async list(query) {
      const hasKey = query.key !== undefined && sql`note_key = ${query.key}`;
      const { items, next } = await ownedPage<{ body: string }>(
        db,
        sql`SELECT ordinal, body FROM agentd_notes`,
        query,
        hasKey,
      );
      return { items: items.map(({ body }) => JSON.parse(body)), next };
    },

    async count({ agent, owner }) {
      const [row] = await db.query<{ notes: BigInteger }>(
        sql`SELECT count(*) AS notes FROM agentd_notes WHERE owner = ${owner} AND agent = ${agent}`,
      );
      return Number(row?.notes);
    },

    search: (whose, query, limit) => search(db, whose, query, limit),

    edit: (id, change) =>
      db.transact(async (tx) => {
        tx.lock([id]);
        const old = await deleteNote(db, tx, id);
        if (old) await insertNote(db, tx, { ...old, ...change });
        return old && { ...old, ...change };
      }),

    delete: (id) =>
      db.transact(async (tx) => {
        tx.lock([id]);
        await deleteNote(db, tx, id);
      }),
  };
}
