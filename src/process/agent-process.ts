import { BUILD_ID } from "../build-info.ts";
import type { RuntimeLimits } from "../config/tuning.ts";
import {
  type Check,
  type CheckReply,
  type FromAgent,
  MAX_FRAME_BYTES,
  type Start,
  type ToAgent,
} from "../model/protocol.ts";
import type { Clock } from "../util/clock.ts";
import { parseJson } from "../util/json.ts";
import { lineSplitter } from "../util/lines.ts";
import { excerpt } from "../util/text.ts";
import { type Liveness, watchLiveness } from "./liveness.ts";
import { packedWriter } from "./pipes.ts";
import type { AgentAnswer, AgentLost, AgentProcess, ProgramOutput } from "./processes.ts";
import { activityOf } from "./procfs.ts";
import type { Supervised } from "./supervised.ts";

const STDERR_TAIL_BYTES = 2048;
/** An agent answers each grant once, so more than a few means that it is broken. */
const MAX_UNREAD_ANSWERS = 16;
/** How long a shared process may be silent while it owes the confirmation of an abort. */
const ABORT_LIMITS = { ping_interval_ms: 250, ping_timeout_ms: 1000 };
const CLOSED: AgentLost = { type: "lost", status: "crashed", detail: "the conversation was closed", transient: false };

/** What the process has said to one conversation, and who is waiting for that. */
interface Inbox {
  readonly unread: AgentAnswer[];
  receiver?: { onDelta(text: string): void; resolve(answer: AgentAnswer): void };
}

export interface AgentDependencies {
  readonly clock: Clock;
  readonly limits: RuntimeLimits;
  launch(output: ProgramOutput): Supervised;
  onUpgraded(): void;
}

/** Speaks the agent protocol with a supervised child. A process that is not shared has one conversation, with no id. */
export class AgentHost {
  readonly child: Supervised;
  readonly lost: Promise<AgentLost>;
  readonly #started = Promise.withResolvers<boolean>();
  readonly #inboxes = new Map<number | undefined, Inbox>();
  readonly #input;
  #lastStart: Start | undefined;
  #onChecked: ((answer: CheckReply | AgentLost) => void) | undefined;
  #waits = 0;
  #liveness: Liveness | undefined;
  #unconfirmedAborts = 0;
  #abortLiveness: Liveness | undefined;
  #isUp = false;
  #verdict: { status: AgentLost["status"]; why: string } | undefined;
  #loss: AgentLost | undefined;

