/** The names that an expression can see, and what is known of each before the run. */
import { didYouMean } from "../config/findings.ts";
import type { Reference } from "../expressions/references.ts";
import type { Problem } from "./problems.ts";
import { fieldOf, listOf, mixOf, recordOf, type Shape, UNKNOWN, withoutText } from "./shape.ts";
import type { Step } from "./steps.ts";
import type { Formula, Template } from "./template.ts";

export type Names = ReadonlyMap<string, Shape>;

const PLAIN_REFERENCE = /^\s*\w+(\.\w+|\[(\d+|"[^"]*"|'[^']*')\])*\s*$/;
/** A reference with too few braces, or with no dollar sign. */
const NEAR_MISS = /(?:\$\{|(?<!\$)\{\{)\s*(\w+)(?:[.[][.[\w\]]*)?\s*\}/g;
const SECRET = /\$\{env:|\{\{\s*secret[\w-]*\s*:/;

/** What people bring from other workflow formats. */
const FOREIGN_NAMES: Readonly<Record<string, string>> = {
  steps: "name a step by its id alone",
  inputs: "write input",
  env: "a workflow reads no variables, so pass the value as input",
  secrets: "a workflow holds no secrets, so give the secret to the server's config",
  previous: "only the steps of a loop see it",
  item: "only the steps of a foreach see it, and by the name that as gives",
  True: "write true",
  False: "write false",
  None: "write null",
};

/** Checks expressions against the names in scope, and gives the shapes of their values. */
export class Resolver {
  constructor(
    private readonly steps: readonly Step[],
    private readonly problems: Problem[],
  ) {}

  formula(formula: Formula, names: Names): Shape {
    const shapes = formula.references.map((reference) => {
      const shape = this.#reference(reference, formula, names);
      return reference.shown ? shape : withoutText(shape);
    });
    return (PLAIN_REFERENCE.test(formula.source) && shapes[0]) || mixOf(shapes);
  }

  template(template: Template | undefined, names: Names): Shape {
    switch (template?.type) {
      case undefined:
        return UNKNOWN;
      case "literal":
        if (typeof template.value === "string") this.#literal(template.value, template.at, names);
        return UNKNOWN;
      case "formula":
        return this.formula(template.formula, names);
      case "text":
        return mixOf(template.parts.flatMap((part) => (typeof part === "string" ? [] : this.formula(part, names))));
      case "list":
        return listOf(mixOf(template.items.map((item) => this.template(item, names))));
      case "map":
        return recordOf(template.entries.map(([key, item]) => [key, this.template(item, names)]));
    }
  }

  #literal(text: string, at: Problem["at"], names: Names): void {
    const miss = text.matchAll(NEAR_MISS).find(([, name = ""]) => names.has(name));
    if (miss) this.problems.push({ at, offset: miss.index, message: "this is not expanded; write ${{ … }}" });
    const offset = text.search(SECRET);
    if (offset >= 0) this.problems.push({ at, offset, message: `this is not expanded: ${FOREIGN_NAMES.secrets}` });
  }

  #reference({ name, fields, offset }: Reference, formula: Formula, names: Names): Shape {
    const report = (message: string): Shape => {
      this.problems.push({ at: formula.at, offset: formula.offset + offset, message });
      return UNKNOWN;
    };
    let shape = names.get(name);
    if (!shape) return report(this.#whyUnknown(name, formula, names));
    for (const [depth, field] of fields.entries()) {
      const next = fieldOf(shape, field);
      if (!next) return report(whyNoField([name, ...fields.slice(0, depth)].join("."), shape, field));
      shape = next;
    }
    return shape;
  }

  #whyUnknown(name: string, { at }: Formula, names: Names): string {
    const step = this.steps.find(({ id }) => id === name);
    if (!step) {
      const fix = Object.hasOwn(FOREIGN_NAMES, name) ? `; ${FOREIGN_NAMES[name]}` : didYouMean(name, names.keys());
      return `unknown name ${name}${fix || `; use ${[...names.keys()].join(", ")}, or quote it if it is text`}`;
    }
    const fork = step.at.findIndex((key, depth) => key !== at[depth]);
    if (fork < 0) return `${name} has no value until it ends; in a loop, use previous`;
    if (step.at[fork - 1] === "parallel") return `${name} is in another branch; use it after the parallel step`;
    if (fork >= step.at.length - 2) return `${name} comes later; move that step before this one`;
    return `${name} is inside another block; give that block an id, and use the block's value`;
  }
}

function whyNoField(owner: string, shape: Shape, field: string): string {
  if (owner === "errors") return `errors has no ${field}; only an earlier step with on_error: continue has an error`;
  if (shape.items) return `${owner} is a list, and has no field ${field}; use size(), map() or an index`;
  const known = [...(shape.fields?.keys() ?? [])];
  const fix = known.length > 0 ? `; its fields are ${known.join(", ")}` : "; a schema gives a value fields";
  return `${owner} has no field ${field}${didYouMean(field, known) || fix}`;
}
