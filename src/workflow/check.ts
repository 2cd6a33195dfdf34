/** The checks that need no connection: names, fields, and where untrusted text and sensitive data flow. */
import { ANY_ITEM } from "../expressions/references.ts";
import { TAGS, type Tag } from "../tools/spec.ts";
import { type Names, Resolver } from "./names.ts";
import type { Keys, Problem } from "./problems.ts";
import { fieldOf, listOf, mixOf, recordOf, type Shape, shapeOfSchema, UNKNOWN, withoutText } from "./shape.ts";
import { allSteps, type Block, type Step, type StepOf, type Workflow } from "./steps.ts";
import { formulasOf } from "./template.ts";

const RESERVED =
  "input run errors previous finally true false null in as break const continue else for function if import let loop package namespace return var void while".split(
    " ",
  );
/** A loop's body is checked once more than this, so loops nest only a few deep. */
const PASSES_FOR_PREVIOUS = 2;
const MAX_LOOP_DEPTH = 4;

export interface CheckOptions {
  /** The tags of every server that has, or may have, a tool that fits the glob. */
  tagsOf(glob: string): readonly Tag[];
  readonly allowTrifecta: boolean;
}

/** Adds to `problems`. Gives the steps that send sensitive data out as a stranger's text may direct. */
export function checkWorkflow(workflow: Workflow, options: CheckOptions, problems: Problem[]): Step[] {
  const checker = new Checker(allSteps(workflow), options, problems);
  const run = [["id", UNKNOWN] as const, ["started_at", UNKNOWN] as const];
  const names = new Map([
    ["input", shapeOfSchema(workflow.input, { author: "the workflow's input", tags: [] })],
    ["run", recordOf(run)],
    ["errors", recordOf([])],
  ]);
  checker.block(workflow.steps, names);
  checker.resolver.template(workflow.output, names);
  const error = errorShape(mixOf([...names.values()]));
  checker.block(workflow.finally ?? [], names.set("run", recordOf([...run, ["status", UNKNOWN], ["error", error]])));
  return [...checker.unproven];
}

function errorShape({ tags }: Shape): Shape {
  const message = { author: "an error's message", tags };
  return recordOf([
    ["step", message],
    ["status", UNKNOWN],
    ["message", message],
  ]);
}

class Checker {
  readonly resolver: Resolver;
  readonly unproven = new Set<Step>();
  /** The sources that the steps so far have read, of which any may be quoted in an error. */
  #read = UNKNOWN;

  constructor(
    private readonly steps: readonly Step[],
    private readonly options: CheckOptions,
    private readonly problems: Problem[],
  ) {
    this.resolver = new Resolver(steps, problems);
  }

  /** Adds the block's ids to `names`. */
  block(block: Block, names: Map<string, Shape>): Shape {
    let value = UNKNOWN;
    for (const step of block) {
      if (step.if) this.resolver.formula(step.if, names);
      value = this.#step(step, names);
      this.#read = mixOf([this.#read, value]);
      if (!step.id) continue;
      this.#declare(step.id, [...step.at, "id"], value, names);
      if (step.on_error === "fail") continue;
      names.set("errors", recordOf([...(names.get("errors")?.fields ?? []), [step.id, errorShape(this.#read)]]));
    }
    return value;
  }

  #report(at: Keys, message: string, offset?: number): void {
    this.problems.push({ at, offset, message });
  }

  #declare(name: string, at: Keys, shape: Shape, names: Map<string, Shape>): void {
    if (RESERVED.includes(name)) this.#report(at, `${name} is a reserved word; choose another name`);
    else if (names.has(name)) this.#report(at, `${name} already names a step or an item; choose another name`);
    else names.set(name, shape);
  }

  #step(step: Step, names: Names): Shape {
    const { resolver } = this;
    switch (step.kind) {
      case "agent":
        return this.#agent(step, names);
      case "tool":
        return this.#tool(step, names);
      case "set":
        return resolver.template(step.set, names);
      case "switch":
        return this.#switch(step, names);
      case "foreach":
        return this.#foreach(step, names);
      case "parallel":
        return recordOf(
          Object.entries(step.parallel).map(([name, steps]) => [name, this.block(steps, new Map(names))]),
        );
      case "loop":
        return this.#loop(step, names);
      case "wait":
        return this.#wait(step, names);
      case "approval":
        resolver.template(step.approval, names);
        resolver.template(step.show, names);
        return recordOf([
          ["by", UNKNOWN],
          ["answer", shapeOfSchema(step.schema, UNKNOWN)],
        ]);
      case "stop":
        return this.#stop(step, names);
    }
  }

  #agent(step: StepOf<"agent">, names: Names): Shape {
    const given = formulasOf(step.agent).map((formula) => {
      const shape = this.resolver.formula(formula, names);
      const fix = "move it to input, or give it a schema that makes it a number or an enum";
      const start = formula.offset + formula.source.search(/\S/);
      if (shape.author)
        this.#report(formula.at, `text from ${shape.author} may not be in an instruction; ${fix}`, start);
      return shape;
    });
    if (step.agent.type === "literal") this.resolver.template(step.agent, names);
    const reached = { tags: step.tools.flatMap(this.options.tagsOf) };
    const { tags } = mixOf([...given, this.resolver.template(step.input, names), reached]);
    if (tags.length === TAGS.length && !this.options.allowTrifecta) {
      this.#report(
        [...step.at, "tools"],
        "this agent would hold untrusted input, sensitive data and a way out, so that injected text could send " +
          "secrets out; split the step, or set --allow-trifecta",
      );
    }
    const source = { author: `the agent ${step.name}`, tags: tags.filter((tag) => tag !== "egress") };
    return shapeOfSchema(step.schema ?? { type: "string" }, source);
  }

