import type { LoadedAgent } from "../agents/loaded-agent.ts";
import type { ServeLimits } from "../config/tuning.ts";
import type { Template } from "../net/remote.ts";
import { Admission } from "../runs/admission.ts";
import type { App } from "../runs/app.ts";
import type { Enqueued } from "../runs/store.ts";
import { applyRules, bodyOf, enqueueFiring } from "../triggers/event.ts";
import { SCHEMES, whyUnverified } from "../triggers/signatures.ts";
import type { Webhook } from "../triggers/trigger.ts";
import { scopeOf } from "../triggers/webhook.ts";
import { type Json, parseJson } from "../util/json.ts";
import { excerpt } from "../util/text.ts";
import { UNGUESSABLE_LENGTH } from "./auth.ts";
import { bytesReader } from "./body.ts";
import { HttpError } from "./http-error.ts";
import { receivedInput } from "./inputs.ts";
import type { RequestContext } from "./mount.ts";
import { GuessLimit } from "./rate.ts";

const FORM = "application/x-www-form-urlencoded";

interface Hook {
  readonly agent: LoadedAgent;
  readonly webhook: Webhook;
}

/** Slack, and GitHub if it is told to, send a form. One whose only field is `payload` holds the event as JSON. */
function formAsJson(text: string): string {
  const fields = Object.fromEntries(new URLSearchParams(text));
  return Object.keys(fields).length === 1 && fields.payload ? fields.payload : JSON.stringify(fields);
}

function contentOf(bytes: Uint8Array, type: string) {
  const { text, media } = receivedInput("the body", bytes, type);
  // curl labels any body as a form.
  const isForm = type.startsWith(FORM) && /^[^\s=]+=\S*$/.test(text) && parseJson(text) === undefined;
  return { text: isForm ? formAsJson(text) : text, media };
}

function answerTo(results: readonly (Enqueued | undefined)[]): Response {
  const has = (type: Enqueued["type"]): boolean => results.some((result) => result?.type === type);
  const status = has("created") ? "queued" : has("duplicate") ? "duplicate" : has("overlaps") ? "skipped" : "filtered";
  const run_ids = results.flatMap((result) =>
    result?.type === "created" ? result.run.id : result?.type === "duplicate" ? (result.runId ?? []) : [],
  );
  return Response.json({ status, run_ids }, { status: run_ids.length > 0 ? 202 : 200 });
}

/** Answers `POST /hooks/NAME`, whose signature is its credential. Its bounds are apart from those of the callers. */
export function createHooks(
  app: App,
  limits: ServeLimits,
  reveal: (secret: Template) => string | undefined,
): (context: RequestContext, address: string) => Promise<Response> {
  const { clock, bus, agents, store, lifecycle, config } = app;
  const readBytes = bytesReader(clock, limits);
  // Some senders never try again, so deliveries may queue for much longer than a caller's request.
  const admission = new Admission(store, lifecycle, config.runtime.queued_runs);
  const guesses = new GuessLimit(clock);
  let openRequests = 0;

  /** The hooks whose secret the request was signed with. */
  function verified(
    hooks: readonly Hook[],
    header: (name: string) => string,
    bytes: Uint8Array,
    address: string,
  ): Hook[] {
    const trigger = `/hooks/${hooks[0]?.webhook.name}`;
    let isGuessable = false;
    const problems = hooks.map(({ webhook }) => {
      const secret = reveal(webhook.secret)?.trim();
      if (!secret) throw new HttpError("unavailable", "the webhook's secret cannot be read; try again");
      isGuessable ||= secret.length < UNGUESSABLE_LENGTH;
      return whyUnverified(webhook.verify, secret, header, bytes, clock.now());
    });
    const good = hooks.filter((_, at) => problems[at] === undefined);
    if (isGuessable) guesses.check(`${trigger} ${address}`, { isWrong: good.length === 0 });
    if (good.length > 0) return good;
    const [detail] = problems;
    bus.emit("warn", "trigger.skipped", { trigger, reason: "unverified", detail });
    throw new HttpError("unauthorized", `the request is refused: ${detail}`);
  }

  async function receive(request: Request, hooks: readonly Hook[], address: string): Promise<Response> {
    const header = (name: string): string => request.headers.get(name) ?? "";
    const bytes = await readBytes(request);
    const senders = verified(hooks, header, bytes, address);
    const content = contentOf(bytes, header("content-type"));
    const body = bodyOf(content);
    const headers = (): Json =>
      Object.fromEntries([...request.headers].filter(([name]) => !/authorization$|^cookie$/.test(name)));

    async function deliver({ agent, webhook }: Hook): Promise<Enqueued | undefined> {
      const { deliveryId, kindHeader } = SCHEMES[webhook.verify];
      const [path, scope, id] = [`/hooks/${webhook.name}`, scopeOf(app, agent, webhook), deliveryId(header, body)];
      const fields = () => ({ path, body, headers: headers() });
      const rules = applyRules(app, agent, webhook, { label: path, origin: scope, overlap: "allow", fields });
      if (!rules) return undefined;
      const kind = kindHeader && header(kindHeader) ? ` (${kindHeader}: ${excerpt(header(kindHeader), 60)})` : "";
      const inputs = content.text === "" ? [] : [{ label: `webhook ${webhook.name}${kind}`, ...content }];
      const firing = { ...rules, source: "webhook", inputs, sighting: id ? { scope, id } : undefined };
      const enqueued = await admission.admit({ queue: agents.queueOf(agent) }, () => enqueueFiring(app, agent, firing));
      if (enqueued.type === "created") bus.emit("info", "trigger.fired", { run_id: enqueued.run.id, trigger: path });
      else
        bus.emit("info", "trigger.skipped", {
          trigger: path,
          reason: enqueued.type === "overlaps" ? "overlap" : "repeated",
        });
      return enqueued;
    }

    const handshake = senders.map(({ webhook }) => SCHEMES[webhook.verify].handshake?.(header, body)).find(Boolean);
    return handshake ? Response.json(handshake) : answerTo(await Promise.all(senders.map(deliver)));
  }

  return async ({ request, url, agents: names }, address) => {
    const hooks = agents.all.flatMap((agent) =>
      agent.config.triggers.flatMap((webhook) =>
        webhook.type === "webhook" &&
        url.pathname.replace(/\/$/, "") === `/hooks/${webhook.name}` &&
        names.includes(agent.name)
          ? { agent, webhook }
          : [],
      ),
    );
    if (hooks.length === 0) throw new HttpError("not_found", "there is no such webhook");
    if (request.method !== "POST") throw new HttpError("method_not_allowed", "a webhook takes POST", { allow: "POST" });
    if (openRequests >= limits.open_requests)
      throw new HttpError("full", "too many requests are open; try again later");
    openRequests++;
    return receive(request, hooks, address).finally(() => openRequests--);
  };
}
