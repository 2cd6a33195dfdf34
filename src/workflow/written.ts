/** The checks on a workflow that a model wrote. */
import type { AgentScope } from "../loop/scope.ts";
import type { Tool } from "../tools/tool.ts";
import { checkWorkflow } from "./check.ts";
import { checkTools } from "./connected.ts";
import type { Problem } from "./problems.ts";
import { allSteps, type Step, type Workflow } from "./steps.ts";

const MAX_STEPS = 200;

interface Writer {
  readonly author: AgentScope;
  readonly tools: readonly Tool[];
  readonly canAsk: boolean;
}

function whyNotAllowed(step: Step, { author, canAsk }: Writer): string | undefined {
  if (step.kind === "wait") return "wait is not available here";
  if (step.kind === "tool" && step.once) return "once is not available here";
  if (step.kind === "approval" && !canAsk) return "nobody can be asked here";
  if (step.kind === "agent" && step.model) return "model is not available here";
  if (step.kind === "agent" && author.depth >= author.limits.maxDepth) return "no agent may start here";
  return undefined;
}

export function checkWritten(workflow: Workflow, writer: Writer, problems: Problem[]): void {
  const steps = allSteps(workflow);
  if (steps.length > MAX_STEPS)
    problems.push({ at: ["steps"], message: `there may be ${MAX_STEPS} steps; use foreach` });
  if (workflow.input)
    problems.push({ at: ["input"], message: "there is no input here; write the values into the steps" });
  if (steps.length > MAX_STEPS) return;
  for (const step of steps) {
    const message = whyNotAllowed(step, writer);
    if (message) problems.push({ at: step.at, message });
  }
  // Its author holds all of these tools at once, and was checked for that.
  checkWorkflow(workflow, { tagsOf: () => [], allowTrifecta: true }, problems);
  if (problems.length > 0) return;
  problems.push(
    ...checkTools(workflow, { tools: writer.tools, policy: writer.author.broker.policy, down: [], byWireName: true }),
  );
}