  #tool(step: StepOf<"tool">, names: Names): Shape {
    const sent = this.resolver.template(step.with, names);
    this.resolver.template(step.once, names);
    const own = this.options.tagsOf(step.tool);
    if (mixOf([sent, { tags: own.filter((tag) => tag === "egress") }]).tags.length === TAGS.length)
      this.unproven.add(step);
    const { tags } = mixOf([sent, { tags: own.filter((tag) => tag !== "egress") }]);
    return shapeOfSchema(step.schema, { author: `the tool ${step.tool}`, tags });
  }

  #switch({ switch: arms, at }: StepOf<"switch">, names: Names): Shape {
    const values = arms.map((arm, index) => {
      if (arm.when) this.resolver.formula(arm.when, names);
      else if (index < arms.length - 1)
        this.#report([...at, "switch", index], "only the last arm may lack when; add it");
      return this.block(arm.do, new Map(names));
    });
    return (values.length === 1 && values[0]) || mixOf(values);
  }

  #foreach(step: StepOf<"foreach">, names: Names): Shape {
    const list = this.resolver.formula(step.foreach, names);
    if (list.fields) {
      const fields = list.fields.size > 0 ? `; name one of its fields: ${[...list.fields.keys()].join(", ")}` : "";
      this.#report(step.foreach.at, `this is not a list${fields || "; give the step that makes it an array schema"}`);
    }
    const inner = new Map(names);
    // Nested steps may each leave the name as it is.
    if (step.as === "item") inner.delete("item");
    this.#declare(step.as, [...step.at, "as"], fieldOf(list, ANY_ITEM) ?? UNKNOWN, inner);
    const key = step.key ? mixOf([this.resolver.formula(step.key, inner)]) : withoutText(list);
    const value = this.block(step.do, inner);
    return listOf(
      recordOf([
        ["key", key],
        ["value", value],
        ["error", step.tolerate ? errorShape(this.#read) : UNKNOWN],
      ]),
    );
  }

  #loop(step: StepOf<"loop">, names: Names): Shape {
    if (step.at.filter((key) => key === "loop").length >= MAX_LOOP_DEPTH) {
      this.#report(step.at, `loops may nest ${MAX_LOOP_DEPTH} deep; flatten them`);
      return UNKNOWN;
    }
    let previous = UNKNOWN;
    for (let pass = 0; pass < PASSES_FOR_PREVIOUS; pass++) {
      previous = new Checker(this.steps, this.options, []).block(step.loop, new Map(names).set("previous", previous));
    }
    const inner = new Map(names).set("previous", previous);
    const value = this.block(step.loop, inner);
    this.resolver.formula(step.until, inner);
    return value;
  }

  #wait({ wait, timeout, schema, at }: StepOf<"wait">, names: Names): Shape {
    if (typeof wait === "number") {
      if (schema) this.#report([...at, "schema"], "only a signal has a body to check; remove the schema");
      return UNKNOWN;
    }
    if (timeout === undefined) this.#report(at, "a signal may never come; add a timeout, such as timeout: 1h");
    this.resolver.template(wait.signal, names);
    return shapeOfSchema(schema, { author: "a signal", tags: [] });
  }

  #stop({ stop, reason, output, at }: StepOf<"stop">, names: Names): Shape {
    if (output && stop !== "completed") this.#report([...at, "output"], `a ${stop} run has no output; write reason`);
    if (at[0] === "finally" && stop === "completed") {
      this.#report([...at, "stop"], "finally cannot complete a run; write failed or refused, or remove the step");
    }
    this.resolver.template(reason, names);
    this.resolver.template(output, names);
    return UNKNOWN;
  }
}
