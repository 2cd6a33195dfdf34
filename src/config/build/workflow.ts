import type { ModelEndpoint } from "../../model/spec.ts";
import type { Tag } from "../../tools/spec.ts";
import { Fault } from "../../util/fault.ts";
import type { Json } from "../../util/json.ts";
import { matchesGlob } from "../../util/text.ts";
import type { CheckOptions } from "../../workflow/check.ts";
import { readWorkflow } from "../../workflow/format.ts";
import { toMermaid } from "../../workflow/graph.ts";
import { type LoadedWorkflow, loadWorkflow } from "../../workflow/load.ts";
import { allSteps, type Step } from "../../workflow/steps.ts";
import { LISTENERS, type Use } from "../commands.ts";
import type { WorkflowConfig } from "../config.ts";
import { attempt, type Findings, type Site } from "../findings.ts";
import type { Settings } from "../settings.ts";
import type { Tuning } from "../tuning.ts";
import { UNRESOLVED_PATH } from "../values/references.ts";
import { buildEndpoints } from "./endpoints.ts";
import { type Holders, sendingTools } from "./policy.ts";
import { refuseHeldSecrets } from "./texts.ts";

export interface WorkflowOptions {
  readonly use: Use;
  readonly tuning: Tuning;
  readonly needsModel: boolean;
  readonly now: number;
  /** A store can keep an approval, or a terminal can give one. */
  readonly canBeAsked: boolean;
  readonly hasStore: boolean;
  /** A stored run's own copy. */
  readonly storedWorkflow?: Json;
}

/** A server's tools are not known yet, so a glob reaches it if the two can start alike. */
function tagsOf(glob: string, holders: Holders, settings: Settings): Tag[] {
  const { servers, peers } = holders;
  const [start = ""] = glob.split(/[*?]/);
  const mayStart = (prefix: string): boolean =>
    start.startsWith(prefix) || (start !== glob && prefix.startsWith(start));
  const names = (id: string): boolean => matchesGlob(glob, id);
  return [
    ...servers.filter(({ name }) => mayStart(`${name}.`) || mayStart(`mcp:${name}.`) || names("resource.read")),
    ...(names("a2a.delegate") ? peers : []),
    ...(sendingTools(settings, holders).some(names) ? [{ tags: ["egress" as const] }] : []),
  ].flatMap(({ tags }) => tags);
}

function load(path: string, options: CheckOptions, site: Site): LoadedWorkflow | undefined {
  const loaded = attempt(site, () => loadWorkflow(path, options));
  if (!Array.isArray(loaded)) return loaded;
  site.findings.problems.push(...loaded);
  return undefined;
}

export function graphOf(path: string, findings: Findings): string | undefined {
  const site = { where: "workflow graph", dir: ".", inFile: false, findings };
  const loaded = load(path, { tagsOf: () => [], allowTrifecta: true }, site);
  return loaded && toMermaid(loaded.workflow);
}

/** What the step needs and this process lacks. */
function lackOf(step: Step, { use, hasStore, canBeAsked }: WorkflowOptions, settings: Settings): string | undefined {
  if (hasStore || use === "eval run") return undefined;
  const isServed = LISTENERS.includes(use) && settings.given("serve") !== undefined;
  if (step.kind === "tool" && step.once) return "once keeps its keys in a store; add --store";
  if (step.kind === "approval" && !canBeAsked)
    return "an approval needs someone to give it; add --store, or use a terminal";
  const isSignal = step.kind === "wait" && typeof step.wait !== "number";
  return isSignal && !isServed ? "a signal needs a way in; add --store, or --serve in a daemon" : undefined;
}

function loadFile(settings: Settings, holders: Holders, options: WorkflowOptions): LoadedWorkflow | undefined {
  const { findings } = settings;
  const path = settings.get("workflow");
  if (settings.get("enable-workflows"))
    settings.warn("enable-workflows", "has no effect, as a workflow cannot start another");
  if (!path || path === UNRESOLVED_PATH) return undefined;
  const site = settings.site("workflow");
  const allowTrifecta = settings.get("allow-trifecta");
  const loaded = load(path, { tagsOf: (glob) => tagsOf(glob, holders, settings), allowTrifecta }, site);
  for (const file of loaded?.files.keys() ?? [path]) findings.files.add(file);
  if (!loaded) return undefined;
  const maskedFrom = options.tuning.hardline.deny_held_credentials_from_length;
  for (const [where, text] of loaded.files) refuseHeldSecrets(text, { ...site, where }, settings, maskedFrom);
  const lacks = allSteps(loaded.workflow).flatMap((step) => {
    const message = lackOf(step, options, settings);
    return message ? { at: step.at, message } : [];
  });
  findings.problems.push(...loaded.describe(lacks));
  const message =
    "this call sends out sensitive data together with a stranger's text, and no check can prove that safe";
  findings.warnings.push(...loaded.describe(loaded.unproven.map(({ at }) => ({ at, message }))));
  return loaded;
}

/** `usesModel`: a step leaves the choice of its model to the settings. */
export function buildWorkflow(
  settings: Settings,
  holders: Holders,
  options: WorkflowOptions,
): { readonly workflow?: WorkflowConfig; readonly usesModel?: boolean } {
  const { storedWorkflow, needsModel, tuning, now } = options;
  const { problems } = settings.findings;
  const loaded = storedWorkflow === undefined ? loadFile(settings, holders, options) : undefined;
  const document = storedWorkflow ?? loaded?.document;
  if (document === undefined) return { usesModel: false };

  const agentSteps = allSteps(loaded?.workflow ?? readWorkflow(document, [])).filter((step) => step.kind === "agent");
  for (const { model, limits, at } of needsModel ? agentSteps : []) {
    if (model === undefined && !limits?.max_cost) continue;
    const unpriced = buildEndpoints(settings, tuning.catalog, now, model).find(({ price }) => !price);
    if (!unpriced || !limits?.max_cost || !settings.findings.resolves) continue;
    const message = `${unpriced.spec.model} has no known price; set catalog_model, or add it to models/catalog.yaml`;
    problems.push(...(loaded?.describe([{ at: [...at, "limits", "max_cost"], message }]) ?? [message]));
  }

  // A run's own copy of the workflow may name a model that the file no longer does.
  function endpointsFor(model: string | undefined): ModelEndpoint[] {
    const endpoints = buildEndpoints(settings, tuning.catalog, now, model);
    if (problems.length > 0) throw new Fault("invalid", problems.splice(0).join("; "));
    return endpoints;
  }
  const usesModel = agentSteps.some(({ model }) => model === undefined);
  return { workflow: { document, loaded, runsHere: needsModel, endpointsFor }, usesModel };
}
