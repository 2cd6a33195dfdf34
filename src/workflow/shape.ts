import { ANY_ITEM } from "../expressions/references.ts";
import type { Tag } from "../tools/spec.ts";
import { isJsonObject, type Json, objectOf } from "../util/json.ts";

/** What is known of a value before the run. */
export interface Shape {
  /** Set when it is known to be no list. */
  readonly fields?: ReadonlyMap<string, Shape>;
  /** It has no fields but those listed. */
  readonly isClosed?: boolean;
  readonly items?: Shape;
  /** Whose free text it may hold, as in "the result of desk.search". */
  readonly author?: string;
  /** Of the servers that it came from. */
  readonly tags: readonly Tag[];
}

export const UNKNOWN: Shape = { tags: [] };

const NO_TEXT = ["number", "integer", "boolean", "null"];
const ADD_FIELDS = ["additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "then", "else"];

/** A number or a choice can leak a secret, but cannot carry an instruction. */
export function withoutText({ tags }: Shape): Shape {
  return { tags: tags.filter((tag) => tag !== "untrusted_input") };
}

/** For a value that is made of `parts` in a way that is not followed. */
export function mixOf(parts: readonly Shape[]): Shape {
  const tags = [...new Set(parts.flatMap((part) => part.tags))].sort();
  return { author: parts.find((part) => part.author)?.author, tags };
}

export function recordOf(entries: readonly (readonly [string, Shape])[]): Shape {
  return { ...mixOf(entries.map(([, shape]) => shape)), fields: new Map(entries), isClosed: true };
}

export function listOf(items: Shape): Shape {
  return { ...mixOf([items]), items };
}

/** The shape of a value from `source` that has been checked against `schema`. */
export function shapeOfSchema(schema: Json | undefined, source: Shape): Shape {
  if (!isJsonObject(schema)) return source;
  const types = [schema.type].flat();
  const isChoice = schema.enum !== undefined || schema.const !== undefined;
  const whole = isChoice || types.every((type) => NO_TEXT.includes(String(type))) ? withoutText(source) : source;
  if (types.includes("array")) {
    return { ...whole, items: shapeOfSchema(schema.prefixItems ? undefined : schema.items, source) };
  }
  const isScalar = types.every((type) => type !== undefined && type !== "object");
  if (!isScalar && !schema.properties) return whole;
  const listed = [schema.required ?? []].flat().map((key) => [String(key), undefined] as const);
  const fields = [...listed, ...Object.entries(objectOf(schema.properties))];
  return {
    ...whole,
    fields: new Map(fields.map(([key, part]) => [key, shapeOfSchema(part, source)])),
    isClosed: !ADD_FIELDS.some((keyword) => schema[keyword]),
  };
}

/** Undefined when the value is known to have no such field. */
export function fieldOf(shape: Shape, field: string): Shape | undefined {
  if (field === ANY_ITEM) return shape.items ?? mixOf([shape]);
  return shape.fields?.get(field) ?? (shape.isClosed || shape.items ? undefined : mixOf([shape]));
}
