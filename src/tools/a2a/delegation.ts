import { SendMessageRequest, type StreamResponse, TaskState } from "@a2a-js/sdk";
import type { Client } from "@a2a-js/sdk/client";
import { failedCall } from "../../model/message.ts";
import { backoffMs } from "../../util/backoff.ts";
import { messageOf } from "../../util/fault.ts";
import { excerpt } from "../../util/text.ts";
import { onAbort, unlessAborted, withTimeLimit } from "../../util/waiting.ts";
import type { Peer, PeerDependencies } from "../peer.ts";
import type { PeerSpec } from "../spec.ts";
import type { CallContext, CallOutcome } from "../tool-server.ts";
import { type Connection, Connector } from "./connection.ts";
import { fateOf, HttpStatusError, isTaskGone } from "./failure.ts";
import { DEADLINE_KEY } from "./protocol.ts";
import { RemoteTask } from "./remote-task.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const QUIET_STREAM_MS = 20_000;
const CANCEL_GRACE_MS = 1000;
// The run's own deadline should come first, so that the run ends as `deadline`.
const DEADLINE_SLACK_MS = 500;
const SEND_TRIES = 5;
const SEND_BACKOFF_MS = 250;
const MAX_WAIT_MS = 5000;
const FIRST_POLL_MS = 50;
// With the waits between them, about a minute: time for a peer to restart.
const MAX_FAILED_POLLS = 20;
const MAX_EARLIER_CANCELS = 16;

export function delegateTo(spec: PeerSpec, dependencies: PeerDependencies): Peer["delegate"] {
  const connector = new Connector(spec, dependencies.network.fetchFor(spec), dependencies.clock);
  return (objective, context) => new Delegation(spec.name, connector, dependencies, context).run(objective);
}

/** One task at a peer, from its message to its result or its cancellation. */
class Delegation {
  /** Aborts when the task is no longer wanted. */
  readonly #unwanted = new AbortController();
  /** Aborts a little later, and ends every request. Until then, a send can still bring the id to cancel. */
  readonly #over = new AbortController();
  readonly #cleanUps: (() => void)[] = [];
  readonly #dueAt: number;
  #task = new RemoteTask();
  #firstState: TaskState | undefined;

