import * as v from "valibot";
import type { App } from "../../runs/app.ts";
import type { Role } from "../../runs/run.ts";
import { type CallerRuns, STARTERS } from "../caller-runs.ts";
import { HttpError, requireRole } from "../http-error.ts";
import type { Exchange } from "../mount.ts";
import type { Shape } from "./shapes.ts";

type Fields = v.ObjectEntries;
type Values<Entries extends Fields> = v.InferOutput<v.ObjectSchema<Entries, undefined>>;

export interface Answer {
  readonly description: string;
  /** The name of a JSON body's schema, or that of each event in a stream. */
  readonly shape?: Shape;
  /** The media type of a body that is not JSON. */
  readonly type?: string;
}

/** What a route takes and gives. The same record checks requests and writes the OpenAPI document. */
export interface Signature<Query extends Fields = Fields, Head extends Fields = Fields, Body extends Fields = Fields> {
  readonly name: string;
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  /** With `{name}` for a segment that varies. */
  readonly path: string;
  readonly summary: string;
  /** Who may use it. When absent, callers and operators. */
  readonly roles?: readonly Role[];
  readonly query?: Query;
  readonly headers?: Head;
  /** The fields of a JSON object. */
  readonly body?: Body;
  readonly takesAnyBody?: boolean;
  readonly answers: Readonly<Record<number, Answer>>;
}

export interface Call extends Exchange {
  readonly app: App;
  readonly runs: CallerRuns;
  /** The segments that vary, in order. */
  readonly ids: readonly string[];
}

export interface Route extends Signature {
  answer(call: Call): Promise<Response>;
}

/** Makes the check of one part of a request, whose refusal names each field that is wrong. */
function checkOf<Entries extends Fields>(part: string, entries = {} as Entries): (input: unknown) => Values<Entries> {
  const known = Object.keys(entries).join(", ");
  const schema = v.strictObject(entries, ({ expected }) => {
    if (expected === "never") return `is unknown${known && `; there are ${known}`}`;
    return expected === "Object" ? "must be a JSON object" : "is missing";
  });
  return (input) => {
    const result = v.safeParse(schema, input, { abortEarly: true });
    if (result.success) return result.output;
    const [issue] = result.issues;
    throw new HttpError(
      "invalid",
      [part, v.getDotPath(issue)?.slice(0, 100), issue.message].filter(Boolean).join(": "),
    );
  };
}

/** A repeated parameter is a list, as one with commas is. */
function queryOf({ searchParams }: URL): Record<string, string> {
  const byName = Map.groupBy(searchParams, ([name]) => name);
  return Object.fromEntries([...byName].map(([name, pairs]) => [name, pairs.map(([, value]) => value).join(",")]));
}

export function route<Query extends Fields, Head extends Fields, Body extends Fields>(
  signature: Signature<Query, Head, Body>,
  handle: (call: Call & { query: Values<Query>; headers: Values<Head>; body: Values<Body> }) => Promise<Response>,
): Route {
  const checkQuery = checkOf("query", signature.query);
  const checkHeaders = checkOf("header", signature.headers);
  const checkBody = checkOf("body", signature.body);
  const headerNames = Object.keys(signature.headers ?? {});
  return {
    ...signature,
    answer(call) {
      const { request, url, caller, json } = call;
      requireRole(caller, signature.roles ?? STARTERS);
      const given = headerNames.map((name) => [name, request.headers.get(name) || undefined]);
      return handle({
        ...call,
        query: checkQuery(queryOf(url)),
        headers: checkHeaders(Object.fromEntries(given)),
        body: checkBody(signature.body && call.text !== "" ? json : {}),
      });
    },
  };
}

/** A whole number in a query or a header. */
export function wholeNumber(min: number, max: number, description: string) {
  const message = `must be a whole number from ${min} to ${max}`;
  return v.pipe(
    v.string(),
    v.digits(message),
    v.toNumber(),
    v.number(),
    v.integer(message),
    v.minValue(min, message),
    v.maxValue(max, message),
    v.description(description),
  );
}

export const text = (description: string) => v.pipe(v.string("must be a string"), v.description(description));

/** A switch in a query. */
export const trueOrFalse = (description: string) =>
  v.optional(v.pipe(v.picklist(["true", "false"], "must be true or false"), v.description(description)));
