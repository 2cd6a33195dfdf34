import type { Event, EventOf } from "./event.ts";

export type RunEnding = EventOf<"run.completed"> | EventOf<"run.suspended"> | EventOf<"run.requeued">;

export function endsRun(event: Event): event is RunEnding {
  return event.event === "run.completed" || event.event === "run.suspended" || event.event === "run.requeued";
}

/** An attempt that loses its lease or its store writes no ending. */
export function leavesRun(event: Event): boolean {
  return endsRun(event) || (event.event === "store.failed" && event.run_id !== undefined);
}

/** Not `subagent.spawn`, which a resumed run does not repeat. A workflow's agent step is no subagent. */
export function startsSubagent({ event, agent_path = "" }: Event): boolean {
  return event === "agent.started" && /\.\d+$/.test(agent_path);
}

/** Keeps a state for each run, from its first event to its last. */
export function activeRuns<State>(begin: (event: EventOf<"run.started">) => State) {
  const states = new Map<string | undefined, State>();
  return {
    states: states as ReadonlyMap<string | undefined, State>,
    /** Gives the state of the event's run, also for the event that ends it. */
    follow(event: Event): State | undefined {
      if (event.event === "run.started") states.set(event.run_id, begin(event));
      const state = states.get(event.run_id);
      if (leavesRun(event)) states.delete(event.run_id);
      return state;
    },
  };
}
