import * as v from "valibot";
import { schemaProblems } from "../config/values/schema-problems.ts";
import { failedCall, toolError, toolText } from "../model/message.ts";
import type { Waiting } from "../runs/outcome.ts";
import { ask, type Question } from "../runs/questions.ts";
import type { Approval } from "../runs/run.ts";
import { canonicalJson, isJsonObject, isText, type JsonObject } from "../util/json.ts";
import { mapSchemas, standardSchema } from "../util/json-schema.ts";
import { builtIn, described, type Tool, type ToolContext } from "./tool.ts";

export const MAX_QUESTION_CHARS = 8000;
const MAX_SCHEMA_CHARS = 32_000;
const HUMAN_ASK = "human.ask";

/**
 * The schema that an answer is held to, or what is wrong with it.
 * A person must be able to satisfy it from a form, which shows no pattern and follows no reference.
 */
export function answerSchema(given: JsonObject): JsonObject | string {
  if (canonicalJson(given).length > MAX_SCHEMA_CHARS) return `it is over ${MAX_SCHEMA_CHARS} characters`;
  let refers = false;
  const schema = mapSchemas(given, ({ pattern: _pattern, patternProperties: _patterns, ...part }) => {
    refers ||= "$ref" in part || "$recursiveRef" in part || "$dynamicRef" in part;
    return part;
  });
  if (refers) return "it may not hold a $ref";
  const standard = standardSchema(schema);
  return schemaProblems(standard).join("; ") || standard;
}

/** Puts one of a call's questions to a person, for as long as an approval would wait. */
export function askInCall(
  { attempt, path, call, rights }: ToolContext,
  question: Pick<Question, "tool" | "question" | "schema" | "isLive"> & { readonly key: string },
): Approval | Waiting {
  const expiresAt = attempt.runtime.clock.now() + rights().limits.approvalTimeoutMs;
  return ask(attempt, { ...question, path, call, expiresAt, ...(attempt.wakesAlone(path) && { wakesAlone: true }) });
}

export function humanTool(): Tool {
  const tool = builtIn({
    id: HUMAN_ASK,
    description: "Ask a person a question, and wait for the answer.",
    parameters: {
      question: described(
        v.pipe(v.string(), v.trim(), v.nonEmpty(), v.maxLength(MAX_QUESTION_CHARS)),
        "All that they need to know: they may see nothing else.",
      ),
      schema: v.optional(described(v.looseObject({}), "A JSON Schema for the answer. Without one, it is text.")),
    },
    trust: "untrusted",
    async run({ question, schema: given }, context) {
      const schema = answerSchema(isJsonObject(given) && Object.keys(given).length > 0 ? given : { type: "string" });
      if (isText(schema)) return failedCall(`The schema cannot be used: ${schema}.`);
      const reply = askInCall(context, { key: "", tool: HUMAN_ASK, question, schema });
      if ("type" in reply) return reply;
      const { status, answer, reason } = reply;
      if (status === "approved") return toolText(isText(answer) ? answer : JSON.stringify(answer));
      return toolError(
        status === "expired"
          ? "Nobody answered in time."
          : `The person declined to answer${reason ? `: ${reason}` : "."}`,
      );
    },
  });
  return {
    ...tool,
    guidance:
      "One exception: human_ask reaches a person. It may take hours, so ask only what you cannot find out or decide.",
  };
}
