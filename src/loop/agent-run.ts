import type { Message, UserMessage } from "../model/message.ts";
import type { Start } from "../model/protocol.ts";
import type { AgentChannel } from "../process/processes.ts";
import { done, isCrash, type Outcome, type Stop, withPartial } from "../runs/outcome.ts";
import { onAbort } from "../util/waiting.ts";
import { earlierMessages, messagesInJournal } from "./history.ts";
import { sendMessages } from "./model-call.ts";
import { prefixOf } from "./prefix.ts";
import { dateMessage, inputMessage } from "./prompts.ts";
import type { AgentScope, Assignment } from "./scope.ts";
import { Subagents } from "./subagents.ts";
import { takeTurns } from "./turns.ts";

/** Runs one agent, and its subagents, and closes their conversations. */
export async function runAgent(scope: AgentScope, assignment: Assignment): Promise<Stop> {
  const { attempt, definition, agent, depth } = scope;
  const { clock, recorder } = attempt.runtime;
  const { plan, contextWindow } = definition;
  const { outputSchema } = assignment;

  const { system, tools } = prefixOf(scope, assignment);
  const announce = ({ pid }: AgentChannel): void =>
    attempt.note(agent.path, "debug", "agent.started", {
      pid,
      tools: tools.declared.length,
      deferred_tools: tools.deferred,
    });
  announce(scope.process);
  const opening: UserMessage[] = [
    { role: "user", ...assignment.goal },
    ...assignment.inputs.map(inputMessage),
    ...(assignment.recollection ? [assignment.recollection] : []),
    dateMessage(clock.now(), definition.config.timezone),
  ];
  for (const message of opening.slice(agent.opened)) {
    attempt.record(agent.path, "message", {
      content: { ...message, media: message.media?.map((item) => scope.media.store(item)) },
    });
  }
  const start: Start = {
    type: "start",
    agentPath: agent.path,
    system,
    tools: tools.declared,
    plan,
    outputSchema,
    record: recorder !== undefined,
  };

  let current = scope.process;
  const gone = new AbortController();
  const { signal } = gone;
  const stopListening = onAbort(scope.signal, () => {
    gone.abort(scope.signal.reason);
    current.close();
  });
  const subagents = new Subagents({ ...scope, signal }, tools.permitted, runAgent);
  const hasEarlier = assignment.earlier.length > 0;

  /** Gives `process` the conversation, and takes turns in it. It is closed when this returns. */
  async function converse(process: AgentChannel, messages: () => Promise<Message[]>): Promise<Stop> {
    current = process;
    if (scope.signal.aborted) process.close();
    let crash: Outcome | undefined;
    let isOver = false;
    // A model call finds out for itself, but tool calls would go on for an agent that is no longer there.
    void process.lost?.then((lost) => {
      if (isOver || scope.signal.aborted || !agent.reply || lost.transient) return;
      crash = { status: lost.status, detail: lost.detail };
      gone.abort();
    });
    try {
      const alive = { ...scope, process, signal };
      process.send(start);
      await sendMessages(alive, await messages());
      const stop = await takeTurns(alive, tools, subagents);
      return stop.type !== "done" && crash ? done(crash) : stop;
    } finally {
      isOver = true;
      process.close();
    }
  }

  // A compaction's transcript already stands for what came before the run.
  async function firstMessages(): Promise<Message[]> {
    if (agent.kept) agent.unsent = [...agent.kept];
    else if (scope.stepLimits) agent.kept = [...agent.unsent];
    const earlier = assignment.earlier.splice(0);
    return [...(agent.isCompacted ? [] : earlier), ...agent.unsent.splice(0)];
  }

  async function storedMessages(): Promise<Message[]> {
    const earlier = hasEarlier && !agent.isCompacted ? await earlierMessages(attempt, contextWindow) : [];
    return [...earlier, ...(agent.kept ?? (await messagesInJournal(attempt, agent.path)))];
  }

  let stop: Stop | undefined;
  try {
    subagents.resume();
    stop = await converse(scope.process, firstMessages);
    // Any of a shared process's conversations may have ended it. Alone, the guilty one ends only itself.
    if (stop.type === "done" && isCrash(stop.outcome) && !stop.outcome.transient && !scope.process.lost) {
      attempt.note(agent.path, "warn", "agent.isolated", { detail: stop.outcome.detail });
      const own = attempt.runtime.processes.spawnAgent(depth);
      announce(own);
      stop = await converse(own, storedMessages);
    }
    return stop.type === "done" ? done(withPartial(stop.outcome, agent.partial)) : stop;
  } finally {
    // The subagents of one that has only paused go on for as long as they can.
    if (!stop || stop.type === "done") gone.abort();
    await subagents.allStopped().finally(stopListening);
  }
}
