import { openModel } from "../../src/bootstrap/agent-process.ts";
import { createAgent } from "../../src/model/agent.ts";
import plan from "../../src/shipped/context/plan.yaml";

export const TOOLS = [
  {
    name: "read",
    description: "Reads a file.",
    parameters: { type: "object", properties: { path: { type: "string" } } },
  },
];

const PATHS = {
  "openai-chat": "/v1/chat/completions",
  "openai-responses": "/v1/responses",
  anthropic: "/v1/messages",
  local: "/v1/chat/completions",
};

export const user = (text, kind = "instruction") => ({ role: "user", kind, text, trust: "operator" });
export const result = (callId, text, more) => ({
  role: "tool",
  callId,
  text,
  isError: false,
  trust: "untrusted",
  ...more,
});

/** `where` is a server's origin, or a replay's file. */
export function modelSpec(provider, where, more) {
  const url = where + (PATHS[provider] ?? "");
  return {
    provider,
    label: url,
    url,
    model: "mock",
    contextWindow: 128_000,
    params: {},
    silenceTimeoutMs: 30_000,
    ...more,
  };
}

/** The frames that begin a conversation. */
export function openingFrames({ transcript = [user("Read the notes.")], ...more } = {}) {
  return [
    { type: "start", agentPath: "0", system: "Be brief.", tools: TOOLS, plan, record: false, ...more },
    { type: "append", messages: transcript },
  ];
}

/** An agent in this process, with the test as its supervisor. */
export function testAgent(model, given, open = openModel) {
  const [start, { messages }] = openingFrames(given);
  const agent = createAgent({ start, openModel: open });
  agent.append(messages);
  let step = 1;
  const driver = {
    streamed: "",
    async grant(append = [], more = {}) {
      agent.append(append);
      const grant = { type: "grant", step, model, forbidTools: false, tokenAllowance: 1e9, ...more };
      const outcome = await agent.answer(grant, {
        route: async () => ({ url: grant.model.url, headers: {} }),
        onText(text) {
          driver.streamed += text;
        },
      });
      if (outcome.type === "reply") step++;
      return outcome;
    },
  };
  return driver;
}
