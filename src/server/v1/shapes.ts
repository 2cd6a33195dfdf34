import * as v from "valibot";
import { ROLES } from "../../runs/run.ts";
import {
  ApprovalShape,
  described,
  integer,
  ListedApprovalShape,
  ListedRunShape,
  ListedSessionShape,
  listOf,
  NoteShape,
  RunShape,
  ScheduleShape,
  SessionShape,
  TOKENS,
  text,
  textOrNull,
  time,
} from "../../runs/shapes.ts";
import { GROUPINGS } from "../../runs/spending.ts";
import { STATUS_BY_CODE } from "../http-error.ts";

const next = textOrNull("Give it as `after` for the next page.");
const dollars = described(v.number(), "US dollars.");
const trigger = v.object({
  type: v.picklist(["cron", "interval", "loop", "subscribe", "webhook", "watch"]),
  ...v.entriesFromList(
    ["cron", "timezone", "uri", "server", "path", "verify", "glob", "when", "key", "overlap"],
    v.optional(v.string()),
  ),
  ...v.entriesFromList(["interval_ms", "catch_up_ms", "settle_ms"], v.optional(integer)),
  continue: v.optional(v.boolean()),
  next_firings: v.optional(listOf(time)),
});
const model = v.object({ id: v.string(), object: v.literal("model"), created: integer, owned_by: v.string() });
const totals = {
  runs: integer,
  model_calls: integer,
  ...TOKENS,
  unpriced_calls: described(integer, "Calls to a model with no known price, which `cost_usd` leaves out."),
  cost_usd: dollars,
};

/** Each body that the API gives. The OpenAPI document and the type `Body` both come from these. */
export const SHAPES = {
  Me: v.object({
    name: v.string(),
    role: v.picklist(ROLES),
    agents: listOf(v.string()),
    may_approve_own: described(v.boolean(), "Whether it may approve the runs that it started, as under dev auth."),
  }),
  AgentList: v.object({
    agents: listOf(
      v.object({
        name: v.string(),
        description: textOrNull("What it is for."),
        url: text("Under it, the API, A2A and MCP are this agent's alone."),
        can_start: described(v.boolean(), "Whether this caller can start its runs here."),
        triggers: v.optional(described(listOf(trigger), "For an operator.")),
      }),
    ),
  }),
  Run: RunShape,
  ListedRun: ListedRunShape,
  RunPage: v.object({ runs: listOf(ListedRunShape), next }),
  Session: SessionShape,
  ListedSession: ListedSessionShape,
  SessionPage: v.object({ sessions: listOf(ListedSessionShape), next }),
  MessagePage: v.object({
    messages: listOf(v.object({ content: textOrNull("Null for a run of the instruction."), run: RunShape })),
    next,
  }),
  Approval: ApprovalShape,
  ListedApproval: ListedApprovalShape,
  ApprovalList: v.object({ approvals: listOf(ListedApprovalShape), next }),
  ArtifactList: v.object({
    artifacts: listOf(
      v.object({ artifact_id: v.string(), kind: v.picklist(["tool_result", "output", "media"]), bytes: integer }),
    ),
  }),
  Note: NoteShape,
  NotePage: v.object({ notes: listOf(NoteShape), next }),
  Schedule: ScheduleShape,
  SchedulePage: v.object({ schedules: listOf(ScheduleShape), next }),
  Usage: v.object({
    by: listOf(v.picklist(GROUPINGS)),
    rows: listOf(v.object({ ...v.entriesFromList(GROUPINGS, v.optional(v.string())), ...totals })),
    truncated: described(v.boolean(), "There were more than 10,000 rows."),
    total: v.object(totals),
    budgets: listOf(
      v.object({
        agent: v.string(),
        period: v.picklist(["daily", "monthly"]),
        limit_usd: dollars,
        spent_usd: dollars,
        reserved_usd: dollars,
        timezone: v.string(),
        resets_at: time,
      }),
    ),
  }),
  Model: model,
  ModelList: v.object({ object: v.literal("list"), data: listOf(model) }),
  ChatCompletion: v.object({
    id: text("The run's."),
    object: v.literal("chat.completion"),
    created: integer,
    model: v.string(),
    choices: listOf(
      v.object({
        index: integer,
        message: v.object({ role: v.literal("assistant"), content: v.string(), refusal: v.null() }),
        logprobs: v.null(),
        finish_reason: v.literal("stop"),
      }),
    ),
    usage: v.object({
      ...v.entriesFromList(["prompt_tokens", "completion_tokens", "total_tokens"], integer),
      prompt_tokens_details: v.object({ cached_tokens: integer }),
    }),
  }),
  Event: described(
    v.looseObject({ ts: time, event: v.string(), seq: v.optional(integer), run_id: v.string() }),
    "The `data` of a server-sent event. Its other fields depend on `event`.",
  ),
  Error: v.object({
    error: v.object({
      code: v.picklist(Object.keys(STATUS_BY_CODE)),
      message: v.string(),
      type: text("For OpenAI's clients, as is `param`."),
      param: v.null(),
    }),
  }),
};

export type Shape = keyof typeof SHAPES;
export type Body<Name extends Shape> = v.InferOutput<(typeof SHAPES)[Name]>;
