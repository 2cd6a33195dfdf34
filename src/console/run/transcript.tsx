import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ROOT_AGENT } from "../../runs/run.ts";
import { textOf } from "../../server/answer-fields.ts";
import { Arguments, Text } from "../parts/values.tsx";
import { Windowed } from "../parts/windowed.tsx";
import type { CallLine, Line, Trace } from "./trace.ts";

const PREVIEW = 160;
/** The tags that mark an input for the model. */
const QUOTED_INPUT = /^<(untrusted-input-\w+) source="([^\n]*)">\n(.*)\n<\/\1>$/s;
const SPEAKERS = {
  instruction: "Instruction",
  prompt: "Prompt",
  input: "Input",
  date: "Date",
  notice: "Notice",
  skill: "Skill",
  memory: "Notes",
  reply: "Agent",
};

/** Outlives a row, which leaves the document when it is scrolled far away. */
const unfolded = new WeakSet<object>();

function Fold({ line, summary, children }: { line: object; summary: ComponentChildren; children: ComponentChildren }) {
  const [isOpen, setOpen] = useState(unfolded.has(line));
  const toggle = (open: boolean): void => {
    if (open) unfolded.add(line);
    else unfolded.delete(line);
    setOpen(open);
  };
  return (
    <details class="fold" open={isOpen} onToggle={(event) => toggle(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {isOpen && <div class="stack">{children}</div>}
    </details>
  );
}

function Call({ line }: { line: CallLine }) {
  const { tool, args, result } = line;
  const summary = (
    <>
      <code>{tool}</code>
      <span class="clip muted grow">{textOf(args).slice(0, PREVIEW)}</span>
      {result?.isError && <span class="status bad">error</span>}
      {!result && <span class="status plain">no result</span>}
    </>
  );
  return (
    <Fold line={line} summary={summary}>
      <Arguments value={args} />
      {result && <Text text={result.text || "(empty result)"} isCode />}
    </Fold>
  );
}

function Input({ text }: { text: string }) {
  const [, , source, content = text] = QUOTED_INPUT.exec(text) ?? [];
  return (
    <div>
      <small>{source}</small>
      <Text text={content} />
    </div>
  );
}

function Content({ line }: { line: Line }) {
  if (line.type === "call") return <Call line={line} />;
  if (line.type === "remark") return <p class={`remark ${line.tone ?? ""}`}>{line.text}</p>;
  if (line.kind === "input") return <Input text={line.text} />;
  if (line.kind !== "skill" && line.kind !== "memory") return <Text text={line.text} />;
  return (
    <Fold line={line} summary={<span class="muted">As given to the agent</span>}>
      <Text text={line.text} />
    </Fold>
  );
}

function Row({ line }: { line: Line }) {
  return (
    <div class={`line ${line.type}`}>
      <div class="speaker">
        {line.type === "message" ? SPEAKERS[line.kind] : line.type === "call" && "Tool"}
        {line.path !== ROOT_AGENT && (
          <small class="clip" title={line.path}>
            {/^[\d.]+$/.test(line.path) ? `subagent ${line.path}` : line.path}
          </small>
        )}
      </div>
      <Content line={line} />
    </div>
  );
}

export function Transcript({ trace }: { trace: Trace }) {
  return (
    <section class="card transcript" aria-label="Transcript">
      <Windowed items={trace.lines} rowHeight={48}>
        {(line) => <Row key={line.id} line={line} />}
      </Windowed>
      {trace.draft && <Row line={{ id: -1, path: ROOT_AGENT, type: "message", kind: "reply", text: trace.draft }} />}
    </section>
  );
}
