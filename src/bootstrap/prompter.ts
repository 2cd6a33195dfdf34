import { discardTypedInput } from "../../ffi/libc.ts";
import type { Prompter } from "../cli/context.ts";
import type { Terminal } from "../cli/terminal.ts";
import type { Config } from "../config/config.ts";
import type { Host } from "./host.ts";

const FLUSH_MS = 1000;

async function openTerminal(host: Host): Promise<Terminal> {
  const { Terminal } = await import("../cli/terminal.ts");
  const { clock, stderrIsTerminal } = host.launch;
  const output = stderrIsTerminal ? host.stderr : host.stdout;
  return new Terminal({
    keyboard: process.stdin,
    screen: stderrIsTerminal ? process.stderr : process.stdout,
    discardInput: () => discardTypedInput(0),
    write: (text) => output.write(text),
    async holdLog() {
      await Promise.race([host.stdout.flush(), clock.sleep(FLUSH_MS)]);
      return host.holdLog();
    },
  });
}

export function prompterFor(host: Host, { needs }: Config): Prompter {
  const { env, stdinIsTerminal, stdoutIsTerminal, stderrIsTerminal } = host.launch;
  // A chat is still a chat when its log goes to a file.
  const canBeAsked = stdinIsTerminal && (stderrIsTerminal || (needs.streams && stdoutIsTerminal));
  let terminal: Promise<Terminal> | undefined;
  return {
    name: env.USER || `uid ${process.getuid?.()}`,
    terminal: canBeAsked ? () => (terminal ??= openTerminal(host)) : undefined,
  };
}
