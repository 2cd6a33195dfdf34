import { RUNNERS, type Use } from "../commands.ts";
import type { Kind } from "../values/scalars.ts";

export type Layer = "file" | "environment" | "flag";

/** One row of the table. Its name gives the flag, the variables and the file key. */
export interface Option {
  readonly kind: Kind<unknown>;
  readonly help: string;
  /** Written as a user would write it. */
  readonly default?: string;
  /** Where it acts. Everywhere, when absent. */
  readonly uses?: readonly Use[];
  /** As a flag, it cannot act without this other option. */
  readonly needs?: string;
  /** The flag may be given more than once. */
  readonly repeats?: true;
  /** Splits a variable into items, where a flag's or a file's text must stay whole. */
  readonly variableSeparator?: RegExp;
  /** Every layer counts, where otherwise the highest replaces the rest. */
  readonly merges?: true;
  readonly secret?: true;
  /** A reload applies it. Any other change needs a restart. */
  readonly reloads?: true;
  /** Though it reloads, it is the whole process's, so an entry of `agents` cannot set it. */
  readonly ofProcess?: true;
  /** Part of what a stored run keeps, so that a later process can continue it. */
  readonly portable?: true;
  /** The layers that can set it. All of them, when absent. */
  readonly layers?: readonly Layer[];
  /** Another name, in every layer. */
  readonly alias?: string;
  /** Further variables, which the `AGENT_` ones beat. */
  readonly variables?: readonly string[];
  /** Only `variables` set it: its name is somebody else's convention. */
  readonly foreign?: true;
  /** Further keys in the file. A dot nests. */
  readonly keys?: readonly string[];
}

export type Options = Readonly<Record<string, Option>>;

/** Gives every option of a group the same defaults. */
export function sharing<Group extends Options>(shared: Partial<Option>, group: Group): Group {
  return Object.fromEntries(Object.entries(group).map(([name, option]) => [name, { ...shared, ...option }])) as Group;
}

export function inLayer(option: Option, layer: Layer): boolean {
  return option.foreign ? layer === "environment" : (option.layers?.includes(layer) ?? true);
}

/** Whether it acts wherever an agent may run. */
export function describesAgent({ uses }: Option): boolean {
  return RUNNERS.every((use) => uses?.includes(use));
}

/** Whether an entry of `agents` may set it. */
export function isOfAgent(option: Option): boolean {
  return option.reloads === true && !option.ofProcess;
}

export function flagNames(name: string, option: Option): string[] {
  if (!inLayer(option, "flag")) return [];
  return option.alias ? [name, option.alias] : [name];
}

/** The strongest first. */
export function variableNames(name: string, option: Option): readonly string[] {
  if (!inLayer(option, "environment")) return [];
  if (option.foreign) return option.variables ?? [];
  const stems = (option.alias ? [name, option.alias] : [name]).map((each) => snakeCase(each).toUpperCase());
  return [
    ...stems.map((stem) => `AGENTD_${stem}`),
    ...stems.map((stem) => `AGENT_${stem}`),
    ...(option.variables ?? []),
  ];
}

export function fileKeys(name: string, option: Option): string[] {
  if (!inLayer(option, "file")) return [];
  return [name, ...(option.alias ? [option.alias] : [])].map(snakeCase).concat(option.keys ?? []);
}

export function snakeCase(name: string): string {
  return name.replaceAll("-", "_");
}
