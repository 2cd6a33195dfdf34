/** The checks that need the servers' lists of tools. */
import type { Catalog } from "../agents/guards.ts";
import { didYouMean } from "../config/findings.ts";
import { checkIfQuick, hasCostlyKeyword } from "../runs/schema-check.ts";
import { isSubagentTool } from "../tools/builtin/subagent.ts";
import { isNamed, type Policy } from "../tools/policy.ts";
import type { Tool } from "../tools/tool.ts";
import { type Json, objectOf } from "../util/json.ts";
import type { LoadedWorkflow } from "./load.ts";
import type { Problem } from "./problems.ts";
import { allSteps, type StepOf, type Workflow } from "./steps.ts";
import { fill, formulasOf } from "./template.ts";

/** False for the tools that only make sense in an agent's conversation. */
export function isStepTool({ id, essential }: Tool): boolean {
  return !essential && !isSubagentTool(id) && id !== "workflow.run";
}

/** Checks the arguments that are written out. One that is computed, or slow to check, counts as fitting. */
function argumentProblem({ with: given }: StepOf<"tool">, { declaration }: Tool): string | undefined {
  if (given && given.type !== "map") return undefined;
  const {
    anyOf: _any,
    oneOf: _one,
    allOf: _all,
    if: _if,
    $defs: _defs,
    definitions: _definitions,
    ...schema
  } = declaration.parameters;
  const properties: Record<string, Json | undefined> = { ...objectOf(schema.properties) };
  for (const [key, part] of Object.entries(properties)) if (hasCostlyKeyword(part)) properties[key] = true;
  const args = (given?.entries ?? []).map(([key, template]) => {
    if (formulasOf(template).length === 0) return [key, fill(template, () => null)];
    if (Object.hasOwn(properties, key) || schema.additionalProperties !== false) properties[key] = true;
    return [key, ""];
  });
  const checked = checkIfQuick(JSON.stringify(Object.fromEntries(args)), { ...schema, properties });
  return checked && "problem" in checked
    ? `${checked.problem} Its arguments are ${Object.keys(properties).join(", ")}.`
    : undefined;
}

interface Connected {
  readonly tools: readonly Tool[];
  readonly policy: Policy;
  /** The optional servers that are down, whose tools cannot be known. */
  readonly down: readonly string[];
  readonly byWireName: boolean;
}

export function checkTools(workflow: Workflow, { tools, policy, down, byWireName }: Connected): Problem[] {
  const names = tools.map((tool) => (byWireName ? tool.declaration.name : tool.id));
  const lacking = (name: string, at: Problem["at"]): Problem[] => {
    if (down.some((server) => name.startsWith(`${server}.`))) return [];
    const fix = didYouMean(name, names) || (byWireName ? "" : "; --list-tools shows the names");
    return [{ at, message: `there is no tool ${name}${fix}` }];
  };
  return allSteps(workflow).flatMap((step) => {
    if (step.kind === "agent") {
      return step.tools.flatMap((glob, index) =>
        tools.some((tool) => isNamed(tool, glob, byWireName)) ? [] : lacking(glob, [...step.at, "tools", index]),
      );
    }
    if (step.kind !== "tool") return [];
    const at = [...step.at, "tool"];
    const tool = tools.find((each) => isNamed(each, step.tool, byWireName));
    if (!tool) return lacking(step.tool, at);
    if (!isStepTool(tool)) return { at, message: `only an agent can call ${step.tool}; use an agent step` };
    if (!policy.offers(tool))
      return { at, message: `policy denies ${step.tool} (${policy.decide(tool).reason}); allow it` };
    const problem = argumentProblem(step, tool);
    return problem ? { at: [...step.at, "with"], message: `the arguments do not fit ${step.tool}: ${problem}` } : [];
  });
}

export function stepChecker({ workflow, describe }: LoadedWorkflow) {
  return ({ tools, servers }: Catalog, policy: Policy): string[] => {
    const down = servers.filter(({ isUp }) => !isUp).map(({ name }) => name);
    return describe(checkTools(workflow, { tools, policy, down, byWireName: false }));
  };
}
