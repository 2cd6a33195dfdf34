import type { Environment } from "../../util/environment.ts";
import { variableNames } from "../options/option.ts";
import { ROWS } from "../options/table.ts";
import type { Entry } from "./entry.ts";

export function readEnvironment(env: Environment, cwd: string): Entry[] {
  // Spelling out each option's variables takes longer than all the rest of this.
  const hasOwnVariables = Object.keys(env).some((variable) => variable.startsWith("AGENT"));
  return ROWS.flatMap(([name, option]) => {
    if (!hasOwnVariables && !option.variables) return [];
    const where = variableNames(name, option).find((variable) => env[variable]);
    const text = where && env[where];
    if (!text) return [];
    const raw = option.variableSeparator ? text.trim().split(option.variableSeparator) : text;
    return [{ name, layer: "environment", where, dir: cwd, raw } as const];
  });
}
