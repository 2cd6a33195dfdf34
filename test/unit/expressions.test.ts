import { describe, expect, test } from "bun:test";
import { celList, celMap, celUint, isCelList, isCelMap, isCelType, isCelUint, parse } from "@bufbuild/cel";
import { getConformanceSuite } from "@bufbuild/cel-spec/testdata/tests.js";
import * as fc from "fast-check";
import { compile, ExpressionError } from "../../src/expressions/expression.ts";
import { toProgram } from "../../src/expressions/program.ts";
import { parseJson } from "../../src/util/json.ts";

const evaluate = (source, variables = {}) => compile(source).evaluate(variables);
const numbers = (count) => Array.from({ length: count }, (_, at) => at);

function errorOf(work) {
  try {
    work();
  } catch (error) {
    expect(error).toBeInstanceOf(ExpressionError);
    return error;
  }
  throw new Error("it did not fail");
}

describe("cel-spec", () => {
  const CORE =
    "basic comparisons conversions fields fp_math integer_math lists logic macros parse plumbing string timestamps";
  const EXCEPTIONS = [
    // The parser has no field names in backquotes.
    ...["field_access", "has_field"].flatMap((use) =>
      ["slash", "dash", "dot"].map((mark) => `fields/quoted_map_fields/${use}_${mark}`),
    ),
    // A map literal may have both 0 and 0u as keys.
    "fields/qualified_identifier_resolution/map_value_repeat_key_heterogeneous",
  ];

  function toValue({ kind }) {
    if (kind.case === "nullValue") return null;
    if (kind.case === "uint64Value") return celUint(kind.value);
    if (kind.case === "listValue") return celList(kind.value.values.map(toValue));
    if (kind.case === "mapValue")
      return celMap(new Map(kind.value.entries.map((e) => [toValue(e.key), toValue(e.value)])));
    return kind.case === "typeValue" ? { type: kind.value } : kind.value;
  }

  function plain(value) {
    if (isCelList(value)) return [...value].map(plain);
    if (isCelMap(value)) return { map: [...value].map((entry) => entry.map(plain)).sort() };
    if (isCelUint(value)) return { uint: value.value };
    return isCelType(value) ? { type: value.name } : value;
  }

  function passes({ expr, bindings, resultMatcher }) {
    const variables = Object.fromEntries(
      Object.entries(bindings).map(([name, { kind }]) => [name, toValue(kind.value)]),
    );
    try {
      const value = plain(toProgram(parse(expr).expr)(variables));
      if (resultMatcher.case === undefined) return value === true;
      return resultMatcher.case === "value" && Bun.deepEquals(value, plain(toValue(resultMatcher.value)));
    } catch {
      return resultMatcher.case === "evalError";
    }
  }

  test("the core cases pass, but for the listed ones", () => {
    const cases = getConformanceSuite()
      .suites.filter(({ name }) => CORE.split(" ").includes(name))
      .flatMap((file) =>
        file.suites.flatMap((suite) =>
          suite.tests.map((one) => [`${file.name}/${suite.name}/${one.name}`, one.original]),
        ),
      )
      // A workflow's values are JSON, so the cases on protobuf messages are left out.
      .filter(([, one]) => !/TestAllTypes|google\.protobuf\.\w+\{/.test(one.expr))
      .filter(([, one]) => Object.values(one.bindings).every(({ kind }) => kind.value.kind.case !== "objectValue"));
    expect(cases.length).toBeGreaterThan(1000);
    expect(cases.filter(([, one]) => !passes(one)).map(([name]) => name)).toEqual(EXCEPTIONS);
  });
});

describe("over JSON", () => {
  test.each([
    ["x.n + 1", { n: 2 }, 3],
    ["x.n * 1.5", { n: 2 }, 3],
    ["x.n * 2", { n: 1.25 }, 2.5],
    ["x.constructor", { constructor: "a" }, "a"],
    ["has(x.toString)", {}, false],
    ["has(x.k) && 'k' in x", { k: null }, true],
    ["has(x.k)", null, false],
    ["x.map(n, n * 2).filter(n, n > 2)", [1, 2, 3], [4, 6]],
    ["x.map(l, l.map(n, n + 1)).flatten().sum()", [[1], [], [2, 3]], 9],
    ["x.split(',').map(s, s.trim().upperAscii()).join('-').replace('-', '$&')", "a, b", "A$&B"],
    ["timestamp(x) + duration('90s')", 86_400, "1970-01-02T00:01:30Z"],
    ["{1: b'a'}", null, { 1: "YQ==" }],
  ])("%s", (source, x, expected) => expect(evaluate(source, { x })).toEqual(expected));

  test("a 64-bit id keeps its digits", () => {
    const x = parseJson('{"id": 9007199254740993, "wide": 18446744073709551615}');
    expect(JSON.stringify(evaluate("[x.id, x.id + 1, x.wide, string(x.id)]", { x }))).toBe(
      '[9007199254740993,9007199254740994,18446744073709551615,"9007199254740993"]',
    );
  });

  test("any value comes back as it went in", () => {
    const roundTrip = (x) =>
      expect(JSON.stringify(evaluate("[x].map(v, {'k': v})[0].k", { x }))).toBe(JSON.stringify(x));
    fc.assert(fc.property(fc.jsonValue(), roundTrip), { seed: 1 });
  });

  test.each([
    ["x.a.b", { a: {} }, "field not found: b"],
    ["x + 1", "a", "+ does not apply to (string, int)"],
    ["x[3]", [], "index 3 is out of range"],
    ["1.0 / x", 0, "the result holds Infinity, which JSON cannot"],
  ])("%s fails", (source, x, message) => expect(errorOf(() => evaluate(source, { x })).message).toBe(message));

  test("a condition is true or false", () => {
    expect(compile("x > 1").test({ x: 2 })).toBe(true);
    expect(errorOf(() => compile("x").test({ x: "yes" })).message).toBe('expected true or false, got "yes"');
  });
});

describe("compiling", () => {
  test.each([
    ["x = 1", 2, "compare with =="],
    ["x and x", 2, "write &&"],
    ["x\u00a0> 1", 1, "no-break"],
    ["x >\u00a01", expect.any(Number), "no-break"],
    ["\u00a0x", 0, "no-break"],
    ["\ufeffx", 0, "invisible"],
    ["x == \u201ca\u201d", expect.any(Number), "curly"],
    ["{{ x }}", 5, "bare"],
    ["x + y", 4, "unknown name y; use x"],
    ["1 + len(x)", 4, "unknown function len"],
    [" ", 0, "empty"],
    [`${"[".repeat(2000)}${"]".repeat(2000)}`, expect.any(Number), "nests too deeply"],
    [`'${"a".repeat(5000)}'`, 0, "4096 characters"],
  ])("mistake %#", (source, offset, message) => {
    const error = errorOf(() => compile(source, ["x"]));
    expect([error.offset, error.message]).toEqual([offset, expect.stringContaining(message)]);
  });

  test.each([
    ["a.b['c'][0].d + e[f]", "a.b.c.*.d! e.*! f!"],
    ["size(a.b) > 1 ? c : type(d) == string", "a.b c! d"],
    ["a.filter(x, x.n > b).size()", "a a.*.n b a.*"],
    ["a.map(x, x.name)", "a a.*.name!"],
    ["(a + b).map(x, x.name)", "a! b!"],
    ["has(a.b.c)", "a.b"],
  ])("the references of %s", (source, expected) => {
    const shown = compile(source).references.map((use) => [use.name, ...use.fields].join(".") + (use.shown ? "!" : ""));
    expect(shown.join(" ")).toBe(expected);
  });

  test("any text compiles and runs, or fails with an ExpressionError", () => {
    const tokens = "x . a ( ) [ ] { } , : ? + ! - 1 1u 'a' \" \\ has map size in null".split(" ");
    const run = (parts) => {
      try {
        evaluate(parts.join(""), { x: { a: [1] } });
      } catch (error) {
        expect(error).toBeInstanceOf(ExpressionError);
      }
    };
    fc.assert(fc.property(fc.array(fc.constantFrom(...tokens)), run), { seed: 1, numRuns: 1000 });
  });
});

describe("cost", () => {
  const variables = {
    list: numbers(1000),
    text: "ab".repeat(500_000),
    wide: Object.fromEntries(numbers(50_000).map((n) => [`k${n}`, n])),
  };
  const doubled = (start, step) => `[${start}]${`.map(v, ${step})`.repeat(40)}`;

  test.each([
    "list.map(a, list.map(b, list.map(c, 1)))",
    "list.all(a, list.all(b, list.all(c, true))) || true",
    "list.all(a, list.all(b, b.missing))",
    doubled("'a'", "v + v"),
    doubled("[1]", "v + v"),
    doubled("1", "[v, v]"),
    `${doubled("1", "[v, v]")} == ${doubled("1", "[v, v]")}`,
    "list.map(a, size(text))",
    "list.map(a, text.lowerAscii())",
    "list.map(a, wide == wide)",
    "list.map(a, a in wide)",
    "list.map(a, 'a'.matches('.{1000}.{999}' + string(a)))",
    "text.matches('(a|b){1000}c')",
    "text.contains(text.substring(0, 400000) + 'ba')",
    "text.replace('a', text)",
    "list.map(a, 'a').join(text)",
  ])("case %# is stopped", (source) => {
    const before = process.cpuUsage();
    expect(errorOf(() => evaluate(source, variables)).message).toContain("more than 1000000 operations");
    expect(process.cpuUsage(before).user).toBeLessThan(3e6);
  });

  test("a result has a bounded size", () =>
    expect(errorOf(() => evaluate("list.map(a, text)", variables)).message).toContain("larger than 64 MiB"));

  test("20,000 items can be filtered and mapped", () => {
    const items = numbers(20_000).map((key) => ({ key, value: key % 2 ? "odd" : "even" }));
    expect(evaluate("items.filter(i, i.value == 'odd').map(i, i.key)", { items })).toHaveLength(10_000);
  });
});
