import { MAX_LINKS, type Message } from "../model/message.ts";
import { addUsage, NO_USAGE, type Usage } from "../model/usage.ts";
import { parseJsonOrThrow } from "../util/json.ts";
import { estimateTokens } from "../util/text.ts";
import { useKey } from "./idempotency.ts";
import { type Entry, type EntryOf, isProgress } from "./journal.ts";
import { observe } from "./repeats.ts";
import { ROOT_AGENT } from "./run.ts";
import { type AgentState, callAt, callNames, newAgent, noRepeats, REFUSE, type RunState, spentAt } from "./state.ts";

function addOnce<Item>(list: Item[], item: Item): void {
  if (!list.includes(item)) list.push(item);
}

function charge(state: RunState, path: string, usage: Usage): void {
  const agent = state.agents[path];
  if (agent) agent.usage = addUsage(agent.usage, usage);
  state.usage = addUsage(state.usage, usage);
  state.knownCostUsd += usage.cost_usd ?? 0;
}

function addMessage(agent: AgentState, message: Message): void {
  agent.unsent.push(message);
  agent.kept?.push(message);
  if (agent.lastCall) agent.lastCall.addedTokens += estimateTokens(message.text);
}

function closeReply(state: RunState, agent: AgentState): void {
  for (const call of callNames(agent)) {
    const { idempotencyKey, result } = callAt(state, agent.path, call);
    if (result) addMessage(agent, result);
    else if (idempotencyKey) state.keys.unknown.push(idempotencyKey);
    delete state.calls[`${agent.path} ${call}`];
  }
  agent.reply = undefined;
}

function applyToAgent(state: RunState, agent: AgentState, entry: Entry): void {
  switch (entry.type) {
    case "message":
      if (agent.reply?.content.output && "errors" in agent.reply.content.output) agent.schemaRetries++;
      closeReply(state, agent);
      addMessage(agent, entry.content);
      if (entry.content.kind !== "notice") agent.opened++;
      if (entry.sums_up) {
        const { sums_up: status, detail = "ran out of budget", is_run_limit: isRunLimit } = entry;
        agent.summingUp ??= { status, detail, isRunLimit };
      }
      agent.lastFailure = undefined;
      break;
    case "compaction":
      agent.unsent = [...entry.transcript];
      agent.kept &&= [...entry.transcript];
      agent.isCompacted = true;
      break;
    case "reply": {
      const { message, output } = entry.content;
      agent.unsent.push(message);
      agent.kept?.push(message);
      agent.steps = entry.step;
      agent.lastCall = { usage: entry.usage, durationMs: entry.dur_ms, addedTokens: 0 };
      agent.reply = entry;
      if (output) agent.partial = "json" in output ? output.json : agent.partial;
      else if (message.text.trim() !== "") agent.partial = message.text;
      break;
    }
    case "result":
      if (entry.digest) observe(agent.repeats, agent.steps, entry.digest, state.time.spentMs);
      if (!entry.is_error && entry.tool === REFUSE) agent.refusal = entry.content.text;
      if (callNames(agent).every((call) => callAt(state, agent.path, call).result)) closeReply(state, agent);
      break;
    case "spawn":
      agent.children.push(entry.child);
      state.agents[entry.child] = newAgent(entry.child, { brief: entry.content, call: entry.call });
      break;
    case "subagent_ended": {
      const { status, reason, detail, content: result } = entry;
      closeReply(state, agent);
      Object.assign(agent, { outcome: { status, reason, detail, result }, unsent: [], repeats: noRepeats() });
      break;
    }
  }
}

/** In a workflow, a denial fails its step alone. */
function noteDenial(state: RunState, { path, tool }: EntryOf<"approval_answer">): void {
  if (path.startsWith(ROOT_AGENT)) state.deniedTool = tool;
  const stepAgent = state.agents[path.replace(/(\.\d+)+$/, "")];
  if (stepAgent) stepAgent.deniedTool = tool;
}

function forgetAgent(state: RunState, path: string): void {
  const agent = state.agents[path];
  if (!agent) return;
  closeReply(state, agent);
  for (const child of agent.children) forgetAgent(state, child);
  delete state.agents[path];
}

