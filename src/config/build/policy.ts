import { TAGS } from "../../tools/spec.ts";
import type { AgentConfig, PolicyConfig } from "../config.ts";
import { didYouMean } from "../findings.ts";
import type { Settings } from "../settings.ts";
import type { Tuning } from "../tuning.ts";
import { UNRESOLVED } from "../values/references.ts";

export type Holders = Pick<AgentConfig, "servers" | "peers" | "shell" | "commands">;

/** The built-in tools that have a way out. */
export function sendingTools(settings: Settings, agent: Holders): string[] {
  return [
    ...(settings.get("enable-exec")?.length ? ["exec.run"] : []),
    ...(agent.shell && agent.shell.command.sandbox.network !== "none" ? ["sandbox.run"] : []),
    ...agent.commands.flatMap(({ name, command }) => (command.sandbox?.network === "none" ? [] : `command.${name}`)),
  ];
}

export function checkTrifecta(settings: Settings, agent: Holders): void {
  const holders = [
    ...agent.servers,
    ...agent.peers,
    ...sendingTools(settings, agent).map((name) => ({ name, tags: ["egress"] })),
  ];
  const held = TAGS.map((tag) =>
    holders.filter(({ tags }) => tags.some((each) => each === tag)).map(({ name }) => name),
  );
  if (settings.get("allow-trifecta") || held.some((names) => names.length === 0)) return;
  const list = TAGS.map((tag, index) => `${tag} (${held[index]?.join(", ")})`).join(", ");
  settings.findings.problems.push(
    `the agent would hold the trifecta of ${list}, so that injected text could send secrets out; ` +
      "split the work, or set --allow-trifecta",
  );
}

/** `canBeAsked`: a store can keep an approval, or a terminal can give one. */
export function buildPolicy(settings: Settings, tuning: Tuning, canBeAsked: boolean): PolicyConfig {
  const written = settings.get("policy");
  const name = tuning.profiles.has(written) ? written : written.toLowerCase();
  const profile = tuning.profiles.get(name);
  if (!profile && name !== UNRESOLVED) {
    const hint = didYouMean(name, tuning.profiles.keys()) || `; add policy/${name}.yaml under AGENT_CONFIG_DIR`;
    settings.report("policy", `no profile is named ${name}${hint}`);
  }
  const ask = settings.get("ask-tool") ?? [];
  const profileAsks = profile?.default === "ask" || profile?.rules.some((rule) => rule.decision === "ask");
  if (!canBeAsked && (ask.length > 0 || profileAsks)) {
    settings.report(ask.length > 0 ? "ask-tool" : "policy", "asks for approvals, which need --store or a terminal");
  }
  const execPrograms = settings.get("enable-exec") ?? [];
  if (execPrograms.length > 0 && settings.get("deployment-mode") === "production") {
    settings.report(
      "enable-exec",
      "exec.run is no sandbox, so production mode refuses it; use --sandbox or an MCP server",
    );
  }
  return {
    name,
    profile: profile ?? { default: "deny", rules: [] },
    hardline: tuning.hardline,
    allow: settings.get("allow-tool") ?? [],
    ask,
    deny: settings.get("deny-tool") ?? [],
    execPrograms,
  };
}
