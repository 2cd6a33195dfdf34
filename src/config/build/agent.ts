import type { ModelEndpoint } from "../../model/spec.ts";
import type { Budget } from "../../runs/spending.ts";
import type { JsonObject } from "../../util/json.ts";
import type { AgentConfig } from "../config.ts";
import { effectiveOf } from "../describe.ts";
import { attempt, once } from "../findings.ts";
import type { Settings } from "../settings.ts";
import { MIB, readLastingFile } from "../sources/text-file.ts";
import { UNRESOLVED_PATH } from "../values/references.ts";
import { buildEndpoints } from "./endpoints.ts";
import { buildExpression } from "./expression.ts";
import { buildKnowledge } from "./knowledge.ts";
import { buildPolicy, checkTrifecta } from "./policy.ts";
import { buildCommands } from "./sandbox.ts";
import { buildServers } from "./servers.ts";
import { buildNotify } from "./telemetry.ts";
import { buildTriggers } from "./triggers.ts";
import type { WorkflowOptions } from "./workflow.ts";

export const MAX_REPLAY_BYTES = 256 * MIB;

export type AgentDraft = Omit<AgentConfig, "cwd" | "instruction" | "inputs" | "portable">;

interface AgentOptions extends WorkflowOptions {
  /** Where commands start, when that is not this process's directory. */
  readonly cwd?: string;
}

async function readOutputSchema(settings: Settings): Promise<JsonObject | undefined> {
  const path = settings.get("output-schema");
  if (!path || path === UNRESOLVED_PATH) return undefined;
  const reader = await import("./output-schema.ts");
  return once(settings.findings, `output-schema ${path}`, () =>
    reader.readOutputSchema(path, settings.site("output-schema")),
  );
}

async function checkReplays(endpoints: readonly ModelEndpoint[], settings: Settings): Promise<void> {
  for (const { spec } of endpoints.filter((endpoint) => endpoint.spec.provider === "replay")) {
    const { parseReplay } = await import("../../model/replay-file.ts");
    const replay = attempt(settings.site("intelligence"), () =>
      parseReplay(readLastingFile(spec.url, MAX_REPLAY_BYTES)),
    );
    for (const { line, message } of replay && "problems" in replay ? replay.problems : []) {
      settings.report("intelligence", `${spec.url}: line ${line}: ${message}`);
    }
    if (spec.url === settings.get("record")) settings.report("record", "would overwrite the file being replayed");
  }
}

function buildBudgets(settings: Settings, canKeep: boolean): Budget[] {
  return (["daily", "monthly"] as const).flatMap((period) => {
    const usd = settings.get(`${period}-cost`);
    if (usd !== undefined && !canKeep) settings.report(`${period}-cost`, "needs --store, which keeps what is spent");
    return usd === undefined ? [] : [{ period, usd }];
  });
}

/** All of an agent but its texts, which may come from stdin and so are read last. */
export async function buildAgent(settings: Settings, options: AgentOptions): Promise<AgentDraft> {
  const { use, tuning, needsModel, now, hasStore, canBeAsked, cwd, storedWorkflow } = options;
  const { servers, peers, subscriptions } = await buildServers(settings, cwd);
  const { shell, commands } = buildCommands(settings, servers, cwd);
  const holders = { servers, peers, shell, commands };
  const rival = settings.rank("instruction-file") > settings.rank("instruction") ? "instruction-file" : "instruction";
  const hasWorkflow = settings.stronger("workflow", rival) === "workflow" || storedWorkflow !== undefined;
  const { workflow, usesModel = true } = hasWorkflow
    ? (await import("./workflow.ts")).buildWorkflow(settings, holders, options)
    : {};
  // A workflow is checked step by step.
  if (!hasWorkflow) checkTrifecta(settings, holders);
  const endpoints = needsModel && usesModel ? buildEndpoints(settings, tuning.catalog, now) : [];
  await checkReplays(endpoints, settings);
  const asksQuestions = settings.get("enable-questions");
  if (asksQuestions && !canBeAsked)
    settings.report("enable-questions", "needs --store or a terminal, for someone to answer");
  const outputSchema = await readOutputSchema(settings);
  return {
    name: settings.get("agent-name"),
    isNamed: settings.given("agent-name") !== undefined,
    isListed: settings.given("agent-name")?.inAgent ?? false,
    description: settings.get("description"),
    workflow,
    offersWorkflows: settings.get("enable-workflows") && !hasWorkflow,
    asksQuestions,
    outputSchema,
    requireTools: settings.get("require-tool") ?? [],
    failIf: await buildExpression(settings.get("fail-if"), "result", settings.site("fail-if")),
    endpoints,
    servers,
    peers,
    shell,
    commands,
    mcpStartTimeoutMs: settings.get("mcp-start-timeout"),
    policy: buildPolicy(settings, tuning, canBeAsked),
    limits: {
      maxSteps: settings.get("max-steps"),
      maxTokens: settings.get("max-tokens"),
      maxCostUsd: settings.get("max-cost"),
      budgets: buildBudgets(settings, hasStore || !needsModel),
      maxCalls: settings.get("max-calls") ?? [],
      deadlineMs: settings.get("deadline"),
      maxDepth: settings.get("max-depth"),
      toolTimeoutMs: settings.get("tool-timeout"),
      retryForMs: settings.get("retry-for"),
      approvalTimeoutMs: settings.get("approval-timeout"),
    },
    timezone: settings.get("timezone"),
    triggers: await buildTriggers({ settings, use, hasStore }, subscriptions),
    notify: buildNotify(settings),
    ...(await buildKnowledge(settings, tuning, hasStore || !needsModel)),
    effective: () => effectiveOf(settings, use),
  };
}
