import { Fault } from "../util/fault.ts";
import { isJsonObject, type Json, type JsonObject, objectOf, parseJson } from "../util/json.ts";
import { printable } from "../util/terminal.ts";

// A question's schema as a form's fields, and that form as an answer, for the console and the approval link.
// What no control fits is typed as JSON. The answer is checked against the whole schema when it is stored.

interface Choice {
  readonly value: Json | undefined;
  readonly label: string;
}

export interface Field {
  /** Its control's name. A choice is sent as its place among `choices`. */
  readonly name: string;
  /** The answer's property. Absent when the field is the whole answer. */
  readonly key?: string;
  readonly label: string;
  readonly description?: string;
  readonly kind: "text" | "number" | "one" | "many" | "json";
  readonly choices: readonly Choice[];
  readonly isRequired: boolean;
  /** What a browser would send for the schema's default. */
  readonly initial: readonly string[];
  readonly schema: JsonObject;
}

type Form = Pick<FormData | URLSearchParams, "getAll">;

const YES_OR_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

export const textOf = (value: unknown): string => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
const labelOf = (value: Json | undefined): string => printable(textOf(value));
const itemsOf = (value: Json | undefined): readonly Json[] => (Array.isArray(value) ? value : []);

function choicesOf({ type, enum: values, enumNames, oneOf, anyOf }: JsonObject): Choice[] | undefined {
  if (values) return itemsOf(values).map((value, at) => ({ value, label: labelOf(itemsOf(enumNames)[at] ?? value) }));
  if (type === "boolean") return YES_OR_NO;
  const options = itemsOf(oneOf ?? anyOf).map(objectOf);
  if (options.length === 0 || options.some((option) => option.const === undefined)) return undefined;
  return options.map((option) => ({ value: option.const, label: labelOf(option.title ?? option.const) }));
}

function controlOf(schema: JsonObject): Pick<Field, "kind" | "choices" | "initial"> {
  const { type, items, default: fallback } = schema;
  const one = choicesOf(schema);
  const choices = one ?? (type === "array" ? choicesOf(objectOf(items)) : undefined);
  if (choices) {
    const initial = choices.flatMap(({ value }, at) => ([fallback].flat().includes(value) ? String(at) : []));
    return { kind: one ? "one" : "many", choices, initial };
  }
  if (type === "string") return { kind: "text", choices: [], initial: [textOf(fallback)] };
  const kind = type === "number" || type === "integer" ? "number" : "json";
  return { kind, choices: [], initial: [JSON.stringify(fallback) ?? ""] };
}

/** A field for each property of an object, or else one for the whole answer. */
export function fieldsOf(approvalId: string, whole: JsonObject): Field[] {
  const parts = isJsonObject(whole.properties) ? Object.entries(whole.properties) : [[undefined, whole] as const];
  return parts.map(([key, part], at) => {
    const schema = objectOf(part);
    return {
      name: `answer.${approvalId}.${at}`,
      key,
      label: labelOf(schema.title ?? key ?? "Answer"),
      description: labelOf(schema.description) || undefined,
      isRequired: key === undefined || itemsOf(whole.required).includes(key),
      schema,
      ...controlOf(schema),
    };
  });
}

/** A form sends each line break as CRLF. */
export function textIn(form: Form, name: string): string {
  return String(form.getAll(name)[0] ?? "").replaceAll("\r\n", "\n");
}

function valueIn(form: Form, { name, label, kind, choices, isRequired }: Field): Json | undefined {
  function chosen(place: unknown): Json {
    const value = choices[Number(place)]?.value;
    if (value === undefined) throw new Fault("invalid", `${label} is not one of its choices`);
    return value;
  }
  const text = textIn(form, name);
  if (text.trim() === "" && !isRequired) return undefined;
  if (kind === "many") return form.getAll(name).map(chosen);
  if (text.trim() === "") throw new Fault("invalid", `${label} needs a value`);
  if (kind === "one") return chosen(text);
  if (kind === "text") return text;
  // A browser takes 007 and .5 for numbers, and JSON does not.
  const value = parseJson(kind === "number" ? text.replace(/^-?(?=\.)/, "$&0").replace(/^(-?)0+(?=\d)/, "$1") : text);
  if (value === undefined) throw new Fault("invalid", `${label} must be JSON, such as "text", 12 or {"key": true}`);
  return value;
}

export function answerIn(form: Form, fields: readonly Field[]): Json | undefined {
  const [first] = fields;
  if (first && first.key === undefined) return valueIn(form, first);
  return Object.fromEntries(fields.map((field) => [field.key, valueIn(form, field)]));
}
