import { basename } from "node:path";
import { INPUT_KINDS, inputOf, MAX_INPUT_BYTES } from "../../model/input.ts";
import { MAX_INPUT_MEDIA_BYTES, mediaBytesOf } from "../../model/media.ts";
import type { Input } from "../../runs/run.ts";
import { attempt, BadValue, once, report, type Site } from "../findings.ts";
import type { TextSource } from "../options/task.ts";
import type { Settings } from "../settings.ts";
import { MIB, readBytes, readStdin, utf8Text } from "../sources/text-file.ts";

const MAX_INSTRUCTION_BYTES = MIB;

interface Texts {
  readonly instruction?: string;
  readonly inputs: readonly Input[];
}

export interface TextOptions {
  /** A probe leaves stdin alone, and so does `chat`, whose turns come from it. */
  readonly stdin: "read" | "skip" | "taken";
  /** What an earlier load read. Its inputs and whatever came from stdin are kept. */
  readonly earlier?: Texts;
}

/** Credentials are masked in all that a model is sent, so it would be given another task than the one written. */
export function refuseHeldSecrets(text: string | undefined, site: Site, settings: Settings, minLength: number): void {
  const secret = settings.secrets.find((each) => each.length >= minLength && text?.includes(each));
  if (!text || !secret) return;
  const line = text.slice(0, text.indexOf(secret)).split("\n").length;
  const holder = [...settings.all, ...settings.imported].find(({ secrets }) => secrets.has(secret));
  report(
    site,
    `line ${line} holds a value that ${holder?.where ?? "the configuration"} gives as a credential, so the model would see a mask in its place; take it out of the text`,
  );
}

type Source = Exclude<TextSource, { from: "text" }>;

const nameOf = (source: Source): string => (source.from === "file" ? source.path : "stdin");

function readInput(bytes: Uint8Array, source: Source, encoding = "UTF-8"): Input {
  const input = inputOf(basename(nameOf(source)), bytes, encoding);
  if (input) return input;
  const fix = "if it is text, name its encoding with --input-encoding";
  throw new BadValue(`${nameOf(source)} is not ${encoding} text, ${INPUT_KINDS}; ${fix}`);
}

export async function readTexts(settings: Settings, { stdin, earlier }: TextOptions): Promise<Texts> {
  const { findings } = settings;
  let stdinIsTaken = stdin === "taken";
  const read = async (source: Source, site: Site, maxBytes: number): Promise<Uint8Array | undefined> => {
    if (source.from === "file")
      return once(findings, source, () => attempt(site, () => readBytes(source.path, maxBytes)));
    if (stdinIsTaken) findings.problems.push(`${site.where}: stdin has another reader, so - cannot act here`);
    stdinIsTaken = true;
    // A load that has failed must not wait for a pipe to close.
    if (stdin !== "read" || findings.problems.length > 0) return undefined;
    const bytes = attempt(site, await readStdin(maxBytes));
    if (!bytes || new TextDecoder().decode(bytes).trim() !== "") return bytes;
    report(site, "stdin is empty");
    return undefined;
  };

  const option = settings.stronger("instruction", "instruction-file");
  const source = option && settings.get(option);
  let instruction = source?.from === "stdin" ? earlier?.instruction : undefined;
  if (option && source && instruction === undefined) {
    const site = settings.site(option);
    if (source.from === "file") findings.files.add(source.path);
    const bytes = source.from === "text" ? undefined : await read(source, site, MAX_INSTRUCTION_BYTES);
    instruction = attempt(site, () => {
      const text = source.from === "text" ? source.text : bytes && utf8Text(bytes, nameOf(source));
      if (text?.trim() === "") throw new BadValue("the instruction is empty");
      return text;
    });
  }
  if (earlier) return { instruction, inputs: earlier.inputs };

  const inputs: Input[] = [];
  const site = settings.site("input");
  const encoding = settings.get("input-encoding");
  for (const [index, each] of (settings.get("input") ?? []).entries()) {
    if (each.from === "text") inputs.push({ label: `input ${index + 1}`, text: each.text });
    else {
      const bytes = await read(each, site, MAX_INPUT_BYTES);
      const input = bytes && attempt(site, () => readInput(bytes, each, encoding));
      if (input) inputs.push(input);
    }
  }
  if (mediaBytesOf(inputs) > MAX_INPUT_MEDIA_BYTES) {
    settings.report("input", `the images and PDFs are larger than ${MAX_INPUT_MEDIA_BYTES / MIB} MiB in all`);
  }
  return { instruction, inputs };
}
