import type { Route } from "../net/remote.ts";
import type { Clock } from "../util/clock.ts";
import { sha256 } from "../util/hash.ts";
import { Heap } from "../util/heap.ts";
import { type Agent, createAgent, type OpenModel } from "./agent.ts";
import type { FromAgent, Grant, Start, ToAgent } from "./protocol.ts";

const DELTA_BATCH_MS = 25;

interface FrameParts {
  readonly send: (frame: FromAgent) => void;
  readonly openModel: OpenModel;
  readonly preconnect: (route: Route) => Promise<void>;
  readonly clock: Clock;
}

interface OpenConversation {
  readonly id: number | undefined;
  readonly agent: Agent;
  isWatched?: true;
  sendHeldText?(): void;
  /** Of the model call that is under way. */
  abort?: AbortController;
  onSigned?(route: Route): void;
}

/** The agent's side of the pipe. A frame's promise rejects only on a bug, here or in the supervisor. */
export function frameHandler({ send, openModel, preconnect, clock }: FrameParts): (frame: ToAgent) => Promise<void> {
  const conversations = new Map<number | undefined, OpenConversation>();
  const heap = new Heap(clock);
  let start: Start | undefined;
  let appendedChars = 0;

  function routeFor(conversation: OpenConversation, { route }: Grant, body: Uint8Array): Promise<Route> {
    if (!route) throw new Error("a grant for an endpoint has no route");
    if (route !== "unsigned") return Promise.resolve(route);
    return new Promise((resolve) => {
      conversation.onSigned = resolve;
      send({ type: "sign", id: conversation.id, bodySha256: sha256(body) });
    });
  }

  async function answer(conversation: OpenConversation, grant: Grant): Promise<void> {
    const { id, agent } = conversation;
    const deltas = deltaBatcher(clock, conversation, (text) => send({ type: "delta", id, text }));
    if (id !== undefined) heap.collectWhenQuiet();
    conversation.sendHeldText = deltas.flush;
    conversation.abort = new AbortController();
    const outcome = await agent.answer(grant, {
      route: (body) => routeFor(conversation, grant, body),
      onText: deltas.add,
      signal: conversation.abort.signal,
    });
    conversation.abort = conversation.sendHeldText = undefined;
    deltas.flush();
    send({ ...outcome, id });
    // Counted now, so that the collector works while the tools do.
    heap.handled(appendedChars);
    appendedChars = 0;
  }

  return async (frame) => {
    const { id } = frame;
    const conversation = conversations.get(id);
    switch (frame.type) {
      case "ping":
        return send({ type: "pong" });
      case "check":
        return send({ type: "checked", result: (await import("./output.ts")).outputCheck(frame.schema)(frame.text) });
      case "preconnect":
        return preconnect(frame.route);
      case "start":
      case "start_alike":
        if (frame.type === "start") start = frame;
        if (!start) throw new Error("there is no start to repeat");
        conversations.set(id, { id, agent: createAgent({ start, openModel }) });
        return;
      case "append":
        for (const { text } of frame.messages) appendedChars += text.length;
        return conversation?.agent.append(frame.messages);
      case "watch":
        if (conversation) conversation.isWatched = true;
        return conversation?.sendHeldText?.();
      case "signed":
        return conversation?.onSigned?.(frame.route);
      case "grant":
        if (!conversation) throw new Error("a grant came before the start");
        return answer(conversation, frame);
      case "close":
        conversation?.abort?.abort();
        conversations.delete(id);
        if (frame.confirm) send({ type: "closed" });
    }
  };
}

/** The first text goes at once, and what follows it in batches. Nothing goes until someone watches. */
function deltaBatcher(clock: Clock, conversation: OpenConversation, send: (text: string) => void) {
  let held = "";
  let cancel: (() => void) | undefined;
  const flush = (): void => {
    cancel?.();
    cancel = undefined;
    if (held === "" || !conversation.isWatched) return;
    send(held);
    held = "";
  };
  let first = true;
  const add = (text: string): void => {
    held += text;
    if (!conversation.isWatched) return;
    if (first) flush();
    else cancel ??= clock.after(DELTA_BATCH_MS, flush);
    first = false;
  };
  return { add, flush };
}
