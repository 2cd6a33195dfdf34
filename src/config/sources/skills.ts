import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type Json, objectOf } from "../../util/json.ts";
import { excerpt } from "../../util/text.ts";
import type { Skill } from "../config.ts";
import { attempt, BadValue, once, quote, type Site } from "../findings.ts";
import { isFolder, readLastingFile, reasonOf } from "./text-file.ts";
import { parseYaml } from "./yaml.ts";

const MAX_DEPTH = 4;
const MAX_FOLDERS = 2000;
const MAX_SKILLS = 500;
/** The format allows 1,024 characters. */
const MAX_DESCRIPTION_BYTES = 4096;
const NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._:-]{0,63}$/u;

const FRONT_MATTER = /^\s*---[ \t]*\n(.*?)(?<=\n)---[ \t]*(?:\n|$)/s;
/** A top-level key whose value is not quoted and is no block, with the lines that continue it. */
const PLAIN_VALUE = /^([\w-]+): +([^\s"'|>].*(?:\n+[ \t]+\S.*)*)/gm;

/** The SKILL.md of `root`, or else those of the folders below it, in an order that is the same on every machine. */
function findSkillFiles(root: string): string[] {
  let folders = 0;
  function search(folder: string, depth: number): string[] {
    if (++folders > MAX_FOLDERS) throw new BadValue(`${root} has over ${MAX_FOLDERS} folders; name the skills' own`);
    let names: string[];
    try {
      names = readdirSync(folder).sort();
    } catch (error) {
      throw new BadValue(`cannot read the folder ${folder}: ${reasonOf(error)}`);
    }
    const own = names.find((name) => name.toLowerCase() === "skill.md");
    if (own) return [join(folder, own)];
    return (depth < MAX_DEPTH ? names : [])
      .filter((name) => !name.startsWith(".") && name !== "node_modules" && isFolder(join(folder, name)))
      .flatMap((name) => search(join(folder, name), depth + 1));
  }
  const files = search(root, 0);
  if (files.length === 0) throw new BadValue(`${root} has no SKILL.md, and nor has a folder in it that is not hidden`);
  return files;
}

/** Many published skills have values such as `Use when: asked`, which YAML refuses and other agents read as text. */
function parseFrontMatter(yaml: string): Json {
  try {
    return parseYaml(yaml, () => true);
  } catch {
    return parseYaml(yaml.replace(PLAIN_VALUE, (_, key, value: string) => `${key}: '${value.replaceAll("'", "''")}'`));
  }
}

/** Undefined for a skill that only a person may invoke. No other field of the front matter has an effect. */
export function parseSkill(written: string, folder: string): Skill | undefined {
  const text = written.replace(/\r\n?/g, "\n");
  const [head, yaml] = FRONT_MATTER.exec(text) ?? [];
  if (head === undefined) throw new BadValue("it must begin with a name and a description between two --- lines");
  // The blank line keeps the parser's line numbers those of the file. No-break spaces come with text from a web page.
  const given = Object.entries(objectOf(parseFrontMatter(`\n${yaml}`.replaceAll("\u00a0", " "))));
  const fields = Object.fromEntries(given.map(([key, value]) => [key.toLowerCase(), value]));
  if (/^true\b/i.test(String(fields["disable-model-invocation"]))) return undefined;
  const name = fields.name ?? basename(folder);
  if (typeof name !== "string" || !NAME.test(name.trim())) {
    throw new BadValue(`the name ${quote(name)} is not 1 to 64 letters, digits and hyphens`);
  }
  const description = typeof fields.description === "string" && excerpt(fields.description, MAX_DESCRIPTION_BYTES);
  if (!description) throw new BadValue("it needs a description, as text, which tells the model when to load it");
  return { name: name.trim(), description, body: text.slice(head.length).trim(), folder };
}

function readSkill(file: string, site: Site): Skill | undefined {
  site.findings.files.add(file);
  const text = attempt(site, () => readLastingFile(file));
  if (text === undefined) return undefined;
  return attempt({ ...site, where: `${site.where}: ${file}` }, () => parseSkill(text, dirname(file)));
}

/** Of two skills with one name, the first is kept. */
export function readSkills(roots: readonly string[], site: Site): Skill[] {
  const { findings } = site;
  const skills = new Map<string, Skill>();
  const files = new Set(
    roots.flatMap((root) => once(findings, `skills ${root}`, () => attempt(site, () => findSkillFiles(root))) ?? []),
  );
  if (files.size > MAX_SKILLS) throw new BadValue(`there are ${files.size} skills, and an agent takes ${MAX_SKILLS}`);
  for (const file of files) {
    const skill = once(findings, `skill ${file}`, () => readSkill(file, site));
    const first = skill && skills.get(skill.name);
    if (first)
      findings.warnings.push(`${site.where}: ${file}: is left out, since ${first.folder} has a skill of that name`);
    else if (skill) skills.set(skill.name, skill);
  }
  return [...skills.values()];
}
