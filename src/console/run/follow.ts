import { EventSourceParserStream } from "eventsource-parser/stream";
import { useEffect, useRef, useState } from "preact/hooks";
import { parseJsonOrThrow } from "../../util/json.ts";
import { errorOf, hasEnded, notices, path, type Run, request, withQuery } from "../api.ts";
import { useIsVisible } from "../hooks.ts";
import { type ApiEvent, Trace } from "./trace.ts";

const RECONNECT_MS = 2000;
const REDRAW_MS = 50;

/** Follows a run's events while the tab is visible, since a browser allows a host only six connections. */
export function useTrace(run: Run): { trace: Trace; error?: Error } {
  const [trace] = useState(() => new Trace());
  const [state, setState] = useState<{ error?: Error }>({});
  const after = useRef("");
  const isVisible = useIsVisible();
  const isOver = hasEnded(run);

  useEffect(() => {
    if (!isVisible) return;
    const stop = new AbortController();
    let redraw: number | undefined;
    let reconnect: number | undefined;
    let statusChanges = trace.statusChanges;

    function draw(): void {
      redraw = undefined;
      setState({});
      // The run's record need not wait for its next poll.
      if (statusChanges !== trace.statusChanges && !isOver) notices.dispatchEvent(new Event("changed"));
      statusChanges = trace.statusChanges;
    }

    async function read(): Promise<void> {
      const route = withQuery(path`runs/${run.run_id}/events`, { after: after.current });
      const { body } = await request(route, { signal: stop.signal });
      const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
      setState({});
      for (let next = await reader?.read(); next?.value && !stop.signal.aborted; next = await reader?.read()) {
        trace.add(parseJsonOrThrow<ApiEvent>(next.value.data));
        after.current = next.value.id ?? after.current;
        redraw ??= window.setTimeout(draw, REDRAW_MS);
      }
    }

    async function follow(): Promise<void> {
      const error = await read().catch(errorOf);
      if (stop.signal.aborted) return;
      if (error) setState({ error });
      if (error || !isOver) reconnect = window.setTimeout(follow, RECONNECT_MS);
    }

    void follow();
    return () => {
      stop.abort();
      clearTimeout(redraw);
      clearTimeout(reconnect);
    };
  }, [run.run_id, run.attempt, isOver, isVisible]);

  return { trace, ...state };
}
