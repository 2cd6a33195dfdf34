import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { App } from "../runs/app.ts";
import type { ApprovalDecision } from "../runs/approval-service.ts";
import type { Submission } from "../runs/new-run.ts";
import {
  type Approval,
  accountOf,
  canRetry,
  isSettled,
  PROMPT_FOR_INPUT,
  type Role,
  RUN_ID_PATTERN,
  type Run,
  type RunStatus,
  type Session,
} from "../runs/run.ts";
import type { View } from "../runs/run-service.ts";
import type { Page, RunHead, RunQuery, SentSignal } from "../runs/store.ts";
import type { StoredEvent } from "../telemetry/event.ts";
import { Fault, unlessFault } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import { canonicalJson } from "../util/json.ts";
import { excerpt } from "../util/text.ts";
import { parseTraceparent } from "../util/trace.ts";
import { withTimeLimit } from "../util/waiting.ts";
import { HttpError, requireRole } from "./http-error.ts";
import { eventForOutsider, runForOutsider } from "./outsider.ts";

const MAX_NAME = 100;

/** The roles that may start and change runs. An approver only reads them. */
export const STARTERS: readonly Role[] = ["caller", "operator"];
export const DECIDERS: readonly Role[] = ["approver", "operator"];

export interface Caller {
  readonly principal: string;
  readonly role: Role;
  /** May see its agents' instructions and settings, and learn of the process's troubles. */
  readonly isOperator: boolean;
  readonly hasToken?: true;
  /** `callers` keeps none of the listener's agents from it. */
  readonly hasEveryAgent: boolean;
  readonly mayApproveOwn: boolean;
  /** Whose runs the caller may see. Even an operator sees only the agents of its listener. */
  readonly view: View & { readonly agents: readonly string[] };
}

export function agentsOf({ agents }: Pick<App, "agents">, { view }: Caller): LoadedAgent[] {
  return view.agents.flatMap((name) => agents.named(name) ?? []);
}

export interface CallerRequest extends Omit<Submission, "owner" | "sessionId" | "source" | "startedBy"> {
  /** The conversation to join, which stays its owner's. */
  readonly session?: Pick<Session, "id" | "owner">;
}

export interface WaitOptions {
  readonly signal: AbortSignal;
  readonly timeoutMs?: number | undefined;
  readonly until?: (status: RunStatus) => boolean;
}

/** Runs as one caller from outside may start and see them, whatever its protocol. */
export class CallerRuns {
  constructor(
    private readonly app: App,
    readonly caller: Caller,
    /** The protocol, for the record of each run that it starts. */
    private readonly source: string,
    private readonly named?: string,
  ) {}

  /** The same, for a request that names its agent. */
  of(agentName: string | undefined): CallerRuns {
    return new CallerRuns(this.app, this.caller, this.source, agentName ?? this.named);
  }

  /** The agent that new runs go to. */
  get agent(): LoadedAgent {
    const name = this.agentName;
    const agent = !this.app.config.serve?.showsStore && this.app.agents.named(name);
    if (agent) return agent;
    throw new HttpError("conflict", `this listener does not run ${name}; start its runs where it is served`);
  }

  /** The one that was named, or the only one that the caller can see. */
  get agentName(): string {
    const { agents } = this.caller.view;
    const name = this.named ?? (agents.length === 1 ? agents[0] : undefined);
    if (name === undefined) {
      throw new Fault("invalid", "there are several agents: name one, or put /agents/NAME before the path");
    }
    if (!agents.includes(name))
      throw new Fault("not_found", `there is no agent ${excerpt(name, 64)}; /v1/agents lists them`);
    return name;
  }

  get account(): string {
    return accountOf(this.caller.principal, this.agentName);
  }

  /** What a listing covers: the caller's view, narrowed to the agent that the request names. */
  get view(): Caller["view"] {
    const { view } = this.caller;
    return this.named === undefined ? view : { owners: view.owners && [this.account], agents: [this.agentName] };
  }

  /** The same key from the same caller names the same run, on any replica. */
  idFor(...key: readonly unknown[]): string {
    return `key-${sha256(canonicalJson([this.account, key])).slice(0, 32)}`;
  }

  async start({ session, prompt, inputs = [], traceparent = "", ...rest }: CallerRequest): Promise<Run> {
    requireRole(this.caller, STARTERS);
    const { agents, admission, runs } = this.app;
    const { agent, account } = this;
    const owner = session?.owner ?? account;
    const needsPrompt = inputs.length > 0 && !agent.config.instruction && !agent.config.workflow;
    const place = { queue: agents.queueOf(agent), sessionId: session?.id, repeatedId: rest.id };
    const { run } = await admission.admit(place, () =>
      runs.submit(agent, {
        ...rest,
        source: this.source,
        sessionId: session?.id,
        owner,
        startedBy: owner === account ? undefined : this.caller.principal,
        prompt: prompt ?? (needsPrompt ? PROMPT_FOR_INPUT : undefined),
        inputs,
        // One that is malformed starts a new trace, as the standard asks.
        traceparent: parseTraceparent(traceparent) && traceparent,
      }),
    );
    return this.#shown(run);
  }

