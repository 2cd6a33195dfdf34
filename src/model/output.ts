import { encodePointer, type Schema, Validator } from "@cfworker/json-schema";
import { messageOf } from "../util/fault.ts";
import { isContainer, type JsonObject, MAX_JSON_DEPTH, nestsDeeperThan, parseJson, withDoubles } from "../util/json.ts";
import { standardSchema } from "../util/json-schema.ts";
import { excerpt } from "../util/text.ts";
import type { OutputCheckResult } from "./protocol.ts";

const MAX_ERRORS = 10;
const FENCE = "```";

type OutputCheck = (text: string) => OutputCheckResult;

export function outputCheck(schema: JsonObject): OutputCheck {
  let validator: Validator | undefined;
  return (text) => {
    const json = unfenced(text.trim());
    try {
      const value = JSON.parse(json);
      if (nestsDeeperThan(value, MAX_JSON_DEPTH)) return { errors: [`it nests deeper than ${MAX_JSON_DEPTH} levels`] };
      // The validator writes into the schema that it is given.
      validator ??= new Validator(withDoubles(standardSchema(schema)) as Schema, draftOf(schema), false);
      return checked(validator, json, value);
    } catch (error) {
      const cause = error instanceof SyntaxError ? "it is not JSON" : "the schema cannot be applied";
      return { errors: [`${cause}: ${excerpt(messageOf(error))}`] };
    }
  };
}

function draftOf({ $schema }: JsonObject): "4" | "7" | "2019-09" | "2020-12" {
  const name = String($schema);
  if (name.includes("draft-04")) return "4";
  if (/draft-0[67]/.test(name)) return "7";
  return name.includes("2019-09") ? "2019-09" : "2020-12";
}

/** The inside of the one code fence in `text`, unless the text is JSON as it stands. */
function unfenced(text: string): string {
  const [open, close] = [text.indexOf(FENCE), text.lastIndexOf(FENCE)];
  if (open === close || parseJson(text) !== undefined) return text;
  return text
    .slice(open + FENCE.length, close)
    .replace(/^json\w?/i, "")
    .trim();
}

function checked(validator: Validator, json: string, value: unknown): OutputCheckResult {
  const { valid, errors } = validator.validate(value);
  // The model's own text, since parsing and printing would round a large number.
  if (valid) return { json };
  const pruned = withoutNulls(json, new Set(errors.map((error) => error.instanceLocation)));
  if (validator.validate(JSON.parse(pruned)).valid) return { json: pruned };
  // The validator also reports each ancestor of a fault, which tells the model nothing.
  const causes = errors.filter((error, at) => !errors[at + 1]?.keywordLocation.startsWith(`${error.keywordLocation}/`));
  const lines = causes.map(({ instanceLocation, error }) => excerpt(`${instanceLocation}: ${error}`));
  return { errors: [...new Set(lines)].slice(0, MAX_ERRORS) };
}

/** Models write null for an optional field that they have no value for. */
function withoutNulls(json: string, faulted: ReadonlySet<string>): string {
  const drop = (value: unknown, pointer: string): unknown => {
    if (!isContainer(value)) return value;
    if (Array.isArray(value)) return value.map((item, at) => drop(item, `${pointer}/${at}`));
    return Object.fromEntries(
      Object.entries(value).flatMap(([key, item]) => {
        const child = `${pointer}/${encodePointer(key)}`;
        return item === null && faulted.has(child) ? [] : [[key, drop(item, child)]];
      }),
    );
  };
  return JSON.stringify(drop(parseJson(json), "#"));
}
