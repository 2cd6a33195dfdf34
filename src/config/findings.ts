import type { Environment } from "../util/environment.ts";
import type { Json } from "../util/json.ts";

/** What one load has learnt so far. It goes on after a problem, so that every problem is named at once. */
export interface Findings {
  readonly env: Environment;
  /** False under `--no-secrets`: references stay unresolved and credential files unopened. */
  readonly resolves: boolean;
  /** False also for a second look at a value, since a pipe gives its secret only once. */
  readonly opensSecrets: boolean;
  readonly problems: string[];
  readonly warnings: string[];
  readonly secrets: Set<string>;
  /** What a reload would read again. */
  readonly files: Set<string>;
  /** The files that secrets and private keys came from. */
  readonly secretFiles: Set<string>;
  /** What `once` has read. */
  readonly readings: Map<unknown, unknown>;
}

export function newFindings(env: Environment, resolves: boolean, opensSecrets = resolves): Findings {
  return {
    env,
    resolves,
    opensSecrets,
    problems: [],
    warnings: [],
    secrets: new Set(),
    files: new Set(),
    secretFiles: new Set(),
    readings: new Map(),
  };
}

/** Reads a value or a file once in a load. Any number of agents may share it, and a pipe has no second reading. */
export function once<T>({ readings }: Findings, key: string | object, read: () => T): T {
  return readings.getOrInsertComputed(key, read) as T;
}

/** Where a value was written. */
export interface Site {
  /** For messages: a flag, a variable, or a file and a key path. */
  readonly where: string;
  /** What its relative paths start from. */
  readonly dir: string;
  /** Only a file holds references, and only a file may not hold a secret. */
  readonly inFile: boolean;
  /** In an entry of the file's `agents`. */
  readonly inAgent?: true;
  /** In another client's file, which may hold a secret. */
  readonly imported?: boolean;
  readonly findings: Findings;
}

/** The message completes "WHERE: …". An empty one means that the cause has been reported already. */
export class BadValue extends Error {}

export function childSite(site: Site, key: string | number): Site {
  if (!site.inFile) return site;
  return { ...site, where: typeof key === "number" ? `${site.where}[${key}]` : `${site.where}.${key}` };
}

export function report(site: Site, problem: string): void {
  site.findings.problems.push(`${site.where}: ${problem}`);
}

const MAX_PROBLEMS = 100;

/** Past this, a file of the wrong kind is not worth reading on: each unknown key costs a search for its nearest. */
export function hasManyProblems({ findings }: Site): boolean {
  return findings.problems.length >= MAX_PROBLEMS;
}

/** Undefined, with the problem reported, when `read` finds a bad value. */
export function attempt<T>(site: Site, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    if (error.message) report(site, error.message);
    return undefined;
  }
}

export function quote(value: Json): string {
  const text = JSON.stringify(value);
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}

export function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((row[j] ?? 0) + (a[i] === b[j] ? 0 : 1), (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  return row[b.length] ?? 0;
}

/** "; did you mean X?" for the nearest of `known`, or nothing when none is near. */
export function didYouMean(name: string, known: Iterable<string>): string {
  const plain = (text: string): string => text.slice(0, 64).toLowerCase().replace(/[-_]/g, "");
  const wanted = plain(name);
  let best: string | undefined;
  let bestDistance = Math.min(Math.max(2, wanted.length / 3), wanted.length - 1) + 0.01;
  for (const candidate of known) {
    const other = plain(candidate);
    const isPart = wanted.length >= 4 && (other.startsWith(wanted) || other.endsWith(wanted));
    const distance = Math.min(editDistance(wanted, other), isPart ? 1.5 : Number.POSITIVE_INFINITY);
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best === undefined ? "" : `; did you mean ${best}?`;
}