  constructor(
    private readonly peer: string,
    private readonly connector: Connector,
    private readonly dependencies: PeerDependencies,
    private readonly context: CallContext,
  ) {
    const { clock } = dependencies;
    this.#dueAt = clock.monotonic() + context.timeoutMs;
    this.#cleanUps.push(
      onAbort(context.signal, () => this.#giveUp()),
      clock.after(context.timeoutMs + DEADLINE_SLACK_MS, () => this.#giveUp()),
    );
  }

  async run(objective: string): Promise<CallOutcome> {
    const { idempotencyKey } = this.context;
    try {
      for (let cancels = 0; ; cancels++) {
        const outcome = await this.#deliver(objective, cancels === 0 ? idempotencyKey : `${idempotencyKey}.${cancels}`);
        // A peer that knows the message id gives back the task that an interrupted attempt at this run cancelled.
        if (this.#firstState !== TaskState.TASK_STATE_CANCELED || cancels === MAX_EARLIER_CANCELS) return outcome;
        this.#task = new RemoteTask();
        this.#firstState = undefined;
      }
    } finally {
      this.#over.abort();
      for (const cleanUp of this.#cleanUps) cleanUp();
    }
  }

  #giveUp(): void {
    if (this.#unwanted.signal.aborted) return;
    const { clock, shutdownLeftMs } = this.dependencies;
    this.#unwanted.abort();
    this.#cleanUps.push(clock.after(Math.min(CANCEL_GRACE_MS, shutdownLeftMs() / 2), () => this.#over.abort()));
  }

  /** Sends again only while it is certain that the peer has not taken the message. */
  async #deliver(objective: string, messageId: string): Promise<CallOutcome> {
    const { clock, entropy } = this.dependencies;
    const { signal: unwanted } = this.#unwanted;
    for (let tries = 1; !unwanted.aborted; tries++) {
      let connection: Connection | undefined;
      try {
        connection = await this.#inTime((signal) => this.connector.connect(signal));
        if (unwanted.aborted) break;
        await this.#send(connection, objective, messageId);
        return await this.#seeThrough(connection);
      } catch (error) {
        this.connector.forget();
        const fate = fateOf(error);
        const why = excerpt(messageOf(error), 500);
        if (connection && fate === "unknown") return { type: "unknown", detail: `${this.peer} gave no answer: ${why}` };
        const asked = error instanceof HttpStatusError ? error.retryInMs : undefined;
        const waitMs = asked ?? backoffMs(tries, SEND_BACKOFF_MS, MAX_WAIT_MS, entropy.fraction());
        if (fate !== "later" || tries === SEND_TRIES || clock.monotonic() + waitMs > this.#dueAt) {
          return failedCall(
            `${this.peer} ${connection ? "did not take the task" : "gave no usable agent card"}: ${why}`,
          );
        }
        await clock.sleep(waitMs, unwanted);
      }
    }
    return failedCall(`The task was stopped before it was sent to ${this.peer}.`);
  }

  /** Rejects unless the peer named a task or answered. */
  async #send({ client, streams }: Connection, objective: string, messageId: string): Promise<void> {
    const deadlineMs = Math.max(1, Math.round(this.#dueAt - this.dependencies.clock.monotonic()));
    const request = SendMessageRequest.fromJSON({
      message: { messageId, role: "ROLE_USER", parts: [{ text: objective }], metadata: { [DEADLINE_KEY]: deadlineMs } },
      configuration: { returnImmediately: !streams },
    });
    // For a peer that does not stream, the SDK makes one plain request.
    await this.#listen(client, (signal) => client.sendMessageStream(request, this.#options(signal)));
    if (!this.#task.id && !this.#task.settled) throw new Error("its reply held no task and no message");
  }

  async #seeThrough({ client, streams }: Connection): Promise<CallOutcome> {
    const { clock, entropy } = this.dependencies;
    const { signal: unwanted } = this.#unwanted;
    const task = this.#task;
    const id = task.id ?? "";
    let failures = 0;
    let lost: unknown;
    for (let round = 1; !task.settled && failures < MAX_FAILED_POLLS && !isTaskGone(lost); round++) {
      await clock.sleep(backoffMs(round, FIRST_POLL_MS, MAX_WAIT_MS, entropy.fraction()), unwanted);
      if (unwanted.aborted) break;
      try {
        task.forgetArtifacts();
        await this.#poll(client, id);
        [failures, lost] = [0, undefined];
        if (task.settled || !streams) continue;
        await this.#listen(client, (signal) => client.resubscribeTask({ tenant: "", id }, this.#options(signal)));
        // Only a snapshot is sure to hold what was streamed while nobody listened.
        if (task.settled) await this.#poll(client, id);
      } catch (error) {
        [failures, lost] = [failures + 1, error];
      }
    }
    if (task.settled) return { type: "result", result: task.result(this.peer) };

    const why = unwanted.aborted ? "it was stopped" : `contact was lost (${excerpt(messageOf(lost))})`;
    const name = `task ${excerpt(id, 128)} at ${this.peer}`;
    this.#giveUp();
    return client.cancelTask({ tenant: "", id, metadata: undefined }, this.#options(this.#over.signal)).then(
      () => failedCall(`The ${name} was cancelled, because ${why}.`),
      () => ({ type: "unknown", detail: `the ${name} could not be cancelled after ${why}` }),
    );
  }

  /** Ends with the stream, or when the task settles or is unwanted. A break is thrown only if there is no task to ask for. */
  async #listen(client: Client, open: (signal: AbortSignal) => AsyncIterator<StreamResponse>): Promise<void> {
    const task = this.#task;
    const hangUp = new AbortController();
    const stopListening = onAbort(this.#over.signal, () => hangUp.abort());
    try {
      const events = open(hangUp.signal);
      let next: Promise<IteratorResult<StreamResponse>> | undefined;
      while (!task.settled && !(task.id && this.#unwanted.signal.aborted)) {
        next ??= events.next();
        const pending = next;
        const heard = await (task.id ? this.#inTime((quiet) => unlessAborted(pending, quiet), QUIET_STREAM_MS) : next);
        if (heard?.done) return;
        if (heard) {
          next = undefined;
          task.hear(heard.value);
          this.#firstState ??= task.state;
        } else if (task.id && (await this.#hasSettled(client, task.id))) return;
      }
    } catch (error) {
      if (!task.id) throw error;
    } finally {
      stopListening();
      hangUp.abort();
    }
  }

  /** Checks on a quiet stream, which may be a dead connection, and leaves what it gave as it is. */
  async #hasSettled(client: Client, id: string): Promise<boolean> {
    const probe = new RemoteTask();
    await this.#poll(client, id, probe);
    return probe.settled;
  }

  async #poll(client: Client, id: string, into = this.#task): Promise<void> {
    const value = await this.#inTime((signal) => client.getTask({ tenant: "", id }, this.#options(signal)));
    into.hear({ payload: { $case: "task", value } });
  }

  #inTime<T>(work: (signal: AbortSignal) => Promise<T>, ms = REQUEST_TIMEOUT_MS): Promise<T> {
    const reason = (): Error => new Error(`no answer in ${ms / 1000}s`);
    return withTimeLimit(this.dependencies.clock, { ms, signal: this.#unwanted.signal, reason }, work);
  }

  #options(signal: AbortSignal) {
    return { signal, serviceParameters: { traceparent: this.context.traceparent } };
  }
}
