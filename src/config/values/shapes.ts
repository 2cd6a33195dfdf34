import { isJsonObject, type Json, type JsonObject } from "../../util/json.ts";
import { attempt, BadValue, childSite, didYouMean, hasManyProblems, report, type Site } from "../findings.ts";
import { type Kind, text, type ValueOf } from "./scalars.ts";

export const COMMAS = /[,\n]/;

/** One item may stand for a list of one. `separator` also splits text, for flags and variables. */
export function list<T>(item: Kind<T>, separator?: RegExp): Kind<T[]> {
  const split = (raw: Json): readonly Json[] => {
    const parts = separator && typeof raw === "string" ? raw.split(separator).filter((part) => part.trim()) : [];
    return parts.length > 0 ? parts : [raw];
  };
  return {
    hint: item.hint,
    schema: { anyOf: [{ type: "array", items: item.schema }, item.schema] },
    read(raw, site) {
      const items: Json[] = (Array.isArray(raw) ? raw : [raw]).flatMap(split);
      const values = items.flatMap((each, index) => {
        if (hasManyProblems(site)) return [];
        const at = Array.isArray(raw) ? childSite(site, index) : site;
        return attempt(at, () => [item.read(each, at)]) ?? [];
      });
      if (values.length < items.length) throw new BadValue();
      return values;
    },
  };
}

/** Reads each entry of a mapping, and fails only after reporting the problems of all. A null entry is unset. */
function readEntries<T>(raw: Json, site: Site, read: (key: string, value: Json, site: Site) => T): Record<string, T> {
  if (!isJsonObject(raw)) throw new BadValue("expected a mapping of keys to values");
  const given = Object.entries(raw).filter((entry): entry is [string, Json] => entry[1] != null);
  const entries = given.flatMap(([key, value]) => {
    if (hasManyProblems(site)) return [];
    const at = childSite(site, key);
    return attempt(at, () => [[key, read(key, value, at)] as const]) ?? [];
  });
  if (entries.length < given.length) throw new BadValue();
  return Object.fromEntries(entries);
}

/** A mapping whose keys are the user's own, and whose values are single. */
export function mapping<T>(read: (key: string, value: Json, site: Site) => T): Kind<Record<string, T>> {
  return {
    schema: { type: "object", additionalProperties: { type: ["string", "number", "boolean"] } },
    read: (raw, site) => readEntries(raw, site, read),
  };
}

type Fields = Readonly<Record<string, Kind<unknown>>>;
export type RecordOf<F extends Fields, Required extends keyof F = never> = {
  readonly [Key in keyof F]?: ValueOf<F[Key]>;
} & { readonly [Key in Required]: ValueOf<F[Key]> };

export function record<F extends Fields, const Required extends keyof F & string = never>(
  fields: F,
  required: readonly Required[] = [],
): Kind<RecordOf<F, Required>> {
  const properties = Object.fromEntries(Object.entries(fields).map(([key, kind]) => [key, kind.schema]));
  return {
    schema: { type: "object", properties, required, additionalProperties: false },
    read(raw, site) {
      const missing = required.filter((key) => isJsonObject(raw) && raw[key] == null);
      // As other programs write their servers: a mapping of names to entries.
      const isByName = (given: JsonObject): boolean =>
        Object.entries(given).every(([key, item]) => !Object.hasOwn(fields, key) && isJsonObject(item));
      if (missing.length > 0 && isJsonObject(raw) && Object.keys(raw).length > 0 && isByName(raw)) {
        throw new BadValue(`expected a list whose entries each have ${missing.join(" and ")}, not a mapping by name`);
      }
      if (missing.length > 0) report(site, `needs ${missing.join(" and ")}`);
      const value = readEntries(raw, site, (key, item, at) => {
        const kind = Object.hasOwn(fields, key) ? fields[key] : undefined;
        if (kind) return kind.read(item, at);
        const keys = Object.keys(fields);
        throw new BadValue(`unknown key${didYouMean(key, keys) || `; the keys here are ${keys.join(", ")}`}`);
      });
      if (missing.length > 0) throw new BadValue();
      return value as RecordOf<F, Required>;
    },
  };
}

/** A reference may give several globs, and left as one they would match nothing. */
export const globs = refine(list(text("GLOB")), (values) =>
  values.flatMap((value) => {
    const parts = value.split(COMMAS).flatMap((part) => part.trim() || []);
    if (parts.length === 0) throw new BadValue("names no glob");
    return parts;
  }),
);

export function refine<A, B>(kind: Kind<A>, change: (value: A, site: Site) => B): Kind<B> {
  return { hint: kind.hint, schema: kind.schema, read: (raw, site) => change(kind.read(raw, site), site) };
}

/** A mapping in a file, or the short form that a flag takes. `spellOut` turns the second into the first. */
export function withShortForm<T>(kind: Kind<T>, hint: string, spellOut: (text: string) => JsonObject): Kind<T> {
  return {
    hint,
    schema: { anyOf: [{ type: "string" }, kind.schema] },
    read: (raw, site) => kind.read(typeof raw === "string" ? spellOut(raw.trim()) : raw, site),
  };
}

/** Keeps where a value was written, for the checks that need the other settings too. */
export function located<T extends object>(kind: Kind<T>): Kind<T & { readonly site: Site }> {
  return refine(kind, (value, site) => ({ ...value, site }));
}

/** Splits `NAME=REST`. */
export function splitName(text: string, form: string): [name: string, rest: string] {
  const [, name, rest] = /^([\w.-]+)=(.+)$/s.exec(text) ?? [];
  if (!name || !rest) throw new BadValue(`expected ${form}`);
  return [name, rest];
}