  /** Frames wait for `gather`, so that more of them go in one write. */
  constructor(
    private readonly dependencies: AgentDependencies,
    gather?: () => Promise<void>,
  ) {
    let stderrTail = Buffer.alloc(0);
    const split = lineSplitter(
      MAX_FRAME_BYTES,
      (line) => this.#verdict ?? this.#hear(parseJson(line) as FromAgent | undefined),
      () => this.#kill("crashed", "sent a frame that is too large"),
    );
    this.child = dependencies.launch({
      stdout: (chunk) => {
        this.#liveness?.heard();
        this.#abortLiveness?.heard();
        split(chunk);
      },
      stderr(chunk) {
        stderrTail = Buffer.concat([stderrTail, chunk]).subarray(-STDERR_TAIL_BYTES);
      },
    });
    this.#input = packedWriter(this.child, gather);
    this.lost = this.child.exited.then(({ description }) => {
      const tail = excerpt(stderrTail.toString(), Number.POSITIVE_INFINITY);
      const detail = `the agent process ${this.#verdict?.why ?? description}${tail && `: ${tail}`}`;
      this.#loss = { type: "lost", status: this.#verdict?.status ?? "crashed", detail, transient: !this.#isUp };
      this.#started.resolve(false);
      this.#abortLiveness?.stop();
      for (const inbox of this.#inboxes.values()) this.#deliver(inbox, this.#loss);
      this.#onChecked?.(this.#loss);
      return this.#loss;
    });
  }

  /** Whether it came up. */
  get started(): Promise<boolean> {
    return this.#started.promise;
  }

  get conversations(): number {
    return this.#inboxes.size;
  }

  get isUsable(): boolean {
    return !this.#verdict && !this.#loss;
  }

  open(id?: number): void {
    this.#inboxes.set(id, { unread: [] });
  }

  send(frame: ToAgent, id?: number): void {
    const isAlike = frame.type === "start" && Bun.deepEquals(frame, this.#lastStart, true);
    if (frame.type === "start") this.#lastStart = frame;
    this.#input.write(`${JSON.stringify(isAlike ? { type: "start_alike", id } : { ...frame, id })}\n`);
  }

  drained(): Promise<unknown> {
    this.#beginWait();
    return this.#input.drained().finally(() => this.#endWait());
  }

  receive(id: number | undefined, onDelta: (text: string) => void): Promise<AgentAnswer> {
    const inbox = this.#inboxes.get(id);
    if (!inbox) return Promise.resolve(CLOSED);
    const ready = inbox.unread.shift() ?? this.#loss;
    if (ready) return Promise.resolve(ready);
    this.#beginWait();
    return new Promise((resolve) => {
      inbox.receiver = { onDelta, resolve };
    });
  }

  async check(frame: Check): Promise<CheckReply | AgentLost> {
    if (this.#loss) return this.#loss;
    const { promise, resolve } = Promise.withResolvers<CheckReply | AgentLost>();
    this.#onChecked = resolve;
    this.send(frame);
    this.#beginWait();
    return promise.finally(() => this.#endWait());
  }

  /** Has the process forget a conversation and abort its model call. One that does not confirm the abort is killed. */
  close(id: number): void {
    const inbox = this.#inboxes.get(id);
    if (!inbox) return;
    this.#inboxes.delete(id);
    const confirm = inbox.receiver && true;
    this.send({ type: "close", confirm }, id);
    if (confirm && this.#unconfirmedAborts++ === 0) {
      this.#abortLiveness = this.#watch(ABORT_LIMITS, "did not confirm that it had aborted a model call");
    }
    this.#deliver(inbox, CLOSED);
  }

  /** The process is pinged for as long as anyone waits for it. */
  #beginWait(): void {
    const { limits } = this.dependencies;
    if (this.#waits++ === 0) this.#liveness = this.#watch(limits, `answered no ping for ${limits.ping_timeout_ms} ms`);
  }

  #endWait(): void {
    if (--this.#waits === 0) this.#liveness?.stop();
  }

  #watch(limits: typeof ABORT_LIMITS, failing: string): Liveness {
    return watchLiveness({
      clock: this.dependencies.clock,
      limits,
      activity: () => activityOf(this.child.pid),
      ping: () => this.send({ type: "ping" }),
      onStalled: () => this.#kill("stalled", `${failing} and was killed`),
    });
  }

  #kill(status: AgentLost["status"], why: string): void {
    this.#verdict ??= { status, why };
    void this.child.kill();
  }

  /** False when nobody is waiting. */
  #deliver(inbox: Inbox, answer: AgentAnswer): boolean {
    const { receiver } = inbox;
    if (!receiver) return false;
    inbox.receiver = undefined;
    this.#endWait();
    receiver.resolve(answer);
    return true;
  }

  #hear(frame: FromAgent | undefined): void {
    const inbox = this.#inboxes.get(frame?.id);
    switch (frame?.type) {
      case "hello":
        this.#isUp = frame.buildId === BUILD_ID;
        this.#started.resolve(this.#isUp);
        if (this.#isUp) break;
        this.#kill("crashed", "is of another build: the agentd binary was replaced");
        this.dependencies.onUpgraded();
        break;
      case "pong":
        break;
      case "checked":
        this.#onChecked?.(frame);
        break;
      case "closed":
        if (--this.#unconfirmedAborts === 0) this.#abortLiveness?.stop();
        break;
      case "delta":
        inbox?.receiver?.onDelta(frame.text);
        break;
      case "sign":
      case "reply":
      case "failure":
        // With no inbox, the answer crossed the closing of its conversation.
        if (!inbox || this.#deliver(inbox, frame)) break;
        if (inbox.unread.push(frame) > MAX_UNREAD_ANSWERS) this.#kill("crashed", "sent answers that nobody asked for");
        break;
      default:
        this.#kill("crashed", "sent a line that is no frame");
    }
  }
}

export function startAgentProcess(dependencies: AgentDependencies): AgentProcess {
  const host = new AgentHost(dependencies);
  const { pid, exited, stop, kill } = host.child;
  host.open();
  return {
    ...{ pid, exited, stop, kill, started: host.started, lost: host.lost },
    send: (frame) => host.send(frame),
    drained: () => host.drained(),
    receive: (onDelta) => host.receive(undefined, onDelta),
    check: (frame) => host.check(frame),
    close: () => void kill(),
  };
}
