import { isJsonObject, type JsonObject } from "../../util/json.ts";
import { standardSchema } from "../../util/json-schema.ts";
import { report, type Site } from "../findings.ts";
import { readDocument } from "../sources/document.ts";
import { CONSTRAINTS, isExample, schemaProblems, unknownKeywords } from "../values/schema-problems.ts";

/** Where vendors' requests and tool definitions keep a schema, or another wrapper of one. */
const WRAPPERS = "schema json_schema response_format format text function parameters input_schema".split(" ");

function unwrapped(document: JsonObject): JsonObject {
  const { type, ...rest } = document;
  const isSchema = CONSTRAINTS.some((key) => key in (type === "json_schema" || type === "function" ? rest : document));
  const inner = WRAPPERS.map((key) => document[key]).find(isJsonObject);
  return inner && !isSchema ? unwrapped(inner) : document;
}

export async function readOutputSchema(path: string, site: Site): Promise<JsonObject | undefined> {
  site.findings.files.add(path);
  const written = await readDocument(path, site);
  if (!written) return undefined;
  const document = standardSchema(unwrapped(written));
  if (Object.keys(document).length === 0) report(site, `${path} is empty`);
  else if (isExample(document)) {
    report(
      site,
      `${path} looks like an example of a result, not a JSON Schema; write {"type": "object", "properties": {…}}`,
    );
  } else {
    for (const problem of schemaProblems(document)) report(site, `${path} is not a usable JSON Schema: ${problem}`);
    site.findings.warnings.push(...unknownKeywords(document).map((warning) => `${site.where}: ${path}: ${warning}`));
  }
  return document;
}
