import type { Attempt } from "../runs/attempt.ts";
import { PROMPT_FOR_INPUT } from "../runs/run.ts";
import { type Checked, checkSchema } from "../runs/schema-check.ts";
import {
  isContainer,
  isJsonObject,
  type Json,
  type JsonObject,
  MAX_JSON_DEPTH,
  nestsDeeperThan,
  objectOf,
  parseJson,
} from "../util/json.ts";

function withDefaults(value: Json, { properties }: JsonObject): Json {
  if (!isJsonObject(value)) return value;
  const defaults = Object.entries(objectOf(properties)).map(([key, part]) => [key, objectOf(part).default]);
  return { ...Object.fromEntries(defaults.filter(([, given]) => given !== undefined)), ...value };
}

/** With no schema only an object or a list is parsed, since `42` may well be meant as words. */
function valueOfText(text: string, schema: JsonObject | undefined): Json {
  const json = schema?.type === "string" ? undefined : parseJson(text);
  return json !== undefined && (schema || isContainer(json)) ? json : text;
}

/** What the run was given, as the workflow's `input`. */
export async function inputOf({ run, runtime }: Attempt, schema: JsonObject | undefined): Promise<Checked> {
  const {
    inputs = [],
    task: { prompt },
  } = run;
  const file = inputs.find(({ media }) => media?.length);
  if (file) return { problem: `${file.label} is an image or a PDF, and a workflow takes only text and JSON` };
  const asked = prompt === undefined || prompt === PROMPT_FOR_INPUT ? [] : [prompt];
  const values = [...asked, ...inputs.map(({ text }) => text)].map((text) => valueOfText(text, schema));
  const [only = schema?.type === "object" ? {} : null] = values;
  const value = values.length > 1 ? values : only;
  if (nestsDeeperThan(value, MAX_JSON_DEPTH))
    return { problem: `the input nests deeper than ${MAX_JSON_DEPTH} levels` };
  if (!schema) return { value };
  const checked = await checkSchema(runtime.processes, JSON.stringify(withDefaults(value, schema)), schema);
  return "value" in checked ? checked : { problem: `the input does not fit the workflow's schema: ${checked.problem}` };
}