  /** Gives a run that ended without completing a new attempt. Any other is left as it is. */
  async retry(run: Run): Promise<Run> {
    requireRole(this.caller, STARTERS);
    const { admission, runs } = this.app;
    return canRetry(run) ? this.#shown(await admission.admit(run, () => runs.retry(run.id))) : run;
  }

  async signal(id: string, signal: SentSignal): Promise<Run> {
    return this.#shown(await this.app.runs.signal(id, signal, this.caller.view));
  }

  async get(id: string): Promise<Run> {
    return this.#shown(await this.app.runs.get(id, this.caller.view));
  }

  heads(query: Omit<RunQuery, keyof View>): Promise<RunHead[]> {
    return this.app.runs.heads({ ...query, ...this.view });
  }

  async page(query: Omit<RunQuery, keyof View>): Promise<Page<Run>> {
    if (query.after) await this.get(query.after);
    const { items, next } = await this.app.runs.page({ ...query, ...this.view });
    return { items: items.map((run) => this.#shown(run)), next };
  }

  async cancel(id: string): Promise<Run> {
    requireRole(this.caller, STARTERS);
    return this.#shown(await this.app.runs.cancel(id, this.caller.view));
  }

  /** Nobody approves a run that they started, though they may deny it. */
  async decide(approvalId: string, decision: Omit<ApprovalDecision, "decidedBy">): Promise<Approval> {
    const { approvals, runs } = this.app;
    const { principal, view, mayApproveOwn } = this.caller;
    requireRole(this.caller, DECIDERS);
    const { task, owner, agent } = await runs.get((await approvals.get(approvalId, view.agents)).runId);
    const isOwn = task.startedBy === undefined ? owner === accountOf(principal, agent) : task.startedBy === principal;
    if (isOwn && decision.status === "approved" && !mayApproveOwn) {
      throw new HttpError("forbidden", `${principal} started this run, so someone else must approve it`);
    }
    return approvals.decide(approvalId, { ...decision, decidedBy: principal });
  }

  /** The run once it has got there, or as it is when the wait is cut short. */
  async wait(run: Run, { signal, timeoutMs, until = isSettled }: WaitOptions): Promise<Run> {
    if (until(run.status) || timeoutMs === 0) return run;
    const { clock, runs } = this.app;
    const settled = (stop: AbortSignal): Promise<Run | undefined> => runs.settled(run.id, stop, until);
    const reached = await (timeoutMs === undefined
      ? settled(signal)
      : withTimeLimit(clock, { ms: timeoutMs, signal }, settled));
    return reached ? this.#shown(reached) : this.get(run.id);
  }

  /** Stored events, then new ones until the run has ended or `stop` aborts. */
  async *follow(run: Run, afterSeq: number, stop: AbortSignal): AsyncGenerator<StoredEvent> {
    const { runs } = this.app;
    let last = afterSeq;
    const shown = (event: StoredEvent): StoredEvent => {
      last = event.seq;
      return this.caller.isOperator ? event : eventForOutsider(event, run.task.prompt !== undefined);
    };
    for await (const event of runs.follow(run.id, afterSeq, stop)) yield shown(event);
    // A shutdown can come between a run's last write and the notice of it.
    if (stop.aborted) for await (const event of runs.events(run, last)) yield shown(event);
  }

  /**
   * The conversation that the caller gave this name, or can see under this id, or else a new one.
   * A name is private to the caller, so it cannot take an id that another caller or a trigger will need.
   */
  async conversation(name: string): Promise<Pick<Session, "id" | "owner">> {
    const { account } = this;
    const { view } = this.caller;
    const find = (id: string): Promise<Session | undefined> =>
      unlessFault("not_found", this.app.sessions.get(id, view));
    const id = this.#namePrefix(this.agent.name) + name;
    const isId = RUN_ID_PATTERN.test(name);
    const found = isId && ((await find(id)) ?? (await find(name)));
    if (found) return found;
    if (isId && name.length <= MAX_NAME) return { id, owner: account };
    throw new Fault("invalid", `a conversation's name is 1 to ${MAX_NAME} letters, digits or any of _ . : / -`);
  }

  /** What `conversation` takes for the run's own. */
  conversationOf({ sessionId, agent }: Run): string {
    const prefix = this.#namePrefix(agent);
    return sessionId.startsWith(prefix) ? sessionId.slice(prefix.length) : sessionId;
  }

  #namePrefix(agent: string): string {
    return `named-${sha256(accountOf(this.caller.principal, agent)).slice(0, 20)}:`;
  }

  #shown(run: Run): Run {
    return this.caller.isOperator ? run : runForOutsider(run);
  }
}
