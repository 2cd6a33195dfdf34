import { readdirSync } from "node:fs";
import { readKernelFile, statOf } from "../procfs.ts";

interface Descendant {
  readonly pid: number;
  readonly threads: readonly string[];
}

function threadsOf(pid: number): string[] {
  try {
    return readdirSync(`/proc/${pid}/task`);
  } catch {
    return [];
  }
}

export function parentOf(pid: number | "self"): number | undefined {
  const parent = statOf(pid)?.[1];
  return parent === undefined ? undefined : Number(parent);
}

/** Every process under `root`, parents first. It stops looking once it has found more than `most`. */
export function descendantsOf(root: number, most = Number.POSITIVE_INFINITY): Descendant[] {
  const found: Descendant[] = [{ pid: root, threads: threadsOf(root) }];
  for (const { pid, threads } of found) {
    if (found.length - 1 > most) break;
    for (const thread of threads) {
      const children = readKernelFile(`/proc/${pid}/task/${thread}/children`)?.match(/\d+/g) ?? [];
      for (const child of children.map(Number)) found.push({ pid: child, threads: threadsOf(child) });
    }
  }
  return found.slice(1);
}

/** What the process holds that no file backs. */
export function memoryOf({ pid, threads }: Descendant): number {
  // The first thread reports nothing once it has exited, though the process lives on.
  const status = readKernelFile(`/proc/${pid}/task/${threads.at(-1)}/status`) ?? "";
  const sizes = [...status.matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)/gm)];
  return sizes.reduce((sum, [, kib]) => sum + 1024 * Number(kib), 0);
}
