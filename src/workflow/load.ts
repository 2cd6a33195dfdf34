/** Reads a workflow's file, and makes every check that needs no connection. */
import { dirname, resolve } from "node:path";
import { BadValue } from "../config/findings.ts";
import { withPasteHint } from "../config/sources/document.ts";
import { readTextFile } from "../config/sources/text-file.ts";
import { BadYaml, parseYaml } from "../config/sources/yaml.ts";
import { isJsonObject, type Json } from "../util/json.ts";
import { type CheckOptions, checkWorkflow } from "./check.ts";
import { readWorkflow } from "./format.ts";
import { locator } from "./locate.ts";
import type { Keys, Problem } from "./problems.ts";
import { allSteps, type Step, type Workflow } from "./steps.ts";

const MAX_REPORTED = 50;
const QUOTE_IT = 'put the whole value in "quotes"';

/** YAML's own marks, where they turn up in an expression or a text, by the line that failed, up to the value. */
const YAML_HINTS: readonly (readonly [RegExp, string])[] = [
  [/^[^$]*[{[][^$]*[^"'$](?=\$\{\{)/, `inside { } or [ ], \${{ … }} needs "quotes" around it`],
  [/^[\s-]*\w+: +(?=!)/, `YAML takes ! for a tag, so ${QUOTE_IT}`],
  [/^[\s-]*\w+: +(?=[^{[ ].*: )/, `YAML takes ": " for a key, so ${QUOTE_IT}`],
  [/^[\s-]*\w+: +(?=(".*"|'.*') *[^\s#])/, `YAML takes the first quote for its own, so ${QUOTE_IT} of the other kind`],
];

export interface LoadedWorkflow {
  /** With each `@FILE` replaced by its text, so that it is all that a run needs. */
  readonly document: Json;
  readonly workflow: Workflow;
  /** The files that it was read from, and what each holds. */
  readonly files: ReadonlyMap<string, string>;
  /** See `checkWorkflow`. */
  readonly unproven: readonly Step[];
  /** Each as `FILE:LINE:COLUMN: message`, in the file's order. */
  describe(problems: readonly Problem[]): string[];
}

function replaced(value: Json | undefined, [key, ...rest]: Keys, by: Json): Json {
  if (key === undefined) return by;
  if (Array.isArray(value)) return value.with(Number(key), replaced(value[Number(key)], rest, by));
  return isJsonObject(value) ? { ...value, [key]: replaced(value[key], rest, by) } : null;
}

function withInstructions(written: Json, path: string, files: Map<string, string>, problems: Problem[]): Json {
  let document = written;
  for (const step of allSteps(readWorkflow(written, []))) {
    const at = [...step.at, "agent"];
    const text = step.kind === "agent" && at.reduce((part, key) => Object(part)[key], written);
    if (typeof text !== "string" || !text.startsWith("@")) continue;
    try {
      const file = text.startsWith("@@") ? undefined : resolve(dirname(path), text.slice(1));
      const instruction = file ? readTextFile(file) : text.slice(1);
      if (file) files.set(file, instruction);
      document = replaced(document, at, instruction);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      problems.push({ at, message: `${error.message}; a path starts from the workflow's directory` });
    }
  }
  return document;
}

function explained({ at, problem }: BadYaml, text: string): string {
  const line = text.split(/\r\n?|\n/)[at.line - 1]?.slice(0, 500) ?? "";
  for (const [pattern, hint] of YAML_HINTS) {
    const before = pattern.exec(line)?.[0];
    if (before) return `${at.line}:${before.length + 1}: ${hint}`;
  }
  return `${at.line}:${at.col}: ${withPasteHint(problem, text)}`;
}

/** Gives the problems in place of the workflow, if there are any. Throws `BadValue` if the file cannot be read. */
export function loadWorkflow(path: string, options: CheckOptions): LoadedWorkflow | string[] {
  const text = readTextFile(path);
  const describe = (problems: readonly Problem[]): string[] => {
    if (problems.length === 0) return [];
    const locate = locator(text);
    return problems
      .slice(0, MAX_REPORTED)
      .map((problem) => ({ ...locate(problem), ...problem }))
      .sort((a, b) => a.line - b.line || a.col - b.col)
      .map(({ line, col, message }) => `${path}:${line}:${col}: ${message}`);
  };
  let written: Json;
  try {
    written = parseYaml(text);
  } catch (error) {
    if (!(error instanceof BadYaml)) throw error;
    return [`${path}:${explained(error, text)}`];
  }
  const files = new Map([[path, text]]);
  const problems: Problem[] = [];
  const document = withInstructions(written, path, files, problems);
  const workflow = readWorkflow(document, problems);
  const unproven = checkWorkflow(workflow, options, problems);
  return problems.length > 0 ? describe(problems) : { document, workflow, files, unproven, describe };
}
