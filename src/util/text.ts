/** The longest start of `text` that fits in `maxBytes` of UTF-8 and ends on a whole character. */
export function cutToBytes(text: string, maxBytes: number): string {
  if (text.length * 3 <= maxBytes) return text;
  return text.slice(0, new TextEncoder().encodeInto(text.slice(0, maxBytes + 1), new Uint8Array(maxBytes)).read);
}

/** The lookbehind has each word tried once, and not from each of its characters. */
const LAST_WORD = /(?<![\w.+/=~-])[\w.+/=~-]+$/;

function shortLine(text: string, maxBytes: number, trimCut: (line: string) => string): string {
  const start = cutToBytes(text, maxBytes);
  const line = start.replace(/\s+/g, " ").trimStart();
  return start.length < text.length ? `${trimCut(line)}…` : line.trimEnd();
}

/** One short line of `text`. Only a whole secret is masked later, so a word that the cut may have split is left out. */
export function excerpt(text: string, maxBytes = 300): string {
  return shortLine(text, maxBytes, (line) => line.replace(LAST_WORD, ""));
}

/** As `excerpt`, for text that is masked already. It keeps the start of a split word, such as a path or a URL. */
export function shortened(text: string, maxBytes = 300): string {
  return shortLine(text, maxBytes, (line) => line.trimEnd());
}

/** Undefined when the bytes are not text in that encoding, or no encoding has that label. */
export function decodeText(bytes: Uint8Array, label: string): string | undefined {
  try {
    return new TextDecoder(label as Bun.Encoding, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** Text with a broken escape stays as it is. */
export function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Low for English and code, so that budgets and windows bind early. */
export const BYTES_PER_TOKEN = 3.5;

export function estimateTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

/** `*` matches any run of characters and `?` one. No regular expression, so no pattern takes exponential time. */
export function matchesGlob(glob: string, text: string): boolean {
  let g = 0;
  let t = 0;
  let lastStar = -1;
  let resumeAt = 0;
  while (t < text.length) {
    if (glob[g] === "*") {
      lastStar = g++;
      resumeAt = t;
    } else if (glob[g] === "?" || glob[g] === text[t]) {
      g++;
      t++;
    } else if (lastStar >= 0) {
      g = lastStar + 1;
      t = ++resumeAt;
    } else return false;
  }
  while (glob[g] === "*") g++;
  return g === glob.length;
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}
