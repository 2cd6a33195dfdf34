import { dereference, type Schema } from "@cfworker/json-schema";
import * as v from "valibot";
import { messageOf } from "../../util/fault.ts";
import { isJsonObject, type JsonObject, objectOf, withDoubles } from "../../util/json.ts";
import { isPattern, mapSchemas } from "../../util/json-schema.ts";
import { didYouMean } from "../findings.ts";

const type = v.picklist(["object", "array", "string", "number", "integer", "boolean", "null"]);
const count = v.pipe(v.number(), v.integer(), v.minValue(0));
const names = v.array(v.string());
const pattern = v.pipe(v.string(), v.check(isPattern, "is not a valid regular expression in JavaScript's dialect"));

const oneOrMany = (item: v.GenericSchema) => v.lazy((input) => (Array.isArray(input) ? v.array(item) : item));
const each = (keywords: string, value: v.GenericSchema) =>
  Object.fromEntries(keywords.split(" ").map((keyword) => [keyword, v.optional(value)]));

const notAList = v.check((input: unknown) => !Array.isArray(input), "expected a mapping, not a list");
const schema: v.GenericSchema = v.lazy((input) => (typeof input === "boolean" ? v.boolean() : KEYWORDS));

/** The validator trusts its schema, so a mistake would fail only after the model had been paid for. */
const CHECKS = {
  ...each("type", oneOrMany(type)),
  ...each("items", oneOrMany(schema)),
  ...each("properties $defs definitions dependentSchemas", v.pipe(v.unknown(), notAList, v.record(v.string(), schema))),
  ...each("patternProperties", v.record(pattern, schema)),
  ...each("allOf anyOf oneOf prefixItems", v.pipe(v.array(schema), v.nonEmpty())),
  ...each("not if then else contains propertyNames additionalProperties additionalItems", schema),
  ...each("unevaluatedProperties unevaluatedItems", schema),
  ...each("minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains", count),
  ...each("minimum maximum", v.number()),
  ...each("exclusiveMinimum exclusiveMaximum", v.union([v.number(), v.boolean()])),
  ...each("multipleOf", v.pipe(v.number(), v.gtValue(0))),
  ...each("$ref $id format", v.string()),
  ...each("required", names),
  ...each("dependentRequired", v.record(v.string(), names)),
  ...each("enum", v.pipe(v.array(v.unknown()), v.nonEmpty())),
  ...each("uniqueItems", v.boolean()),
  ...each("pattern", pattern),
  ...each("nullable", v.boolean()),
};
const KEYWORDS = v.pipe(v.unknown(), notAList, v.looseObject(CHECKS));

const KNOWN = [
  ...Object.keys(CHECKS),
  ..."const dependencies title description default example examples deprecated readOnly writeOnly id".split(" "),
  ..."contentEncoding contentMediaType contentSchema discriminator propertyOrdering".split(" "),
];
export const CONSTRAINTS =
  "type properties patternProperties additionalProperties required items prefixItems enum const $ref allOf anyOf oneOf not if".split(
    " ",
  );
const SCHEMA_ONLY = ["$schema", "$ref", "allOf", "anyOf", "oneOf"];
const MAX_REPORTED = 10;

const unknownKeys = (part: JsonObject): string[] =>
  Object.keys(part).filter((key) => !KNOWN.includes(key) && !/^(\$|x-)/.test(key));

/** Unknown keywords are ignored, so nearly any JSON would fit an example. One may have a field named `items` or `type`. */
export function isExample(document: JsonObject): boolean {
  if (!CONSTRAINTS.some((keyword) => keyword in document)) return true;
  if (v.is(oneOrMany(type), document.type) || SCHEMA_ONLY.some((keyword) => keyword in document)) return false;
  if (isJsonObject(document.properties) && Object.values(document.properties).every(isJsonObject)) return false;
  return [document, document.items].flat().some((part) => unknownKeys(objectOf(part)).length > 0);
}

/** A misspelt keyword checks nothing. */
export function unknownKeywords(document: JsonObject): string[] {
  const unknown = new Set<string>();
  mapSchemas(document, (part) => {
    for (const key of unknownKeys(part)) unknown.add(key);
    return part;
  });
  const shown = [...unknown].slice(0, MAX_REPORTED);
  return shown.map((key) => `${key} is no JSON Schema keyword and checks nothing${didYouMean(key, KNOWN)}`);
}

function danglingReferences(document: JsonObject): string[] {
  try {
    // `dereference` writes to the schema that it is given.
    const lookup = dereference(withDoubles(document) as Schema);
    return Object.values(lookup).flatMap((part) =>
      typeof part === "object" && part.$ref !== undefined && lookup[part.__absolute_ref__ ?? part.$ref] === undefined
        ? [`$ref ${part.$ref} points at nothing in this file`]
        : [],
    );
  } catch (error) {
    return [messageOf(error)];
  }
}

/** For a schema in its standard form. */
export function schemaProblems(document: JsonObject): string[] {
  const issues = v.safeParse(KEYWORDS, document).issues?.map((issue) => `${v.getDotPath(issue)}: ${issue.message}`);
  return (issues ?? danglingReferences(document)).slice(0, MAX_REPORTED);
}
