import { toJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { failedCall, type ToolDeclaration, type ToolResult, type Trust, toolText } from "../model/message.ts";
import type { Attempt } from "../runs/attempt.ts";
import type { Effect, SubagentBrief } from "../runs/journal.ts";
import type { Pause } from "../runs/outcome.ts";
import type { Inherited } from "../runs/run.ts";
import type { Store } from "../runs/store.ts";
import type { Json, JsonObject } from "../util/json.ts";
import type { Subject } from "./policy.ts";
import type { CallContext, CallOutcome } from "./tool-server.ts";

export interface SubagentControl {
  spawn(brief: SubagentBrief, call: string, parentSpanId: string): Promise<ToolResult | Pause>;
  await(id: string | undefined): Promise<ToolResult | Pause>;
  cancel(id: string): Promise<ToolResult>;
}

export interface ToolContext extends CallContext {
  readonly path: string;
  readonly call: string;
  /** The `target` of the tool that is called. */
  readonly target?: Tool["target"];
  readonly spanId: string;
  readonly timeLeftMs: number;
  readonly subagents: SubagentControl;
  /** Undefined where no workflow may start. */
  runWorkflow?(document: Json): Promise<ToolResult | Pause> | undefined;
  readonly attempt: Attempt;
  /** What the caller may do and spend. */
  rights(): Inherited;
  readResult(id: string, offset: number): Promise<ToolResult>;
}

type ToolOutcome = CallOutcome & { readonly effect?: Effect };

export interface Tool extends Subject {
  readonly declaration: ToolDeclaration;
  readonly trust: Trust;
  /** Goes in the system text of an agent that has the tool. */
  readonly guidance?: string;
  /** It has no side effect, so a call that was cut short is simply made again. */
  readonly repeatable: boolean;
  /** Stands for the endpoint or command that a call goes to, so that an approval covers no other. */
  target?(): string;
  run(args: JsonObject, context: ToolContext): Promise<ToolOutcome | Pause>;
}

interface BuiltIn<Entries extends v.ObjectEntries> {
  readonly id: string;
  readonly description: string;
  readonly parameters: Entries;
  readonly essential?: boolean;
  readonly hasSideEffects?: boolean;
  /** Its only effect is the one that it gives with `committed`, so a call that was cut short has had none. */
  readonly changesStore?: boolean;
  /** `platform` unless the result carries text from elsewhere. */
  readonly trust?: Trust;
  run(
    args: v.InferOutput<v.ObjectSchema<Entries, undefined>>,
    context: ToolContext,
  ): ToolResult | Promise<ToolResult | ToolOutcome | Pause>;
}

/** A result that is stored together with its effect, or not at all. */
export function committed(text: string, effect: Effect): ToolOutcome {
  return { type: "result", result: toolText(text), effect };
}

/** For the built-ins that a config can enable only together with a store. */
export function durableStore({ store }: Attempt): Store {
  if (!("notes" in store)) throw new Error("this run has no store");
  return store as Store;
}

export function wireName(builtInId: string): string {
  return builtInId.replace(".", "_");
}

export function described<Schema extends v.GenericSchema>(schema: Schema, description: string) {
  return v.pipe(schema, v.description(description));
}

export function builtIn<Entries extends v.ObjectEntries>(spec: BuiltIn<Entries>): Tool {
  const schema = v.object(spec.parameters);
  const { $schema: _dialect, ...parameters } = toJsonSchema(schema, { errorMode: "ignore" });
  return {
    id: spec.id,
    declaration: { name: wireName(spec.id), description: spec.description, parameters: parameters as JsonObject },
    annotations: { readOnlyHint: !spec.hasSideEffects && !spec.changesStore },
    essential: spec.essential,
    trust: spec.trust ?? "platform",
    repeatable: !spec.hasSideEffects,
    async run(args, context) {
      // Models often write null for an optional argument.
      const parsed = v.safeParse(
        schema,
        Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null)),
      );
      if (!parsed.success) return failedCall(`Invalid arguments:\n${v.summarize(parsed.issues)}`);
      const outcome = await spec.run(parsed.output, context);
      return "type" in outcome ? outcome : { type: "result", result: outcome };
    },
  };
}
