import * as v from "valibot";
import type { AgentConfig } from "../../config/config.ts";
import { parseDuration } from "../../config/values/duration.ts";
import { type ToolResult, toolError } from "../../model/message.ts";
import type { Command, Sandbox } from "../../process/command.ts";
import { INTERRUPTED, type Pause } from "../../runs/outcome.ts";
import type { NamedCommand, Shell } from "../spec.ts";
import { builtIn, described, type Tool } from "../tool.ts";
import { type ProgramRunner, runProgram } from "./program.ts";

/** A build's first error is near the start, and a test run's summary at the end. */
const OUTPUT = { headBytes: 8 * 1024, tailBytes: 16 * 1024, maxOutputBytes: 256 * 2 ** 20 };
/** How programs report what the kernel refused. The kernel tells only them. */
const REFUSED =
  /permission denied|not permitted|read-only file system|network is unreachable|resolve host|name resolution|\b(EACCES|EPERM|EROFS|ENETUNREACH|EAI_AGAIN)\b/i;

function describeSandbox({ read, write, network }: Sandbox): string {
  const reach = { none: "It has no network.", all: "It can use the network." };
  return [
    `A program in the sandbox can write only ${[...write, "$TMPDIR"].join(", ")}`,
    `and also read ${[...read, "the system's directories"].join(", ")}.`,
    typeof network === "string" ? reach[network] : `It can reach only ${network.join(", ")}, through $HTTPS_PROXY.`,
  ].join(" ");
}

async function run(
  runner: ProgramRunner,
  command: Command,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<ToolResult | Pause> {
  const { code, text, refusals } = await runProgram(runner, command, { ...OUTPUT, timeoutMs, signal });
  if (signal.aborted) return INTERRUPTED;
  const { sandbox } = command;
  const notes = [
    ...refusals.map((detail) => `The sandbox refused a connection: ${detail}.`),
    ...(sandbox && REFUSED.test(text)
      ? [`The sandbox may have refused something above. ${describeSandbox(sandbox)}`]
      : []),
  ];
  return { text: [`The command ${text}`, ...notes].join("\n"), isError: code === null };
}

function shellTool({ command: shell, timeoutMs: limitMs }: Shell, runner: ProgramRunner): Tool {
  const { argv, cwd, sandbox } = shell;
  return builtIn({
    id: "sandbox.run",
    description: `Run a command with sh, starting in ${cwd}, with no stdin. Its background processes and $TMPDIR end with it. ${describeSandbox(sandbox)}`,
    parameters: {
      command: v.pipe(v.string(), v.minLength(1)),
      timeout: v.optional(
        described(v.union([v.number(), v.string()]), "In seconds, to stop it sooner than its limit."),
      ),
    },
    hasSideEffects: true,
    trust: "untrusted",
    run({ command, timeout }, { signal, timeoutMs }) {
      if (command.includes("\0")) return toolError("A command cannot hold a NUL character.");
      const askedMs = timeout === undefined ? Number.POSITIVE_INFINITY : parseDuration(String(timeout));
      if (!askedMs) return toolError("The timeout must be a number of seconds above 0.");
      return run(runner, { ...shell, argv: [...argv, command] }, Math.min(askedMs, limitMs ?? timeoutMs), signal);
    },
  });
}

function commandTool({ name, description, command, timeoutMs }: NamedCommand, runner: ProgramRunner): Tool {
  return builtIn({
    id: `command.${name}`,
    // Not its arguments, which may hold a secret.
    description: description ?? `Run the command named ${name}.`,
    parameters: {},
    hasSideEffects: true,
    trust: "untrusted",
    run: (_args, context) => run(runner, command, timeoutMs ?? context.timeoutMs, context.signal),
  });
}

/** `targetOf` says what an approval of a call covers. */
export function commandTools(
  { shell, commands }: Pick<AgentConfig, "shell" | "commands">,
  runner: ProgramRunner,
  targetOf: (command: Command) => string,
): Tool[] {
  const all: (Shell | NamedCommand)[] = shell ? [shell, ...commands] : [...commands];
  return all.map((each) => ({
    ...("name" in each ? commandTool(each, runner) : shellTool(each, runner)),
    target: () => targetOf(each.command),
  }));
}
