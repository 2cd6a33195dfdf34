/** CEL over JSON values. Load this file with `import()`: the library takes several milliseconds to start. */
import { isCelError, parse } from "@bufbuild/cel";
import { messageOf } from "../util/fault.ts";
import { type Json, type JsonObject, objectOf } from "../util/json.ts";
import { excerpt, shortened } from "../util/text.ts";
import { environment } from "./functions.ts";
import { childrenOf, type Node, toProgram } from "./program.ts";
import { type Reference, referencesOf } from "./references.ts";
import { fromCel, toCel } from "./values.ts";

const MAX_LENGTH = 4096;
const MAX_DEPTH = 100;

export class ExpressionError extends Error {
  constructor(
    message: string,
    /** In the expression's text, from 0. */
    readonly offset = 0,
  ) {
    super(message);
  }
}

/** Both methods throw `ExpressionError`. A variable's value must not change once an expression has read it. */
export interface Expression {
  readonly source: string;
  readonly references: readonly Reference[];
  evaluate(variables: JsonObject): Json;
  /** Fails unless the value is true or false. */
  test(variables: JsonObject): boolean;
}

/** Habits from other languages, and from word processors, by the text at which parsing stops. */
const SYNTAX_HINTS: readonly (readonly [RegExp, string])[] = [
  [/^(\$\{\{|\}\})/, "write the expression bare, with no braces around it"],
  [/^[=!]==/, "compare with == or !="],
  [/^=(?!=)/, "compare with =="],
  [/^and\b/, "write && for and"],
  [/^or\b/, "write || for or"],
  [/^\?[.?]/, "test for a field with has(a.b) ? a.b : other"],
  [/^\.?`/, 'write a["b-c"] for a field with an unusual name'],
  [
    /^[^"']*[\u00a0\u2000-\u200f\u202f\u2060\u3000\ufeff]/,
    "type a plain space in place of the no-break or invisible one",
  ],
  [/^[^"']*[\u2018\u2019\u201c-\u201e]/, "type a straight quote in place of the curly one"],
  [/^["']/, "close the quote, or put an operator before it"],
];

/** The library's messages name operators by their internal spelling. */
const PLAINER: readonly (readonly [RegExp, string])[] = [
  [/^found no matching overload for '?[_@]?(.+?)_?'? applied to '(.*)'$/, "$1 does not apply to $2"],
  [/ out of bounds \[0, -1\)$/, " is out of range"],
];

/** With `names`, any other variable is an error. Throws `ExpressionError`. */
export function compile(source: string, names?: readonly string[]): Expression {
  const { expr: tree, sourceInfo } = parseSource(source);
  const offsetOf = ({ id }: { readonly id?: bigint | undefined }): number => sourceInfo?.positions[String(id)] ?? 0;
  checkTree(tree, offsetOf, 0);
  const references = referencesOf(tree, offsetOf);
  const unknown = names && references.find(({ name }) => !names.includes(name));
  if (unknown) throw new ExpressionError(`unknown name ${unknown.name}; use ${names.join(", ")}`, unknown.offset);
  const used = [...new Set(references.map(({ name }) => name))];
  const program = toProgram(tree);

  function evaluate(variables: JsonObject): Json {
    try {
      const given = used.filter((name) => Object.hasOwn(variables, name));
      return fromCel(program(Object.fromEntries(given.map((name) => [name, toCel(variables[name] ?? null)]))));
    } catch (error) {
      const message = PLAINER.reduce((text, [from, to]) => text.replace(from, to), excerpt(messageOf(error)));
      throw new ExpressionError(message, isCelError(error) ? offsetOf({ id: error.exprId }) : 0);
    }
  }

  function test(variables: JsonObject): boolean {
    const value = evaluate(variables);
    if (typeof value === "boolean") return value;
    throw new ExpressionError(`expected true or false, got ${excerpt(JSON.stringify(value), 60)}`);
  }

  return { source, references, evaluate, test };
}

function parseSource(source: string): ReturnType<typeof parse> {
  if (source.trim() === "") throw new ExpressionError("the expression is empty");
  if (source.length > MAX_LENGTH) throw new ExpressionError(`an expression may have ${MAX_LENGTH} characters`);
  try {
    return parse(source);
  } catch (error) {
    if (error instanceof RangeError) throw new ExpressionError("the expression nests too deeply");
    const { offset } = objectOf(objectOf(objectOf(error).location).start);
    if (typeof offset !== "number") throw new ExpressionError(messageOf(error));
    const rest = source.slice(offset);
    const hint = SYNTAX_HINTS.find(([pattern]) => pattern.test(rest))?.[1];
    const where =
      rest === "" ? "the expression ends too soon" : `cannot read the expression from ${shortened(rest, 30)}`;
    throw new ExpressionError(`${where}; ${hint ?? "check its operators and brackets"}`, offset);
  }
}

function checkTree(node: Node, offsetOf: (node: Node) => number, depth: number): void {
  if (depth > MAX_DEPTH) throw new ExpressionError("the expression nests too deeply", offsetOf(node));
  const kind = node.exprKind;
  if (kind.case === "callExpr" && /^[a-z]/i.test(kind.value.function) && !environment.funcs.find(kind.value.function)) {
    const known = new Set(
      Array.from(environment.funcs, ({ name }) => name).filter((name) => /^(?!get)[a-z]/.test(name)),
    );
    const list = [...known, "has", "all", "exists", "filter", "map"].sort().join(", ");
    throw new ExpressionError(
      `unknown function ${kind.value.function}, or wrong arguments; use ${list}`,
      offsetOf(node),
    );
  }
  for (const child of childrenOf(node)) checkTree(child, offsetOf, depth + 1);
}
