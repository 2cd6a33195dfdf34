import { isTerminal } from "../runs/run.ts";
import type { Body } from "../server/v1/shapes.ts";
import { parseJsonOrThrow } from "../util/json.ts";

export type { Body };
export type Run = Body<"Run">;
export type Approval = Body<"ListedApproval">;
export type Agent = Body<"AgentList">["agents"][number];

export const hasEnded = ({ status }: Run): boolean => isTerminal(status);

/** Fires `changed` after each write, and `signedOut` when the listener no longer knows the browser. */
export const notices = new EventTarget();

export class ApiError extends Error {
  constructor(
    /** 0 when no answer came. */
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function errorOf(error: unknown): Error {
  return error instanceof Error ? error : new Error(String(error));
}

/** Escapes each value, so that an id stays one segment. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Leaves out what is empty. */
export function withQuery(base: string, query: Record<string, string | number | null | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${base}?${new URLSearchParams(given)}` : base;
}

/** The path is relative, so the page also works behind a proxy's prefix and under `/agents/NAME`. */
export async function request(route: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(`v1/${route}`, init).catch(() => {
    throw new ApiError(0, "agentd does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  if (response.status === 401) notices.dispatchEvent(new Event("signedOut"));
  const body: Partial<Body<"Error">> = await response.json().catch(() => ({}));
  const message = body.error?.message ?? `the listener answered ${response.status}`;
  throw new ApiError(response.status, `${message.charAt(0).toUpperCase()}${message.slice(1)}.`);
}

export async function get<Answer>(route: string, signal?: AbortSignal): Promise<Answer> {
  return parseJsonOrThrow<Answer>(await (await request(route, { signal })).text());
}

/** A string goes as text, and any other body as JSON. */
export async function send<Answer>(method: "POST" | "PUT" | "DELETE", route: string, body?: unknown): Promise<Answer> {
  const isJson = typeof body === "object";
  const response = await request(route, {
    method,
    body: isJson ? JSON.stringify(body) : (body as string | undefined),
    headers: isJson ? { "content-type": "application/json" } : {},
  }).finally(() => notices.dispatchEvent(new Event("changed")));
  return (response.status === 204 ? undefined : await response.json()) as Answer;
}
