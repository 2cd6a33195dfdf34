import { Secrets } from "../util/secrets.ts";
import { MODES, SERVERS, type Use } from "./commands.ts";
import { attempt, type Findings, newFindings, once, report, type Site } from "./findings.ts";
import { describesAgent, type Layer } from "./options/option.ts";
import { isOptionName, OPTIONS, type OptionName, type Table } from "./options/table.ts";
import type { Entry } from "./sources/entry.ts";
import type { ValueOf } from "./values/scalars.ts";

const RANK: Readonly<Record<Layer, number>> = { file: 1, environment: 3, flag: 4 };

/** An agent's own key beats the file's top level, and no other layer. */
const rankOf = ({ layer, inAgent }: Entry): number => RANK[layer] + (inAgent ? 1 : 0);

type Given<Name extends OptionName> = ValueOf<Table[Name]["kind"]>;
type Value<Name extends OptionName> = Given<Name> | (Table[Name] extends { default: string } ? never : undefined);

export interface Setting extends Entry {
  /** Undefined when it was bad. */
  readonly value: unknown;
  /** The secrets that reading it brought up. */
  readonly secrets: ReadonlySet<string>;
}

export function siteOf({ where, dir, layer, inAgent }: Entry, findings: Findings): Site {
  return { where, dir, inFile: layer === "file", inAgent, findings };
}

function readEntry(entry: Entry, findings: Findings): Setting {
  const secrets = new Set<string>();
  const site = siteOf(entry, { ...findings, secrets });
  const value = attempt(site, () => OPTIONS[entry.name].kind.read(entry.raw, site));
  return { ...entry, value, secrets };
}

/** The layers, read and stacked. `entries` go from the weakest to the strongest. */
export class Settings {
  readonly #byName = new Map<OptionName, Setting[]>();
  /** The options whose values something has asked for. */
  readonly consulted = new Set<OptionName>();

  /** The servers that `--mcp-config` lists. They are shown and masked, but a stored run keeps only the list's path. */
  readonly imported: Setting[] = [];

  constructor(
    entries: readonly Entry[],
    readonly findings: Findings,
  ) {
    for (const [name, all] of Map.groupBy(entries, (entry) => entry.name)) {
      const counted = OPTIONS[name].merges ? all : all.slice(-1);
      this.#byName.set(
        name,
        counted.map((entry) => once(findings, entry, () => readEntry(entry, findings))),
      );
    }
  }

  get all(): Setting[] {
    return [...this.#byName.values()].flat();
  }

  get secrets(): string[] {
    return [...new Set([this.findings, ...this.all, ...this.imported].flatMap(({ secrets }) => [...secrets]))];
  }

  /** The strongest, even if its value was bad. */
  given(name: OptionName): Setting | undefined {
    return this.#byName.get(name)?.at(-1);
  }

  isBad(name: OptionName): boolean {
    return this.#byName.get(name)?.some(({ value }) => value === undefined) ?? false;
  }

  /** For an option that merges, the items of every layer. */
  get<Name extends OptionName>(name: Name): Value<Name> {
    this.consulted.add(name);
    const { merges, kind, default: fallback } = OPTIONS[name];
    const settings = this.#byName.get(name);
    const value = merges ? settings?.flatMap((setting) => setting.value ?? []) : settings?.[0]?.value;
    return (value ?? (fallback && kind.read(fallback, this.site(name)))) as Value<Name>;
  }

  /** Of two options that say the same thing, the one from the stronger layer. Undefined when neither is set. */
  stronger<A extends OptionName, B extends OptionName>(a: A, b: B): A | B | undefined {
    if (this.rank(a) !== this.rank(b)) return this.rank(a) > this.rank(b) ? a : b;
    if (!this.given(a)) return undefined;
    this.report(a, `cannot be set together with ${this.site(b).where}; keep one`);
    return a;
  }

  either<A extends OptionName, B extends OptionName>(a: A, b: B): Value<A | B> | undefined {
    const name = this.stronger(a, b);
    return name && this.get(name);
  }

  /** Higher for a stronger layer, and 0 when unset. */
  rank(name: OptionName): number {
    const setting = this.given(name);
    return setting ? rankOf(setting) : 0;
  }

  site(name: OptionName): Site {
    const setting = this.given(name);
    return setting
      ? siteOf(setting, this.findings)
      : { where: `--${name}`, dir: "/", inFile: false, findings: this.findings };
  }

  report(name: OptionName, problem: string): void {
    report(this.site(name), problem);
  }

  warn(name: OptionName, warning: string): void {
    this.findings.warnings.push(`${this.site(name).where}: ${warning}`);
  }

  /** A flag that cannot act is an error. A variable or a file key is skipped. */
  refuseFlag(name: OptionName, problem: string): void {
    if (this.given(name)?.layer === "flag") this.report(name, problem);
  }
}

/** Reads a value that is not in force. It opens no secret, and its findings are its own. */
export function peek(entry: Entry, { env, resolves }: Findings): Settings {
  return new Settings([entry], newFindings(env, resolves, false));
}

export function maskerOf(...all: readonly Settings[]): Secrets {
  const masker = new Secrets();
  for (const secret of all.flatMap(({ secrets }) => secrets)) masker.addConfigured(secret);
  return masker;
}

/** Each problem once, with no secret in it. All the settings share their findings. */
export function problemsOf(first: Settings, ...others: readonly Settings[]): string[] {
  return maskerOf(first, ...others).redact([...new Set(first.findings.problems)]);
}

function describeUse(use: Use): string {
  return MODES.includes(use) ? `--mode ${use}` : `agentd ${use}`;
}

/** A value that another option has replaced is not read, so that its missing file or foreign URL stops nothing. */
function isReplaced(entry: Entry, entries: readonly Entry[]): boolean {
  const { name } = entry;
  if (name === "database-url") return entries.some((other) => other.name === "store" || other.name === "store-file");
  const isTwin = (other: Entry): boolean => other.name === `${name}-file` || name === `${other.name}-file`;
  return entries.some((other) => isTwin(other) && rankOf(other) > rankOf(entry));
}

/** Drops what cannot act in `use`, and reports it if it is a flag. */
export function actingIn(use: Use, entries: readonly Entry[], findings: Findings): Entry[] {
  const fits = (name: OptionName): boolean => OPTIONS[name].uses?.includes(use) ?? true;
  const isSet = (name: string): boolean =>
    (name === "serve" && SERVERS.includes(use)) ||
    (isOptionName(name) && fits(name) && entries.some((entry) => entry.name === name));
  return entries.filter((entry) => {
    const { name, layer, where } = entry;
    const { uses = [], needs } = OPTIONS[name];
    if (layer !== "flag") return fits(name) && !isReplaced(entry, entries);
    if (fits(name) && (!needs || isSet(needs))) return true;
    if (fits(name)) findings.problems.push(`${where}: cannot act without --${needs}`);
    // They act in a workflow's `finally`, for which `loadPortable` reads them.
    else if (use === "run cancel" && OPTIONS[name].portable) return false;
    // One set of flags may describe the agent to every command, and a command that only reads the store runs none.
    else if (describesAgent(OPTIONS[name]))
      findings.warnings.push(`${where}: has no effect, as ${describeUse(use)} runs no agent`);
    else {
      const places = uses.map(describeUse).join(", ");
      findings.problems.push(`${where}: cannot act in ${describeUse(use)}; it is for ${places}`);
    }
    return false;
  });
}
