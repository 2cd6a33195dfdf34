import { VERSION_LINE } from "../build-info.ts";
import { buildConfig } from "./build/config.ts";
import { logFormatOf } from "./build/telemetry.ts";
import type { Config, TelemetryConfig } from "./config.ts";
import { effectiveOfAll } from "./describe.ts";
import { attempt, newFindings } from "./findings.ts";
import { type ConfigInputs, gather, invocationOf, only, settingsOf } from "./gather.ts";
import { PROBES } from "./options/general.ts";
import { OPTIONS } from "./options/table.ts";
import { problemsOf, Settings, siteOf } from "./settings.ts";
import { type CommandLine, readCommandLine } from "./sources/flags.ts";
import { path } from "./values/scalars.ts";

export type Loaded =
  | { readonly type: "config"; readonly config: Config }
  /** `text` ends in a newline. */
  | {
      readonly type: "print";
      readonly text: string;
      readonly warnings?: readonly string[];
      readonly logFormat?: TelemetryConfig["logFormat"];
    }
  | { readonly type: "init"; readonly recipe?: string }
  | { readonly type: "health-check"; readonly file: string }
  | { readonly type: "invalid"; readonly problems: string[]; readonly logFormat?: TelemetryConfig["logFormat"] };

type Probe = keyof typeof PROBES;

function invalid(settings: Settings, inputs: ConfigInputs, others: readonly Settings[] = []): Loaded {
  const logFormat = logFormatOf(settings, inputs.stderrIsTerminal);
  return { type: "invalid", problems: problemsOf(settings, ...others), logFormat };
}

const printJson = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

/** Needs no other valid config, since the probe's own environment may lack the daemon's secrets. */
async function healthCheck(commandLine: CommandLine, inputs: ConfigInputs): Promise<Loaded> {
  const findings = newFindings(inputs.env, true);
  const { entries } = await gather(commandLine, findings);
  const entry = entries.findLast(({ name }) => name === "health-file");
  if (!entry) {
    findings.problems.push("--health-check: needs --health-file, AGENT_HEALTH_FILE or health_file in the config file");
  }
  const site = entry && siteOf(entry, findings);
  // Not by the option's own reader, since the probe need not be able to write there.
  const file = site && attempt(site, () => path("PATH").read(entry.raw, site));
  return file ? { type: "health-check", file } : invalid(only(["log-format"], entries, findings), inputs);
}

function workingDirectory(): string | undefined {
  try {
    return process.cwd();
  } catch {
    return undefined;
  }
}

/** `earlier` is for a reload, which never reads stdin or the inputs again. */
export async function loadConfig(inputs: ConfigInputs, earlier?: Config): Promise<Loaded> {
  const cwd = workingDirectory();
  const commandLine = readCommandLine(inputs.argv, cwd ?? "/");
  const probes = commandLine.entries.filter((entry) => entry.name in PROBES && entry.raw !== "false");
  const asks = (probe: Probe): boolean => probes.some((entry) => entry.name === probe);
  if (asks("help") || commandLine.firstWord === "help") {
    const topic = inputs.argv[0] === "help" ? readCommandLine(inputs.argv.slice(1), "/") : commandLine;
    return { type: "print", text: await (await import("./probes/help.ts")).renderHelp(topic) };
  }
  if (asks("version")) return { type: "print", text: VERSION_LINE };

  const findings = newFindings(inputs.env, !asks("no-secrets"));
  findings.problems.push(...commandLine.problems);
  const refused = (): Loaded => invalid(only(["log-format"], commandLine.entries, findings), inputs);
  if (cwd === undefined) {
    findings.problems.push("the working directory has been removed; start agentd in one that exists");
    return refused();
  }
  const rivals = probes.filter((entry) => entry.name !== "no-secrets").map((entry) => entry.where);
  if (rivals.length > 1) findings.problems.push(`${rivals.join(" and ")}: give one at a time`);
  const { command } = commandLine;
  if (command === "init" || command === "workflow graph") {
    const stray = commandLine.entries.filter(({ name }) => !name.startsWith("log-") && !(name in PROBES));
    findings.problems.push(...stray.map(({ where }) => `${where}: cannot act, as agentd ${command} takes no options`));
    if (findings.problems.length > 0) return refused();
  }
  if (findings.problems.length === 0) {
    if (asks("health-check")) return healthCheck(commandLine, inputs);
    if (asks("config-schema")) {
      return { type: "print", text: printJson((await import("./probes/schema.ts")).configSchema()) };
    }
    if (asks("workflow-schema")) {
      return { type: "print", text: printJson((await import("../workflow/format.ts")).workflowSchema()) };
    }
    if (command === "init") return { type: "init", recipe: commandLine.operand };
    if (command === "workflow graph") {
      const text = (await import("./build/workflow.ts")).graphOf(commandLine.operand ?? "", findings);
      return text ? { type: "print", text } : refused();
    }
    if (asks("capabilities")) {
      return { type: "print", text: printJson((await import("./probes/capabilities.ts")).capabilities()) };
    }
  }

  const gathered = await gather(commandLine, findings);
  // Each value can still be checked, but not how they fit together.
  if (!gathered.use) return invalid(new Settings(gathered.entries, findings), inputs);
  // A check of a file of agents or triggers that names no command is a check of all of them.
  const checksAll =
    (asks("validate-config") || asks("print-config")) &&
    !command &&
    (gathered.agents.size > 0 || gathered.entries.some(({ name }) => name === "triggers")) &&
    !gathered.entries.some(({ name }) => name === "mode") &&
    commandLine.entries.every(({ name }) => OPTIONS[name].uses?.includes("serve") ?? true);
  const use = checksAll ? "serve" : gathered.use;
  const [settings, ...others] = settingsOf(gathered, use, findings);
  const config = await buildConfig([settings, ...others], {
    ...inputs,
    use,
    written: [gathered.entries, ...gathered.agents.values()].flat(),
    invocation: invocationOf(checksAll ? { command: "serve" } : commandLine, use, settings),
    stdin: use === "chat" || others.length > 0 ? "taken" : earlier || probes.length > 0 ? "skip" : "read",
    earlier,
  });
  if (findings.problems.length > 0) return invalid(settings, inputs, others);

  const logged = { warnings: config.warnings, logFormat: config.telemetry.logFormat };
  if (asks("print-config")) return { type: "print", text: printJson(effectiveOfAll(config.agents)), ...logged };
  if (asks("validate-config")) {
    const { describeValid } = await import("./probes/valid.ts");
    return { type: "print", text: await describeValid(config, inputs.clock.now()), ...logged };
  }
  return { type: "config", config };
}
