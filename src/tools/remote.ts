import * as v from "valibot";
import { failedCall, toolError } from "../model/message.ts";
import { messageOf } from "../util/fault.ts";
import type { JsonObject } from "../util/json.ts";
import { objectSchema } from "./object-schema.ts";
import type { Peer } from "./peer.ts";
import { builtIn, described, type Tool, wireName } from "./tool.ts";
import type { ToolServer } from "./tool-server.ts";
import { wireNames } from "./wire-names.ts";

const BUILT_IN_IDS = [
  "math.calculate",
  "system.current_time",
  "agent.refuse",
  "resource.read",
  "result.read",
  "subagent.spawn",
  "subagent.await",
  "subagent.cancel",
  "a2a.delegate",
  "exec.run",
  "tool.search",
  "tool.call",
  "workflow.run",
];

export const READ_RESOURCE = {
  id: "resource.read",
  declaration: { name: "resource_read" },
  annotations: { readOnlyHint: true },
};

/** Beyond `BUILT_IN_IDS`, only the agent's own built-ins take a name: a server may well be called `memory`. */
export function serverTools(servers: readonly ToolServer[], builtIns: readonly Tool[], asksQuestions = false): Tool[] {
  const reserved = [...BUILT_IN_IDS, ...builtIns.map(({ id }) => id)];
  const listed = servers.flatMap((server) => server.tools.map((tool) => ({ server, tool })));
  const names = wireNames(
    listed.map(({ server, tool }) => ({ server: server.spec.name, name: tool.name })),
    new Set(reserved.map(wireName)),
  );
  return listed.map(({ server, tool }, at) => {
    const id = `${server.spec.name}.${tool.name}`;
    const call: Tool["run"] = asksQuestions
      ? async (args, context) =>
          (await import("./elicitation.ts")).callWithQuestions(server, { id, name: tool.name }, args, context)
      : (args, context) => server.call(tool.name, args, context);
    let parameters: JsonObject | undefined;
    return {
      // What is allowed or on record under a built-in's name must never be a server's tool.
      ...(reserved.includes(id) ? { id: `mcp:${id}`, shadowedId: id } : { id }),
      server: server.spec.name,
      declaration: {
        name: names[at] ?? id,
        description: tool.description,
        // Of thousands of tools, a model is shown only a few.
        get parameters() {
          parameters ??= objectSchema(tool.inputSchema);
          return parameters;
        },
      },
      annotations: tool.annotations,
      trust: "untrusted",
      repeatable: false,
      run: (args, context) =>
        call(args, context).catch((error: unknown) => {
          if (!server.spec.optional) throw error;
          return failedCall(messageOf(error));
        }),
    };
  });
}

export function resourceTool(servers: readonly ToolServer[]): Tool {
  return builtIn({
    id: READ_RESOURCE.id,
    description: "Read an MCP resource by its URI.",
    parameters: {
      uri: v.string(),
      ...(servers.length > 1 && { server: v.optional(v.picklist(servers.map((server) => server.spec.name))) }),
    },
    trust: "untrusted",
    async run({ uri, server: named }, context) {
      const errors: string[] = [];
      for (const server of servers.filter(({ spec }) => named === undefined || spec.name === named)) {
        const result = await server.read(uri, context).catch((error: unknown) => toolError(messageOf(error)));
        if (!result.isError) return result;
        errors.push(`${server.spec.name}: ${result.text}`);
      }
      return toolError(errors.join("\n"));
    },
  });
}

export function delegateTool(peers: readonly Peer[]): Tool {
  return builtIn({
    id: "a2a.delegate",
    description: "Give a task to another agent and wait for its answer.",
    parameters: {
      peer: v.picklist(peers.map((peer) => peer.spec.name)),
      objective: described(v.string(), "The whole task: the peer sees nothing else."),
    },
    hasSideEffects: true,
    trust: "untrusted",
    run: ({ peer: name, objective }, context) =>
      peers
        .find((peer) => peer.spec.name === name)
        ?.delegate(objective, { ...context, timeoutMs: context.timeLeftMs }) ??
      toolError(`There is no peer named ${name}.`),
  });
}
