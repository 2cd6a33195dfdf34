import { HEAD_BYTES, mediaTypeOf, PDF } from "../model/media.ts";
import { MAX_IMAGE_BASE64, type Media, type ToolResult } from "../model/message.ts";
import { isText, type Json } from "../util/json.ts";

/** Far beyond any real schema or result, and well short of what would overflow the stack. */
export const MAX_NESTING = 500;

const TEXT_TYPE = /^text\/|[/+](json|xml|yaml)\b/;
const DATA_URL = /^data:[\w/.+-]{1,100};base64,/;
const NOT_BASE64 = /[^\w+/=\r\n-]/;

/** A piece of what a server or a peer answered. */
export type Part = string | Media;

/** An image or a PDF, the text of a text file, or else a line that describes the file. */
export function binaryPart(base64: string, mimeType: Json | undefined, what: string): Part {
  const bytes = Buffer.from(base64, "base64");
  const mediaType = mediaTypeOf(bytes);
  const fits = mediaType === PDF || base64.length <= MAX_IMAGE_BASE64;
  // Encoded afresh, since providers refuse line breaks and the URL alphabet.
  if (mediaType && fits) return { mediaType, base64: bytes.toString("base64") };
  const label = mediaType ?? (isText(mimeType) ? mimeType.toLowerCase() : "unknown type");
  return TEXT_TYPE.test(label) ? bytes.toString() : `[${what}: ${label}, ${bytes.length} bytes, not shown]`;
}

/** For a text that is nothing but an image or a PDF, in base64 or as a data URL. */
export function encodedMedia(text: string): Part | undefined {
  const base64 = text.startsWith("data:") ? text.replace(DATA_URL, "") : text;
  const head = Buffer.from(base64.slice(0, 2 * HEAD_BYTES), "base64");
  return mediaTypeOf(head) && !NOT_BASE64.test(base64) ? binaryPart(base64, undefined, "file") : undefined;
}

export function resultOf(parts: readonly Part[], isError: boolean): ToolResult {
  const text = parts.filter(isText).join("\n");
  const media = parts.filter((part) => typeof part !== "string");
  return media.length > 0 ? { text, isError, media } : { text, isError };
}
