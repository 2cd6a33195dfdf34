import type { Sandbox } from "../../process/command.ts";
import { realPath } from "../../process/sandbox/paths.ts";
import type { NamedCommand, ServerSpec, Shell } from "../../tools/spec.ts";
import type { AgentConfig } from "../config.ts";
import type { Settings } from "../settings.ts";
import { noteCommandSecrets, programPath } from "../values/command-line.ts";
import type { SandboxEntry } from "../values/sandbox.ts";

const DEFAULT_PROCESSES = 512;
const SHELL = ["/bin/sh", "-c", "--"];

export function sandboxOf(given: SandboxEntry): Sandbox {
  const { write = [], read = [], network = "none", env = {}, memory, processes = DEFAULT_PROCESSES, site } = given;
  noteCommandSecrets({ argv: [], env }, site);
  return { write: write.map(realPath), read: read.map(realPath), network, env, memoryBytes: memory, processes };
}

/** A rule or an approval that names this tool must never cover a server's. */
function checkName(
  id: string,
  option: "sandbox" | "commands",
  servers: readonly ServerSpec[],
  settings: Settings,
): void {
  const plain = (name: string): string => name.replace(/[^\w-]/g, "_");
  const rival = servers.find(({ name }) => plain(id).startsWith(`${plain(name)}_`));
  if (rival)
    settings.report(option, `${id} could be mistaken for a tool of the server ${rival.name}; rename that server`);
}

/** `home` is where a command with no sandbox starts, when that is not this process's directory. */
export function buildCommands(
  settings: Settings,
  servers: readonly ServerSpec[],
  home: string | undefined,
): { shell?: Shell; commands: NamedCommand[] } {
  const given = settings.get("sandbox");
  const sandbox = given && sandboxOf(given);
  const shell = sandbox && {
    command: { argv: SHELL, env: {}, cwd: sandbox.write[0] ?? "/", sandbox },
    timeoutMs: given.timeout,
  };
  const commands = Object.entries(settings.get("commands") ?? {}).map(([name, entry]): NamedCommand => {
    const { description, timeout = shell?.timeoutMs, cwd, site } = entry;
    const [program = "", ...args] = entry.argv;
    const argv = [programPath(program, cwd, site), ...args];
    noteCommandSecrets({ argv, env: {} }, site);
    return {
      name,
      description,
      timeoutMs: timeout,
      command: { argv, env: {}, cwd: cwd ?? shell?.command.cwd ?? home, sandbox },
    };
  });
  if (shell) checkName("sandbox.run", "sandbox", servers, settings);
  for (const { name } of commands) checkName(`command.${name}`, "commands", servers, settings);
  return { shell, commands };
}

export function hasSandbox({ shell, servers }: Pick<AgentConfig, "shell" | "servers">): boolean {
  return shell !== undefined || servers.some(({ transport }) => transport.type === "stdio" && transport.sandbox);
}
