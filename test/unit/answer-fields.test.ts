import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { answerIn, fieldsOf } from "../../src/server/answer-fields.ts";

/** `typed` has the texts of each field's inputs, in the fields' order. */
function answer(schema, ...typed) {
  const form = new FormData();
  const fields = fieldsOf("id", schema);
  for (const [at, texts] of typed.entries()) for (const text of [texts].flat()) form.append(fields[at].name, text);
  return JSON.stringify(answerIn(form, fields));
}

test.each([
  [{ type: "string" }, ["12"], '"12"'],
  [{ type: "boolean" }, ["1"], "false"],
  [{ type: "number" }, [".5"], "0.5"],
  [{ type: "integer" }, ["12345678901234567891"], "12345678901234567891"],
  [{ type: "number" }, ["123456789.123456789"], "123456789.123456789"],
  [{ enum: ["a", null] }, ["1"], "null"],
  [{ oneOf: [{ const: 7, title: "Seven" }] }, ["0"], "7"],
  [{ type: "array", items: { enum: ["a", "b", "c"] } }, [["0", "2"]], '["a","c"]'],
  [{ type: "array", items: { enum: ["a"] } }, [[]], "[]"],
  [{ type: "object", properties: {} }, [], "{}"],
  [{ properties: { a: { type: "string" }, b: { type: "integer" }, c: true } }, ["", "0", "[1]"], '{"b":0,"c":[1]}'],
])("the form of %j, filled with %j, answers %s", (schema, typed, expected) => {
  expect(answer(schema, ...typed)).toBe(expected);
});

test("a field that takes JSON says so when it is given none", () => {
  expect(() => answer({ properties: { rule: { type: "object" } } }, "{a")).toThrow("rule must be JSON");
});

test("a form that is left as it was shown answers with the defaults", () => {
  const properties = {
    text: { type: "string", default: "a\tb" },
    json: { default: "quoted" },
    one: { type: "boolean", default: false },
    many: { type: "array", items: { enum: ["a", "b", "c"] }, default: ["a", "c"] },
    none: { type: "number" },
  };
  const shown = fieldsOf("id", { properties }).map(({ initial }) => initial);
  expect(JSON.parse(answer({ properties }, ...shown))).toEqual({
    text: "a\tb",
    json: "quoted",
    one: false,
    many: ["a", "c"],
  });
});

test("any text under any property's name comes back as it was typed", () => {
  const name = fc.oneof(fc.string(), fc.constantFrom("__proto__", "constructor"));
  const property = fc.property(
    name,
    fc.string().filter((text) => text.trim()),
    (key, text) => {
      expect(answer({ properties: { [key]: { type: "string" } } }, text)).toBe(JSON.stringify({ [key]: text }));
    },
  );
  fc.assert(property, { seed: 1 });
});
