import { RUN_STATUSES } from "../../runs/run.ts";
import { GROUPINGS } from "../../runs/spending.ts";
import { parseJson } from "../../util/json.ts";
import { AGENT_PICKERS, LISTENERS, LISTINGS, MODES, OF_OWNERS, RUNNERS, type Use } from "../commands.ts";
import { BadValue } from "../findings.ts";
import { boolean, duration, integer, matching, oneOf, path, text, verbatim } from "../values/scalars.ts";
import { COMMAS, list, refine } from "../values/shapes.ts";
import { type Options, sharing } from "./option.ts";

const json = refine(verbatim("JSON"), (written) => {
  const value = parseJson(written);
  if (value === undefined) throw new BadValue(`is not JSON; text needs its own quotes, as in '"yes"'`);
  return value;
});

/** The commands that show or change what one agent, or every agent, has stored. */
const READERS: readonly Use[] = [...LISTINGS, "run latency", "usage", ...OF_OWNERS];

export const GENERAL = {
  config: { kind: path("FILE"), layers: ["environment", "flag"], help: "A YAML, JSON or TOML file of options" },
  "config-dir": {
    kind: path("DIR"),
    layers: ["environment"],
    portable: true,
    help: "A directory of overlays for the shipped policy, model catalog and tuning",
  },
  "agent-name": {
    kind: matching("NAME", /^[\w][\w. -]{0,63}$/, "a name of at most 64 letters, digits, spaces and . _ -"),
    default: "agentd",
    uses: [...RUNNERS, ...READERS],
    portable: true,
    help: "What workers claim runs by, what the agent card shows, and whose records to list",
  },
  agent: {
    kind: text("NAME"),
    layers: ["environment", "flag"],
    uses: [...AGENT_PICKERS, ...READERS],
    help: "The one of the config file's agents to run, or the agent whose records to show",
  },
  description: {
    kind: verbatim("TEXT"),
    uses: LISTENERS,
    needs: "serve",
    reloads: true,
    help: "What the agent is for, as its public card and its MCP tool say",
  },
  "console-port": { kind: integer(1, 65_535), uses: ["console"], help: "The console's port; a free one when unset" },
  json: { kind: boolean, default: "false", help: "Print the result as JSON" },
} satisfies Options;

export const COMMAND_OPTIONS = sharing({ layers: ["flag"] }, {
  session: { kind: text("ID"), uses: ["run", "chat"], help: "The session to continue" },
  follow: { kind: boolean, default: "false", uses: ["run events"], help: "Go on printing until the run settles" },
  reason: { kind: verbatim("TEXT"), uses: ["approval deny"], help: "Why, for the model to read" },
  answer: { kind: json, uses: ["approval approve"], help: "The answer to a question" },
  by: {
    kind: list(oneOf(GROUPINGS), COMMAS),
    repeats: true,
    uses: ["usage"],
    help: "What to sum by; agent when unset",
  },
  status: {
    kind: list(oneOf(RUN_STATUSES), COMMAS),
    repeats: true,
    uses: ["run list"],
    help: "Only runs with this status",
  },
  since: { kind: duration(), uses: ["usage", ...LISTINGS], help: "Only this far back" },
  limit: {
    kind: integer(1, 100_000),
    uses: LISTINGS,
    help: "The most to list; 50 when unset, or 1,000 pending approvals",
  },
  all: { kind: boolean, default: "false", uses: ["approval list"], help: "List decided and expired approvals too" },
  owner: { kind: text("NAME"), uses: OF_OWNERS, help: "Only this owner's notes or schedules" },
  role: {
    kind: oneOf(["worker", "maintenance"]),
    default: "worker",
    uses: ["worker"],
    help: "Run queued work, or sweep leases, approvals and old data",
  },
} satisfies Options);

export const PROBES = sharing({ layers: ["flag"] }, {
  help: { kind: boolean, help: "Print help, with the exit codes" },
  version: { kind: boolean, help: "Print the version" },
  "validate-config": { kind: boolean, help: "Check the configuration and exit" },
  "no-secrets": {
    kind: boolean,
    needs: "validate-config",
    help: "Validate without resolving references or opening credential files",
  },
  "print-config": { kind: boolean, help: "Print each value with the layer that set it, secrets masked" },
  "config-schema": { kind: boolean, help: "Print the JSON Schema of the config file" },
  "workflow-schema": { kind: boolean, help: "Print the JSON Schema of a workflow file" },
  capabilities: { kind: boolean, help: "Print what this build supports, as JSON" },
  "list-tools": { kind: boolean, uses: MODES, help: "Connect, and print each tool with its policy decision" },
  "health-check": { kind: boolean, help: "Exit 0 if the health file is fresh, else 1" },
} satisfies Options);
