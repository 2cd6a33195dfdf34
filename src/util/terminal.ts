// Controls but for tab and newline, the marks that reorder text, and the line separators.
const UNSAFE = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** A character as JSON escapes it. */
function escaped(character: string): string {
  return character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Shows each character that could drive a terminal or disguise text as its JSON escape, so JSON stays valid. */
export function printable(text: string): string {
  return text.replace(UNSAFE, escaped);
}

/** As `printable`, and it also escapes what has no shape on a screen: nobody can approve what they cannot see. */
export function visible(text: string): string {
  return printable(text).replace(/\p{Default_Ignorable_Code_Point}/gu, escaped);
}
