import { normalize } from "node:path/posix";
import type { Decision, Hardline, PolicyRule, PolicyRules, RunRules } from "../config/tuning.ts";
import { sha256 } from "../util/hash.ts";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../util/json.ts";
import { CONCEALED, type Mask } from "../util/secrets.ts";
import { matchesGlob } from "../util/text.ts";

/** What policy knows of a tool. */
export interface Subject {
  readonly id: string;
  /** `SERVER.TOOL`, for a server's tool that has another id because a built-in has this one. */
  readonly shadowedId?: string;
  /** Holds the name that the model calls it by. */
  readonly declaration?: { readonly name: string };
  readonly server?: string;
  readonly annotations: JsonObject;
  /** Part of how an agent works at all: `--allow-tool` does not hide it, and nobody is asked about it. */
  readonly essential?: boolean;
  /** Each call needs approval unless a profile's rule allows it. */
  readonly asksByDefault?: boolean;
  /** Other arguments that make the same call, so that a rule does not hang on how the model spelt it. */
  respell?(args: JsonObject): JsonObject[];
}

interface Verdict {
  readonly decision: Decision;
  readonly reason: string;
}

const STRONGEST_FIRST: readonly Decision[] = ["deny", "ask", "allow"];

/** The values at a dotted path. An array stands for each of its items, unless the path gives an index. */
function valuesAt(value: Json | undefined, path: readonly string[]): Json[] {
  if (value === undefined) return [];
  const [key, ...rest] = path;
  if (Array.isArray(value)) {
    if (/^\d+$/.test(key ?? "")) return valuesAt(value[Number(key)], rest);
    return value.flatMap((item) => valuesAt(item, path));
  }
  if (key === undefined) return [value];
  return isJsonObject(value) && Object.hasOwn(value, key) ? valuesAt(value[key], rest) : [];
}

function fitsArguments(rule: PolicyRule, args: JsonObject | undefined): boolean {
  return Object.entries(rule.arguments ?? {}).every(([path, glob]) => {
    const texts = valuesAt(args, path.split(".")).map((value) =>
      typeof value === "string" ? value : JSON.stringify(value),
    );
    // To be held back, one value is enough, as it stands or as the path that it comes to.
    if (rule.decision !== "allow")
      return texts.some((text) => matchesGlob(glob, text) || matchesGlob(normalize(glob), normalize(text)));
    // To be let through, every value must fit, and none may climb out of the pattern with "..".
    return texts.length > 0 && texts.every((text) => matchesGlob(glob, text) && !text.split(/[/\\]/).includes(".."));
  });
}

/**
 * A glob that holds tools back matches every name that a tool goes by.
 * One that lets tools through matches only the id, or the model's name in full, so that it reaches no further than it says.
 */
export function globReaches(glob: string, { id, shadowedId, declaration }: Subject, decision: Decision): boolean {
  if (matchesGlob(glob, id) || glob === declaration?.name) return true;
  // The model's name gains a mark when another tool comes to share it, and the guard must outlast that.
  const names = [shadowedId, declaration?.name, id.replace(/[^\w-]/gu, "_")];
  return decision !== "allow" && names.some((name) => name !== undefined && matchesGlob(glob, name));
}

/** For a glob that picks tools to hand on. A model knows a tool by its name on the wire, and a file only by its id. */
export function isNamed({ id, declaration }: Subject, glob: string, byWireName = true): boolean {
  return matchesGlob(glob, id) || (byWireName && matchesGlob(glob, declaration?.name ?? id));
}

export function fitsTool(rule: PolicyRule, tool: Subject): boolean {
  return (
    (rule.tool === undefined || globReaches(rule.tool, tool, rule.decision)) &&
    (rule.server === undefined || (tool.server !== undefined && matchesGlob(rule.server, tool.server))) &&
    Object.entries(rule.annotations ?? {}).every(([name, wanted]) => (tool.annotations[name] === true) === wanted)
  );
}

/** False for rules that let every call through and require none. */
export function restricts({ profile, allow, ask, deny, requireTools }: RunRules): boolean {
  return profile.default !== "allow" || [profile.rules, allow, ask, deny, requireTools].some((list) => list.length > 0);
}

/** Rules that hide every other tool, and hold back none of these. */
export function onlyThese(tools: readonly Subject[]): PolicyRules {
  const profile = { default: "allow", rules: [{ decision: "allow" }] } as const;
  return { name: "inherited", profile, allow: tools.map(({ id }) => id), ask: [], deny: [] };
}

export class Policy {
  /** Names the rules in force, the options' globs included. */
  readonly version: string;
  readonly canAsk: boolean;
  readonly #rules: readonly PolicyRule[];
  readonly #offered = new WeakMap<readonly Subject[], readonly Subject[]>();

