import { accessSync, constants, statSync } from "node:fs";
import { TAGS, type ToolFilter } from "../../tools/spec.ts";
import { isJsonObject } from "../../util/json.ts";
import { RUNNERS } from "../commands.ts";
import { BadValue, quote } from "../findings.ts";
import { reasonOf } from "../sources/text-file.ts";
import { CREDENTIAL_FIELDS } from "../values/credentials.ts";
import { expand, UNRESOLVED_PATH } from "../values/references.ts";
import { agentSandbox, commands, environment, serverSandbox } from "../values/sandbox.ts";
import { boolean, duration, matching, oneOf, path, scalar, type ValueOf, verbatim } from "../values/scalars.ts";
import { COMMAS, globs, list, located, record, refine, splitName, withShortForm } from "../values/shapes.ts";
import { httpUrl } from "../values/url.ts";
import { type Options, sharing } from "./option.ts";

const name = matching("NAME", /^[^\p{Cc}=*?]{1,64}$/u, "a name of at most 64 characters, without = * or ?");
const tagList = list(oneOf(TAGS), COMMAS);
/** Tags may be given by tool glob. One agent holds all of a server's tools, so the server gets every tag. */
const tags: typeof tagList = {
  schema: { anyOf: [tagList.schema, { type: "object", additionalProperties: tagList.schema }] },
  read: (raw, site) => tagList.read(isJsonObject(raw) ? Object.values(raw).flatMap((each) => each ?? []) : raw, site),
};

export const SERVER_FIELDS = {
  name,
  endpoint: httpUrl,
  url: httpUrl,
  type: oneOf(["stdio", "http", "sse"]),
  // Split before its references are resolved, so that a value stays one word.
  command: refine(verbatim("COMMAND"), (line, site) => ({ line, site })),
  args: list(refine(verbatim("ARG"), expand)),
  env: environment,
  cwd: path("DIR"),
  sandbox: serverSandbox,
  optional: boolean,
  disabled: boolean,
  tags,
  ...CREDENTIAL_FIELDS,
};

export const STDIO_KEYS = ["command", "args", "env", "cwd", "sandbox"];
export const HTTP_KEYS = ["endpoint", "url", ...Object.keys(CREDENTIAL_FIELDS)];

export const server = located(
  withShortForm(record(SERVER_FIELDS, ["name"]), "NAME=URL|NAME=COMMAND", (pair) => {
    const [name, target] = splitName(pair, "NAME=URL or NAME=COMMAND");
    return /^[a-z][a-z\d+.-]*:\/\//i.test(target) ? { name, endpoint: target } : { name, command: target };
  }),
);

const peer = located(
  withShortForm(
    record({ name, endpoint: httpUrl, url: httpUrl, tags, ...CREDENTIAL_FIELDS }, ["name"]),
    "NAME=URL",
    (pair) => {
      const [name, endpoint] = splitName(pair, "NAME=URL");
      return { name, endpoint };
    },
  ),
);

/** Only an imported server has `tools`. In our own file, --allow-tool and --deny-tool do that job. */
export type ServerEntry = ValueOf<typeof server> & { readonly tools?: ToolFilter };

export const tagging = located(
  withShortForm(record({ name, tags }, ["name", "tags"]), "NAME=TAG,…", (pair) => {
    const [name, tags] = splitName(pair, "NAME=TAG,…");
    return { name, tags };
  }),
);

const program = scalar({
  hint: "/abs/path,…",
  standIn: UNRESOLVED_PATH,
  parse(file, site) {
    if (!file.startsWith("/")) throw new BadValue(`${quote(file)} is not an absolute path`);
    if (!site.findings.resolves) return file;
    try {
      accessSync(file, constants.X_OK);
    } catch (error) {
      throw new BadValue(`cannot run ${file}: ${reasonOf(error)}`);
    }
    if (!statSync(file).isFile()) throw new BadValue(`${file} is not a program`);
    return file;
  },
});

const NAMED_URLS = /\n(?=\s*[\w.-]+=)|,(?=\s*[\w.-]+=https?:)/;

export const TOOLS = sharing({ uses: RUNNERS, reloads: true, portable: true }, {
  mcp: {
    kind: list(server),
    variableSeparator: NAMED_URLS,
    repeats: true,
    merges: true,
    keys: ["mcp_servers"],
    help: "An MCP server, over HTTP or stdio",
  },
  "mcp-config": {
    kind: list(path("FILE"), /\n/),
    repeats: true,
    help: "A server list from another MCP client, such as Claude, Cursor, VS Code or Codex",
  },
  servers: { kind: list(name, COMMAS), repeats: true, help: "The MCP servers that the agent uses; all when unset" },
  "allow-tool": { kind: globs, repeats: true, help: "Allow these tools and hide the rest" },
  "ask-tool": { kind: globs, repeats: true, help: "Ask for approval before each call to these tools" },
  "deny-tool": { kind: globs, repeats: true, help: "Deny these tools" },
  "tool-timeout": { kind: duration(), default: "60s", help: "How long a call may go without progress" },
  "mcp-start-timeout": {
    kind: duration(),
    default: "120s",
    help: "How long a server may take to start",
  },
  "enable-exec": { kind: list(program, COMMAS), repeats: true, help: "The programs that exec.run may start" },
  sandbox: { kind: agentSandbox, help: "Offer sandbox.run, a shell that can write only this directory" },
  commands: { kind: commands, layers: ["file"], help: "Fixed commands, each offered as command.NAME" },
  "enable-workflows": {
    kind: boolean,
    default: "false",
    help: "Offer workflow.run, for steps that the model writes",
  },
  "enable-questions": {
    kind: boolean,
    default: "false",
    help: "Offer human.ask, and let MCP servers ask a person for input",
  },
  "a2a-peer": {
    kind: list(peer),
    variableSeparator: NAMED_URLS,
    repeats: true,
    merges: true,
    keys: ["a2a_peers"],
    help: "An agent that a2a.delegate may hand work to",
  },
} satisfies Options);
