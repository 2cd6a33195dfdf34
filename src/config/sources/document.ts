import { isJsonObject, type Json, type JsonObject, MAX_JSON_DEPTH, nestsDeeperThan } from "../../util/json.ts";
import { attempt, BadValue, type Site } from "../findings.ts";
import { readTextFile } from "./text-file.ts";
import type { parseYaml } from "./yaml.ts";

/** By the file's extension. A pipe has none, so its text decides. */
async function parserFor(path: string, text: string): Promise<typeof parseYaml> {
  const [, extension] = /\.(json|yaml|yml|toml)c?$/.exec(path.toLowerCase()) ?? [];
  if (extension ? extension === "json" : /^\s*[{/]/.test(text)) return (await import("./jsonc.ts")).parseJsonc;
  if (extension ? extension === "toml" : /^\[mcp_servers[.\]]/m.test(text))
    return (await import("./toml.ts")).parseToml;
  return (await import("./yaml.ts")).parseYaml;
}

/** Hints for text that was pasted from a page or a chat, where the parser's own message names no cause. */
const PASTE_HINTS: readonly (readonly [RegExp, string])[] = [
  [/^```/m, "remove the ``` lines around the text"],
  [/\u00a0/, "the file has no-break spaces, which do not count as spaces"],
  [/[“”]/, "the file has curly quotes, which do not count as quotes"],
];

export function withPasteHint(problem: string, text: string): string {
  const [, hint] = PASTE_HINTS.find(([pattern]) => pattern.test(text)) ?? [];
  return hint ? `${problem}; ${hint}` : problem;
}

function parseWithHint(parse: () => Json, text: string): Json {
  try {
    return parse();
  } catch (error) {
    throw error instanceof BadValue ? new BadValue(withPasteHint(error.message, text)) : error;
  }
}

/** A YAML, JSON or TOML file whose top is a mapping. Undefined, with the problem reported, when it cannot be read. */
export async function readDocument(
  path: string,
  site: Site,
  holdsText?: Parameters<typeof parseYaml>[1],
): Promise<JsonObject | undefined> {
  const text = attempt(site, () => readTextFile(path));
  if (text === undefined) return undefined;
  const parse = await parserFor(path, text);
  return attempt({ ...site, where: path }, () => {
    const value = parseWithHint(() => parse(text, holdsText), text) ?? {};
    if (nestsDeeperThan(value, MAX_JSON_DEPTH)) throw new BadValue(`nests deeper than ${MAX_JSON_DEPTH} levels`);
    if (!isJsonObject(value)) throw new BadValue("expected a mapping of keys to values at the top");
    return value;
  });
}
