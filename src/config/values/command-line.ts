import type { Command } from "../../process/command.ts";
import { BadValue, type Site } from "../findings.ts";
import { noteIfSecret, noteSecretsIn } from "./likely-secrets.ts";
import { absolutePath } from "./references.ts";
import { noteProxySecrets, noteUrlSecrets } from "./url.ts";

const PIECE = /(\s+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\]+)|./gsy;

/** A bare name is later found on PATH, and a relative path in the command's own `cwd` if it has one. */
export function programPath(program: string, cwd: string | undefined, site: Site): string {
  return program.startsWith("~/") || (program.includes("/") && !cwd) ? absolutePath(program, site) : program;
}

/** Splits into words with a POSIX shell's quoting. Nothing is expanded, and no shell ever runs. */
export function splitCommand(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  for (const [piece, space, single, double, escaped, plain] of line.matchAll(PIECE)) {
    if (space !== undefined || escaped === "\n") {
      if (space !== undefined && word !== undefined) words.push(word);
      if (space !== undefined) word = undefined;
      continue;
    }
    if (word === undefined && plain !== undefined && /^(\d?[<>]|[|;&]+$)/.test(plain)) {
      throw new BadValue(`no shell runs the command, so ${plain} cannot act; quote it, or use sh -c '…'`);
    }
    const text = single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? plain;
    if (text === undefined) throw new BadValue(`the command has an unfinished ${piece}`);
    word = (word ?? "") + text;
  }
  return word === undefined ? words : [...words, word];
}

/** Finds `--api-key VALUE`, `-e TOKEN=VALUE` and the password in a database's URL. */
export function noteCommandSecrets({ argv, env }: Command, site: Site): void {
  noteProxySecrets(site);
  const words = argv.flatMap((word) => (word.startsWith("-") ? word.split(/=(.+)/s, 2) : word));
  for (const [index, word] of words.entries()) if (word.startsWith("-")) noteIfSecret(word, words[index + 1], site);
  for (const [name, value] of Object.entries(env)) noteIfSecret(name, value, site);
  for (const word of [...words, ...Object.values(env)]) {
    noteSecretsIn(word, site);
    for (const [text] of word.matchAll(/\b[a-z][a-z\d+.-]{0,31}:\/\/[^\s"']+/gi)) {
      const url = URL.parse(text);
      if (url) noteUrlSecrets(url, site);
    }
  }
}
