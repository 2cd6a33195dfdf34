import type { JsonObject } from "../../util/json.ts";
import type { Prompt } from "../model.ts";
import type { Draft } from "./draft.ts";
import type { CutCheck } from "./silent-cut.ts";

/** One protocol, with what it has learnt of one endpoint. */
export interface Wire {
  readonly headers: Readonly<Record<string, string>>;
  body(prompt: Prompt): Uint8Array;
  /** Gives up the encoded history that is kept for the next `body`. */
  forget(): void;
  reader(draft: Draft): Reader;
  /** Takes the text of the error that `prompt` got. True when its request will now differ. */
  learn(error: string, prompt: Prompt): boolean;
  /** For an endpoint that may cut a long prompt without saying so. */
  readonly cutCheck?: CutCheck;
}

export interface Reader {
  event(event: JsonObject): void;
  /** A plain JSON answer, though a stream was asked for. */
  whole(body: JsonObject): void;
  /** Puts the calls and the reasoning state into the draft. */
  close(): void;
}

/** An error that matches `when` changes the quirks by `change`. */
export interface Lesson<Quirks> {
  readonly when: RegExp;
  readonly change: Partial<Quirks>;
}

/**
 * A lesson that would leave the request as it was is not learnt, since the error only happened to match it.
 * Each is learnt once, so that learning ends.
 */
export function learningWire<Quirks extends object>(
  initial: Quirks,
  lessons: readonly Lesson<Quirks>[],
  writerFor: (quirks: Quirks) => Wire["body"],
): Pick<Wire, "body" | "forget" | "learn"> {
  let quirks = initial;
  let write = writerFor(quirks);
  const unlearnt = new Set(lessons);
  return {
    body: (prompt) => write(prompt),
    forget() {
      write = writerFor(quirks);
    },
    learn(error, prompt) {
      for (const lesson of [...unlearnt].filter(({ when }) => when.test(error))) {
        const { change } = lesson;
        const changed = writerFor({ ...quirks, ...change });
        if (Buffer.compare(changed(prompt), write(prompt)) === 0) continue;
        quirks = { ...quirks, ...change };
        write = changed;
        unlearnt.delete(lesson);
        return true;
      }
      return false;
    },
  };
}
