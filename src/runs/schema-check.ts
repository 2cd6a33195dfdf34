/** Checks JSON against a schema that a user or a model wrote, in a way that cannot hang the supervisor. */
import { outputCheck } from "../model/output.ts";
import type { OutputCheckResult } from "../model/protocol.ts";
import type { AgentProcess, Processes } from "../process/processes.ts";
import { type Json, type JsonObject, parseJsonOrThrow } from "../util/json.ts";
import { limiter } from "../util/waiting.ts";

export type Checked = { readonly value: Json } | { readonly problem: string };

/** Without these, a check's work is at most the schema's length times the text's. */
const COSTLY_KEYWORD = /"(pattern|format|\$ref|\$recursiveRef|\$dynamicRef)":"|"patternProperties":|"uniqueItems":true/;
const MAX_QUICK_WORK = 4_000_000;
const MAX_PROCESSES = 4;

const compiled = new WeakMap<JsonObject, { check: ReturnType<typeof outputCheck>; maxLength: number }>();
const pools = new WeakMap<Processes, { idle: Set<AgentProcess>; inTurn: ReturnType<typeof limiter> }>();

export function hasCostlyKeyword(schema: Json | undefined): boolean {
  return COSTLY_KEYWORD.test(JSON.stringify(schema));
}

function checkedOf(result: OutputCheckResult): Checked {
  return "json" in result ? { value: parseJsonOrThrow(result.json) } : { problem: result.errors.join("; ") };
}

/** Undefined unless the check is sure to be quick. */
export function checkIfQuick(text: string, schema: JsonObject): Checked | undefined {
  const { check, maxLength } = compiled.getOrInsertComputed(schema, () => ({
    check: outputCheck(schema),
    maxLength: hasCostlyKeyword(schema) ? -1 : MAX_QUICK_WORK / JSON.stringify(schema).length,
  }));
  return text.length <= maxLength ? checkedOf(check(text)) : undefined;
}

/** In an agent process that holds no conversation, and is killed if it stalls. `signal` drops a check that has not begun. */
export function checkInProcess(
  processes: Processes,
  text: string,
  schema: JsonObject,
  signal?: AbortSignal,
): Promise<Checked> {
  const { idle, inTurn } = pools.getOrInsertComputed(processes, () => ({
    idle: new Set(),
    inTurn: limiter(MAX_PROCESSES),
  }));
  function spawn(): AgentProcess {
    const process = processes.spawnAgent(0);
    void process.lost.then(() => idle.delete(process));
    return process;
  }
  return inTurn(async () => {
    signal?.throwIfAborted();
    const [process = spawn()] = idle;
    idle.delete(process);
    const answer = await process.check({ type: "check", schema, text });
    if (answer.type === "checked") {
      idle.add(process);
      return checkedOf(answer.result);
    }
    if (answer.status === "crashed") throw new Error(`a schema could not be checked: ${answer.detail}`);
    return { problem: "the check took too long; simplify the schema's patterns and references" };
  });
}

export async function checkSchema(processes: Processes, text: string, schema: JsonObject): Promise<Checked> {
  return checkIfQuick(text, schema) ?? checkInProcess(processes, text, schema);
}
