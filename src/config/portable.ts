import * as v from "valibot";
import type { Json } from "../../util/json.ts";
import { isOptionName, type OptionName } from "../options/table.ts";

const PORTABLE = v.object({
  cwd: v.string(),
  instruction: v.optional(v.string()),
  workflow: v.optional(v.custom<Json>(() => true)),
  /** The config file that it began with. */
  file: v.optional(v.string()),
  entries: v.array(
    v.object({
      name: v.custom<OptionName>((name) => typeof name === "string" && isOptionName(name)),
      layer: v.picklist(["file", "environment", "flag"]),
      inAgent: v.optional(v.literal(true)),
      where: v.string(),
      dir: v.string(),
      raw: v.optional(v.custom<Json>(() => true)),
    }),
  ),
});

export type Portable = v.InferOutput<typeof PORTABLE>;

export function parsePortable(stored: Json): Portable | undefined {
  return v.is(PORTABLE, stored) ? stored : undefined;
}
