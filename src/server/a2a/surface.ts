import type { Fetch } from "../../net/client.ts";
import type { App } from "../../runs/app.ts";
import { onAbort } from "../../util/waiting.ts";
import type { Exchange, Surface } from "../mount.ts";
import { eventStream, type ServerEvent } from "../sse.ts";
import { type Binding, bindingOf } from "./bindings.ts";
import { cardResponse } from "./card.ts";
import { answer } from "./methods.ts";
import { problemOf } from "./problem.ts";
import { Webhooks } from "./push.ts";

/** `guardedFetch` is for the URLs that callers give. */
export function a2aSurface(app: App, guardedFetch: Fetch): Surface {
  const webhooks = app.config.serve?.pushNotifications ? new Webhooks(app, guardedFetch) : undefined;

  /** Waits for the first result, so that a refusal is a plain error and not a stream. */
  async function streamOf(results: AsyncIterable<unknown>, binding: Binding, onGone: () => void): Promise<Response> {
    const iterator = results[Symbol.asyncIterator]();
    const first = await iterator.next();
    async function* events(): AsyncGenerator<ServerEvent> {
      try {
        for (let next = first; !next.done; next = await iterator.next()) yield { data: binding.wrap(next.value) };
      } catch (error) {
        yield { event: "error", data: binding.wrapError(problemOf(error, app)).body };
      }
    }
    return eventStream((gone) => {
      onAbort(gone, onGone);
      return events();
    });
  }

  async function handle(exchange: Exchange): Promise<Response> {
    const binding = bindingOf(exchange);
    const gone = new AbortController();
    const signal = AbortSignal.any([exchange.signal, gone.signal]);
    try {
      const answered = await answer(app, webhooks, { ...exchange, signal }, binding.read());
      if ("result" in answered) return Response.json(binding.wrap(answered.result));
      return await streamOf(answered.results, binding, () => gone.abort());
    } catch (error) {
      const problem = problemOf(error, app);
      const { body, status } = binding.wrapError(problem);
      return Response.json(body, { status, headers: problem.headers });
    }
  }

  return { handle, handlePublic: (context) => cardResponse(app, context), close: () => webhooks?.close() };
}