  constructor(
    private readonly config: PolicyRules & { readonly hardline: Hardline },
    private readonly mask: Mask,
    /** Further rules, which can only make a decision stricter. */
    private readonly others: readonly Policy[] = [],
  ) {
    const { name, profile, hardline, allow, ask, deny } = config;
    this.#rules = [
      ...deny.map((tool) => ({ decision: "deny" as const, tool, reason: `--deny-tool ${tool}` })),
      ...ask.map((tool) => ({ decision: "ask" as const, tool, reason: `--ask-tool ${tool}` })),
      ...profile.rules,
    ];
    const rulesHash = sha256(canonicalJson({ default: profile.default, rules: this.#rules, allow }));
    this.version = [
      `${name}@${rulesHash.slice(0, 12)}+h${sha256(canonicalJson(hardline)).slice(0, 8)}`,
      ...others.map(({ version }) => version),
    ].join(",");
    this.canAsk = profile.default === "ask" || this.#rules.some((rule) => rule.decision === "ask");
  }

  /** Its own rules and the further ones, as data that can be stored. */
  get ruleSets(): PolicyRules[] {
    const { name, profile, allow, ask, deny } = this.config;
    return [{ name, profile, allow, ask, deny }, ...this.others.flatMap((other) => other.ruleSets)];
  }

  and(other: Policy): Policy {
    const isKnown = this.version.split(",").includes(other.version);
    return isKnown ? this : new Policy(this.config, this.mask, [...this.others, other]);
  }

  /** False when no arguments could get a call through, so that the model is not shown the tool. */
  offers(tool: Subject): boolean {
    if (this.#isHidden(tool) || this.others.some((other) => !other.offers(tool))) return false;
    if (this.#alwaysDenies(tool)) return false;
    const rules = this.#rules.filter((rule) => fitsTool(rule, tool));
    return this.#ownVerdict(tool).decision !== "deny" || rules.some((rule) => rule.decision !== "deny");
  }

  /** Those of `tools` that it offers. The same list gives the same list. */
  offered<Tool extends Subject>(tools: readonly Tool[]): readonly Tool[] {
    return this.#offered.getOrInsertComputed(tools, () => tools.filter((tool) => this.offers(tool))) as readonly Tool[];
  }

  /** Without `args`, the decision for a call that no argument rule fits. */
  decide(tool: Subject, args?: JsonObject): Verdict {
    // The mask counts too: writing it back would destroy the credential that it stands for.
    if (args && JSON.stringify(this.mask.conceal(args)).includes(CONCEALED)) {
      return { decision: "deny", reason: "its arguments carry a credential that agentd holds" };
    }
    const verdicts = [this, ...this.others].map((policy) => policy.#ownVerdict(tool, args));
    return STRONGEST_FIRST.flatMap((decision) => verdicts.filter((each) => each.decision === decision))[0] as Verdict;
  }

  #ownVerdict(tool: Subject, args?: JsonObject): Verdict {
    if (this.#isHidden(tool)) return { decision: "deny", reason: "no --allow-tool names it" };
    const spellings = [args, ...((args && tool.respell?.(args)) ?? [])];
    const fitting = this.#rules.filter(
      (rule) =>
        fitsTool(rule, tool) &&
        spellings.some((each) => fitsArguments(rule, each)) &&
        !(tool.essential && rule.decision === "ask"),
    );
    const [rule] = STRONGEST_FIRST.flatMap((decision) => fitting.filter((each) => each.decision === decision));
    const usual = this.config.profile.default;
    const fallback = tool.essential ? "allow" : usual === "allow" && tool.asksByDefault ? "ask" : usual;
    return { decision: rule?.decision ?? fallback, reason: rule?.reason ?? `the ${this.config.name} policy` };
  }

  /** False when a rule on `server` would hold `reader` back were it that server's own, or all its `tools` are denied. */
  letsRead(reader: Subject, server: string, tools: readonly Subject[]): boolean {
    // A server with no tools has this one, which only a rule on all of them fits.
    const own = tools.length > 0 ? tools : [{ id: `${server}.`, server, annotations: {} }];
    const isDenied = own.every((tool) => [this, ...this.others].some((policy) => policy.#alwaysDenies(tool)));
    return !isDenied && ["allow", this.decide(reader).decision].includes(this.decide({ ...reader, server }).decision);
  }

  #alwaysDenies(tool: Subject): boolean {
    return this.#rules.some((rule) => rule.decision === "deny" && !rule.arguments && fitsTool(rule, tool));
  }

  #isHidden(tool: Subject): boolean {
    const { allow } = this.config;
    return allow.length > 0 && !tool.essential && !allow.some((glob) => globReaches(glob, tool, "allow"));
  }
}
