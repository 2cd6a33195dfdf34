import { compile, type Expression, ExpressionError } from "../expressions/expression.ts";
import { asText } from "../expressions/values.ts";
import { isContainer, isJsonObject, type Json, type JsonObject } from "../util/json.ts";
import { shortened } from "../util/text.ts";
import type { Keys, Place } from "./problems.ts";
import { bounded } from "./size.ts";

const OPEN = "${{";
/** What can hold a `}}` that does not end an expression: a string, or the braces of a map. */
const TOKEN = /"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[{}]/gs;

/** An expression, and where it was written. */
export interface Formula extends Expression {
  readonly at: Keys;
  readonly offset: number;
}

/** A value with `${{ … }}` in its texts. */
export type Template =
  | { readonly type: "literal"; readonly value: Json; readonly at: Keys }
  | { readonly type: "formula"; readonly formula: Formula }
  | { readonly type: "text"; readonly parts: readonly (string | Formula)[] }
  | { readonly type: "list"; readonly items: readonly Template[] }
  | { readonly type: "map"; readonly entries: readonly (readonly [string, Template])[] };

/** After a problem, gives a stand-in that names nothing. */
export function readFormula(source: string, place: Place, offset = 0): Formula {
  try {
    return { ...compile(source), at: place.at, offset };
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    place.report(error.message, offset + error.offset);
    return readFormula("dyn(null)", place);
  }
}

function endOfFormula(text: string, start: number): number | undefined {
  let depth = 0;
  TOKEN.lastIndex = start;
  for (let token = TOKEN.exec(text); token; token = TOKEN.exec(text)) {
    if (depth === 0 && text.startsWith("}}", token.index)) return token.index;
    if (token[0] === "{") depth++;
    if (token[0] === "}" && depth > 0) depth--;
  }
  return undefined;
}

function readText(text: string, place: Place): Template {
  const parts: (string | Formula)[] = [];
  let from = 0;
  for (let open = text.indexOf(OPEN); open >= 0; open = text.indexOf(OPEN, from)) {
    const start = open + OPEN.length;
    const end =
      endOfFormula(text, start) ??
      place.report(`${OPEN} is not closed; close its quotes, and end the expression with }}`, open);
    if (end === undefined) break;
    parts.push(text.slice(from, open), readFormula(text.slice(start, end), place, start));
    from = end + 2;
  }
  const [before, only] = parts;
  if (typeof only !== "object") return { type: "literal", value: text, at: place.at };
  // A block scalar ends with a newline that its writer did not mean.
  if (parts.length === 2 && before === "" && /^\n?$/.test(text.slice(from))) return { type: "formula", formula: only };
  return { type: "text", parts: [...parts, text.slice(from)] };
}

export function readTemplate(value: Json, place: Place): Template {
  if (typeof value === "string") return readText(value, place);
  if (!isContainer(value)) return { type: "literal", value, at: place.at };
  if (!isJsonObject(value))
    return { type: "list", items: value.map((item, at) => readTemplate(item, place.child(at))) };
  const entries = Object.entries(value).map(([key, item]) => {
    if (key.includes(OPEN)) place.child(key).report("a key is never expanded; build the map in one expression", "key");
    return [key, readTemplate(item ?? null, place.child(key))] as const;
  });
  return { type: "map", entries };
}

/** The templates in `template` that hold no others. */
function leavesOf(template: Template): Template[] {
  if (template.type === "list") return template.items.flatMap(leavesOf);
  return template.type === "map" ? template.entries.flatMap(([, item]) => leavesOf(item)) : [template];
}

export function formulasOf(template: Template): Formula[] {
  return leavesOf(template).flatMap((leaf) => {
    if (leaf.type === "text") return leaf.parts.filter((part) => typeof part !== "string");
    return leaf.type === "formula" ? [leaf.formula] : [];
  });
}

/** The template's own words, with `gap` for whatever is computed. */
export function outline(template: Template, gap: string): string {
  if (template.type === "literal") return String(template.value);
  return template.type === "text"
    ? template.parts.map((part) => (typeof part === "string" ? part : gap)).join("")
    : gap;
}

/** Gives a variable's value. */
export type Lookup = (name: string) => Json;

export function evaluate(formula: Formula, lookup: Lookup): Json {
  return quoting(formula, lookup, formula.evaluate);
}

export function holds(formula: Formula, lookup: Lookup): boolean {
  return quoting(formula, lookup, formula.test);
}

function quoting<T>(formula: Formula, lookup: Lookup, run: (variables: JsonObject) => T): T {
  try {
    return run(Object.fromEntries(formula.references.map(({ name }) => [name, lookup(name)])));
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    throw new ExpressionError(`${error.message}, in ${shortened(formula.source, 120)}`);
  }
}

/** What an expression gives is never expanded again. Throws `ExpressionError`. */
export function fill(template: Template, lookup: Lookup): Json {
  return bounded(filled(template, lookup));
}

function filled(template: Template, lookup: Lookup): Json {
  switch (template.type) {
    case "literal":
      return template.value;
    case "formula":
      return evaluate(template.formula, lookup);
    case "list":
      return template.items.map((item) => filled(item, lookup));
    case "map":
      return Object.fromEntries(template.entries.map(([key, item]) => [key, filled(item, lookup)]));
    case "text":
      return template.parts.reduce((text: string, part) => {
        return bounded(text + (typeof part === "string" ? part : asText(evaluate(part, lookup))));
      }, "");
  }
}