/** A retry of an ended run has a fresh deadline, and its limits are judged anew. */
function reopen(state: RunState, ending: EntryOf<"ended">): void {
  state.time.spentMs = 0;
  state.outage = undefined;
  state.crashes = 0;
  for (const agent of Object.values(state.agents)) {
    const answered = agent.path === ROOT_AGENT && agent.reply?.content.message.calls.length === 0;
    if (answered || (agent.summingUp && !agent.reply)) agent.lastFailure = ending.detail ?? ending.status;
    if (answered) agent.reply = undefined;
    Object.assign(agent, { summingUp: undefined, repeats: noRepeats(), schemaRetries: 0 });
  }
}

/** A live run and a resumed one both get their state from this, and from nothing else. */
export function apply(state: RunState, entry: Entry): void {
  const { time } = state;
  if (isProgress(entry)) {
    time.spentMs = spentAt(state, entry.ts);
    state.outage = undefined;
  }
  switch (entry.type) {
    case "damaged":
      throw new Error("an entry of the run's journal is damaged, so the run cannot go on");
    case "started":
      Object.assign(time, { beforeMs: time.spentMs, startedAt: entry.ts });
      break;
    case "suspended":
      time.spentMs = time.beforeMs + entry.dur_ms;
      break;
    case "requeued":
      if (entry.cause === "crash") state.crashes++;
      if (entry.cause === "budget") state.outage = undefined;
      // Time that was lost to a failure is not taken from the deadline.
      if (!entry.retry_in_ms || entry.cause === "budget") time.spentMs = time.beforeMs + entry.dur_ms;
      else state.outage = { since: state.outage?.since ?? entry.ts, retries: (state.outage?.retries ?? 0) + 1 };
      break;
    case "ended":
      reopen(state, entry);
      break;
    case "compaction":
      if (entry.state) Object.assign(state, parseJsonOrThrow(entry.state));
      break;
    case "reply":
      addOnce(state.answeredBy, entry.endpoint);
      charge(state, entry.path, entry.usage);
      break;
    case "model_failure":
      if (entry.usage) charge(state, entry.path, entry.usage);
      break;
    case "approval_request": {
      const call = callAt(state, entry.path, entry.call);
      if (entry.question_key === undefined) call.approvalId = entry.approval_id;
      else call.questions = { ...call.questions, [entry.question_key]: entry.approval_id };
      break;
    }
    case "approval_answer":
      if (entry.status !== "approved" && entry.question === undefined) noteDenial(state, entry);
      break;
    case "workflow":
      state.workflow = { hasFinally: entry.has_finally };
      break;
    case "message":
      state.agents[entry.path] ??= newAgent(entry.path);
      break;
    case "step_tried":
      forgetAgent(state, entry.path);
      break;
    case "step_ended":
      // A retry of the run goes on with the step whose error ended it.
      if (entry.error && !entry.handled) break;
      forgetAgent(state, entry.path);
      for (let call = 1; state.calls[`${entry.path} ${call}`]; call++) delete state.calls[`${entry.path} ${call}`];
      break;
    case "call": {
      const call = callAt(state, entry.path, entry.call);
      if (!call.idempotencyKey) {
        charge(state, entry.path, { ...NO_USAGE, tool_calls: 1 });
        state.callCounts[entry.tool] = (state.callCounts[entry.tool] ?? 0) + 1;
      }
      Object.assign(call, { idempotencyKey: entry.idempotency_key, isUnsent: false });
      useKey(state.keys, entry.idempotency_key);
      break;
    }
    case "call_paused":
      Object.assign(callAt(state, entry.path, entry.call), { isUnsent: true, paused: entry.data });
      break;
    case "call_unsent":
      callAt(state, entry.path, entry.call).isUnsent = true;
      break;
    case "result": {
      const call = callAt(state, entry.path, entry.call);
      call.result = entry.content;
      if (entry.outcome_unknown && call.idempotencyKey) state.keys.unknown.push(call.idempotencyKey);
      if (!entry.is_error) addOnce(state.succeededTools, entry.tool);
      for (const link of entry.content.links ?? []) {
        if (state.links.length < MAX_LINKS && !state.links.some(({ url }) => url === link.url)) state.links.push(link);
      }
      break;
    }
  }
  const agent = state.agents[entry.path];
  if (agent) applyToAgent(state, agent, entry);
}
