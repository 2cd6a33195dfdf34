import { VERSION_LINE } from "./build-info.ts";
import { AGENT_ROLE, KEEPER_ROLE, PROBE_ROLE } from "./process/roles.ts";

const argv = process.argv.slice(2);
const [role, ...roleArguments] = argv;

try {
  if (role === AGENT_ROLE) {
    (await import("./process/child.ts")).bindAgentToParent(roleArguments);
    await (await import("./bootstrap/agent-process.ts")).runAgentProcess();
  } else if (role === KEEPER_ROLE) {
    await (await import("./process/keeper.ts")).runKeeper(roleArguments);
  } else if (role === PROBE_ROLE) {
    (await import("./process/sandbox/probe.ts")).runProbe();
  } else if (role === "--version" && argv.length === 1) {
    // Asked alone it needs no config code, and loading that takes as long as starting the runtime.
    await Bun.write(Bun.stdout, VERSION_LINE).catch(() => process.exit(1));
  } else {
    process.exit(await (await import("./bootstrap.ts")).bootstrap(argv, process.env));
  }
} catch (error) {
  (await import("./process/child.ts")).exitIfRefused(error);
  throw error;
}
