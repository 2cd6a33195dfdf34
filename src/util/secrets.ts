import { isContainer } from "./json.ts";
import { setAsNewest } from "./recent.ts";

export const REDACTED = "[redacted]";
/** Stands for a credential in what a model, a store or a caller sees. */
export const CONCEALED = "[credential held by agentd]";
// Shorter values are placeholders ("none", "ollama"), and masking them would damage ordinary text.
const MIN_LENGTH = 8;
const MAX_ROTATED = 256;

function someString(value: unknown, matches: (text: string) => boolean): boolean {
  if (typeof value === "string") return matches(value);
  if (!isContainer(value)) return false;
  if (Array.isArray(value)) return value.some((item) => someString(item, matches));
  return Object.keys(value).some(matches) || Object.values(value).some((item) => someString(item, matches));
}

function mapStrings(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (!isContainer(value)) return value;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapStrings(item, change)]));
}

const isOneWord = (text: string): boolean => !/[^!-~]/.test(text);

/**
 * The last place to cut `text` that lies inside none of `forms`, however the text goes on.
 * Any unfinished word is held back. Holding only what begins a secret would let a watcher guess it letter by letter.
 */
function safeCut(text: string, forms: readonly string[]): number {
  const phrases = forms.filter((form) => !isOneWord(form));
  let cut = text.length;
  const isInside = (phrase: string): boolean => {
    for (let start = Math.max(0, cut - phrase.length + 1); start < cut; start++) {
      if (phrase.startsWith(text.slice(start, start + phrase.length))) return true;
    }
    return false;
  };
  while (cut > 0 && (isOneWord(text.charAt(cut - 1)) || phrases.some(isInside))) cut--;
  return cut;
}

/** Takes held credentials out of plain data. */
export interface Mask {
  /** For the work's own content. */
  conceal<T>(value: T): T;
  /** For logs and error messages, where a short credential is no ordinary text either. */
  redact<T>(value: T): T;
  /** Makes a `conceal` for one text that comes in pieces. It holds back an end that may be part of a credential. */
  concealPieces(): (piece: string) => string;
}

/** Every credential that this process holds, so that none reaches a log, a store or a tool. */
export class Secrets {
  readonly #configured = new Set<string>();
  readonly #rotated = new Map<string, true>();
  /** Each secret, plain and as it stands inside JSON text. Longest first, since one may contain another. */
  #forms: readonly string[] | undefined;

  addConfigured(value: string): void {
    if (value.length < MIN_LENGTH) return;
    this.#configured.add(value);
    this.#forms = undefined;
  }

  /** For tokens that are replaced over time. The least recently used are forgotten. */
  addRotated(value: string): void {
    if (value.length < MIN_LENGTH) return;
    if (!this.#rotated.has(value)) this.#forms = undefined;
    setAsNewest(this.#rotated, value, true, MAX_ROTATED);
  }

  /** For logs and error messages. It masks within the strings of plain data. */
  redact<T>(value: T): T {
    return this.#mask(value, MIN_LENGTH, REDACTED);
  }

  /** For the work's own content, where a short password that is also a word must stay as it is. */
  conceal<T>(value: T, minLength: number): T {
    return this.#mask(value, minLength, CONCEALED);
  }

  concealPieces(minLength: number): (piece: string) => string {
    let held = "";
    return (piece) => {
      const forms = this.#formsFrom(minLength);
      held += piece;
      if (forms.length > 0 && isOneWord(piece)) return "";
      const ready = held.slice(0, forms.length > 0 ? safeCut(held, forms) : undefined);
      held = held.slice(ready.length);
      return this.conceal(ready, minLength);
    };
  }

  #formsFrom(minLength: number): string[] {
    this.#forms ??= this.#allForms();
    return this.#forms.filter((form) => form.length >= minLength);
  }

  #mask<T>(value: T, minLength: number, mask: string): T {
    const forms = this.#formsFrom(minLength);
    // Every event comes through here, and hardly any holds a secret.
    if (!forms.some((form) => someString(value, (text) => text.includes(form)))) return value;
    return mapStrings(value, (text) => forms.reduce((masked, form) => masked.replaceAll(form, mask), text)) as T;
  }

  #allForms(): string[] {
    const forms = [...this.#configured, ...this.#rotated.keys()].flatMap((secret) => [
      secret,
      JSON.stringify(secret).slice(1, -1),
    ]);
    return [...new Set(forms)].sort((a, b) => b.length - a.length);
  }
}
