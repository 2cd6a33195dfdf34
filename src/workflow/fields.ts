/** The kinds of value that a workflow's keys take. Each reads itself, and gives its JSON Schema for editors. */

import { didYouMean, quote } from "../config/findings.ts";
import { parseDuration } from "../config/values/duration.ts";
import { isExample, schemaProblems, unknownKeywords } from "../config/values/schema-problems.ts";
import { isJsonObject, type Json, type JsonObject, objectOf, withDoubles } from "../util/json.ts";
import { standardSchema } from "../util/json-schema.ts";
import type { Place } from "./problems.ts";
import { type Formula, readFormula, readTemplate, type Template } from "./template.ts";

export interface Field<T> {
  readonly schema: JsonObject;
  /** After it has reported a problem, it gives a stand-in. */
  read(value: Json, place: Place): T;
}

/** A field, and what to do when its key is left out. */
export interface Key<T> extends Field<T> {
  readonly isRequired?: true;
  missing(name: string, mapping: Place): T;
}

export const misfit = (value: Json): string => (value === null ? "there is no value" : `${quote(value)} does not fit`);

export type KeyTable<T> = { readonly [Name in keyof T]-?: Key<T[Name]> };

export function optional<T>(field: Field<T>, description: string): Key<T | undefined> {
  return { ...field, schema: { description, ...field.schema }, missing: () => undefined };
}

export function defaulted<T extends Json>(field: Field<T>, value: T, description: string): Key<T> {
  return { ...field, schema: { description, default: value, ...field.schema }, missing: () => value };
}

export function required<T>(field: Field<T>, description: string): Key<T> {
  return {
    ...field,
    schema: { description, ...field.schema },
    isRequired: true,
    missing(name, mapping) {
      mapping.report(`${name} is missing; add it: ${description.replace(/^./, (first) => first.toLowerCase())}`);
      return field.read(null, mapping.muted());
    },
  };
}

function scalar<T>(schema: JsonObject, wanted: string, standIn: T, parse: (value: Json) => T | undefined): Field<T> {
  return {
    schema,
    read(value, place) {
      const parsed = parse(value);
      if (parsed !== undefined) return parsed;
      const fix = String(JSON.stringify(value)).includes("${{") ? "this key takes no expression; write" : "write";
      place.report(`${misfit(value)}; ${fix} ${wanted}`);
      return standIn;
    },
  };
}

export function integer(minimum: number, maximum: number): Field<number> {
  return scalar(
    { type: "integer", minimum, maximum },
    `a whole number from ${minimum} to ${maximum}`,
    minimum,
    (value) =>
      typeof value === "number" && Number.isInteger(value) && value >= minimum && value <= maximum ? value : undefined,
  );
}

export const dollars = scalar({ type: "number", exclusiveMinimum: 0 }, "a number of dollars", 1, (value) =>
  typeof value === "number" && value > 0 ? value : undefined,
);

export const boolean = scalar({ type: "boolean" }, "true or false", false, (value) =>
  typeof value === "boolean" ? value : undefined,
);

export const duration = scalar({ type: ["string", "number"] }, "a duration such as 30s, 10m or 2h", 1, (value) =>
  typeof value === "object" ? undefined : parseDuration(String(value)) || undefined,
);

export function choice<const T extends string>(first: T, ...others: T[]): Field<T> {
  const choices = [first, ...others];
  return scalar({ enum: choices }, choices.join(" or "), first, (value) => choices.find((each) => each === value));
}

export function matching(pattern: RegExp, wanted: string): Field<string> {
  return scalar({ type: "string", pattern: pattern.source }, wanted, "", (value) =>
    typeof value === "string" && pattern.test(value) ? value : undefined,
  );
}

export const template: Field<Template> = { schema: {}, read: readTemplate };

export const text: Field<Template> = {
  schema: { type: "string" },
  read(value, place) {
    if (typeof value !== "string" || value.trim() === "") place.report(`${misfit(value)}; write a text`);
    return readTemplate(value, place);
  },
};

export const formula: Field<Formula> = {
  schema: { type: ["string", "boolean"] },
  read(value, place) {
    if (typeof value === "string" || typeof value === "boolean") return readFormula(String(value), place);
    place.report(`${misfit(value)}; write an expression, in "quotes" if it starts with [ or {`);
    return readFormula("", place.muted());
  },
};

export const jsonSchema: Field<JsonObject> = {
  schema: { type: "object" },
  read(value, place) {
    const schema = standardSchema(objectOf(withDoubles(value)));
    const problems = isExample(schema)
      ? ["write it here in full, as in {type: object, properties: {name: {type: string}}}"]
      : [...schemaProblems(schema), ...unknownKeywords(schema)];
    for (const problem of problems) place.report(`this is not a usable JSON Schema: ${problem}`);
    return problems.length === 0 ? schema : {};
  },
};

export function list<T>(item: Field<T>, what: string, maxItems: number): Field<readonly T[]> {
  return {
    schema: { type: "array", items: item.schema, maxItems },
    read(value, place) {
      if (!Array.isArray(value)) return place.report(`expected a list of ${what}; start each with "- "`) ?? [];
      if (value.length > maxItems) return place.report(`there may be ${maxItems} ${what}; split them`) ?? [];
      return value.map((each, at) => item.read(each, place.child(at)));
    },
  };
}

/** `hint` gives the fix for a key that is not in the table, when it knows one. */
export function mapping<T>(table: KeyTable<T>, hint?: (key: string) => string | undefined): Field<T> {
  const keys: [string, Key<unknown>][] = Object.entries(table);
  const names = keys.map(([name]) => name);
  const listed = names.filter((name) => name !== "$schema").join(", ");
  return {
    schema: {
      type: "object",
      properties: Object.fromEntries(keys.map(([name, key]) => [name, key.schema])),
      required: keys.filter(([, key]) => key.isRequired).map(([name]) => name),
      patternProperties: { "^x-": true },
      additionalProperties: false,
    },
    read(value, place) {
      if (!isJsonObject(value)) place.report(`${misfit(value)}; write a mapping with ${listed}`);
      const given = isJsonObject(value) ? value : {};
      const unknown = Object.keys(given).filter((name) => !names.includes(name) && !name.startsWith("x-"));
      for (const name of unknown) {
        const fix = hint?.(name) ?? (didYouMean(name, names).slice(2) || `use ${listed}`);
        place.child(name).report(`unknown key ${name}; ${fix}`, "key");
      }
      // A key that is missing because it was misspelt has been reported.
      const owner = unknown.length > 0 || !isJsonObject(value) ? place.muted() : place;
      const read = keys.map(([name, key]) => {
        const item = given[name];
        return [name, item === undefined ? key.missing(name, owner) : key.read(item, place.child(name))];
      });
      return Object.fromEntries(read);
    },
  };
}
