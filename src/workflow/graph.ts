import { formatDuration } from "../config/values/duration.ts";
import { shortened } from "../util/text.ts";
import type { Block, Step, Workflow } from "./steps.ts";
import { outline, type Template } from "./template.ts";

/** An edge that has left a node, and has yet to reach the next. */
interface Exit {
  readonly from: string;
  readonly label?: string;
}

/** Mermaid acts on these even in an escaped label: a statement, a line break, a formula and an icon. */
const KEYWORD = /direction(?= )|\\(?=n)|\$(?=\$)|:(?=fa-)/g;
const WORD_JOINER = "\u2060";

/** Mermaid reads `#N;` as a character, so no text can end a label or add markup. */
function escaped(text: string): string {
  return shortened(text, 60)
    .replace(KEYWORD, `$&${WORD_JOINER}`)
    .replace(/[^\p{L}\p{N} .,_=?!()'…-]/gu, (mark) => `#${mark.codePointAt(0)};`);
}

function quoted(...lines: (string | undefined)[]): string {
  return `"${lines.flatMap((line) => (line ? escaped(line) : [])).join("<br>")}"`;
}

const wordsOf = (template: Template): string => outline(template, "…");

function summaryOf(step: Step): string {
  switch (step.kind) {
    case "agent":
      return `agent ${wordsOf(step.agent)}`;
    case "tool":
      return `tool ${step.tool}`;
    case "set":
      return `set ${wordsOf(step.set)}`;
    case "foreach":
      return `for each ${step.as} in ${step.foreach.source}`;
    case "loop":
      return `loop, at most ${step.max} times`;
    case "wait":
      return typeof step.wait === "number"
        ? `wait ${formatDuration(step.wait)}`
        : `wait for ${wordsOf(step.wait.signal)}`;
    case "approval":
      return `approval ${wordsOf(step.approval)}`;
    case "stop":
      return `stop ${step.stop}`;
    default:
      return step.kind;
  }
}

const BRACKETS: Partial<Record<Step["kind"], readonly [string, string]>> = {
  agent: ["(", ")"],
  switch: ["{", "}"],
  foreach: ["[[", "]]"],
  parallel: ["[[", "]]"],
  loop: ["[[", "]]"],
  wait: ["[/", "/]"],
  approval: ["{{", "}}"],
  stop: ["([", "])"],
};

/** A Mermaid flowchart. */
export function toMermaid(workflow: Workflow): string {
  const nodes: string[] = [];
  // An edge inside a subgraph would pull both of its ends into it.
  const edges: string[] = [];
  const stops: Exit[] = [];

  function connect(exits: readonly Exit[], to: string): void {
    for (const { from, label } of exits) edges.push(`${from} -->${label ? `|${quoted(label)}|` : ""} ${to}`);
  }

  function addNode(label: string, [open, close]: readonly [string, string], entries: readonly Exit[]): string {
    const id = `n${nodes.length}`;
    nodes.push(`${id}${open}${label}${close}`);
    connect(entries, id);
    return id;
  }

  function addBlock(block: Block, entries: readonly Exit[]): readonly Exit[] {
    return block.reduce((exits, step) => addStep(step, exits), entries);
  }

  function addGroup(title: string, block: Block, entries: readonly Exit[]): readonly Exit[] {
    nodes.push(`subgraph g${nodes.length}[${quoted(title)}]`);
    const exits = addBlock(block, entries);
    nodes.push("end");
    return exits;
  }

  function addStep(step: Step, entries: readonly Exit[]): readonly Exit[] {
    const label = quoted(step.id, summaryOf(step), step.if && `if ${step.if.source}`);
    const from = addNode(label, BRACKETS[step.kind] ?? ["[", "]"], entries);
    switch (step.kind) {
      case "switch": {
        const arms = step.switch.flatMap((arm) => addBlock(arm.do, [{ from, label: arm.when?.source ?? "else" }]));
        return step.switch.at(-1)?.when ? [...arms, { from, label: "else" }] : arms;
      }
      case "parallel":
        return Object.entries(step.parallel).flatMap(([name, steps]) => addGroup(name, steps, [{ from }]));
      case "foreach":
        return addGroup(`${step.concurrency} at once`, step.do, [{ from }]);
      case "loop": {
        const until = addNode(quoted(step.until.source), ["{", "}"], addGroup("one round", step.loop, [{ from }]));
        connect([{ from: until, label: "no" }], from);
        return [{ from: until, label: "yes" }];
      }
      case "stop":
        stops.push({ from });
        return step.if ? [{ from, label: "else" }] : [];
      default:
        return [{ from }];
    }
  }

  const start = addNode(quoted("start"), ["((", "))"], []);
  const exits = [...addBlock(workflow.steps, [{ from: start }]), ...stops.splice(0)];
  const last = workflow.finally ? addGroup("finally", workflow.finally, exits) : exits;
  addNode(quoted("done"), ["((", "))"], [...last, ...stops]);
  return `flowchart TD\n${[...nodes, ...edges].map((line) => `  ${line}\n`).join("")}`;
}
