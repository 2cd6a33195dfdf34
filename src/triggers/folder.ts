import { constants } from "node:fs";
import { lstat, open } from "node:fs/promises";
import { INPUT_KINDS, inputOf, MAX_INPUT_BYTES } from "../model/input.ts";
import { MAX_INPUT_MEDIA_BYTES } from "../model/media.ts";
import type { Input } from "../runs/run.ts";
import { codeOf, messageOf } from "../util/fault.ts";
import { sha256 } from "../util/hash.ts";
import { applyRules, bodyOf, type Identified, nameFor } from "./event.ts";
import { type ArmedTrigger, DAY_MS, type Firings } from "./firings.ts";
import { FolderScan, stampOf } from "./folder-scan.ts";
import type { Watch } from "./trigger.ts";

/** A network filesystem sends no event for what another machine writes. */
const SCAN_EVERY_MS = 60_000;
const UNWATCHED_SCAN_MS = 2000;
/** Lets the events of one write gather. */
const GATHER_MS = 50;
const READ_AT_ONCE = 16;

type Reading = { readonly input: Input } | { readonly problem: string } | "empty" | "changed";

/** Reads a file only if it is as `stamp` says, both before and after. */
async function readSettled(path: string, stamp: string, encoding = "UTF-8"): Promise<Reading> {
  const stats = await lstat(path, { bigint: true });
  if (stampOf(stats) !== stamp) return "changed";
  // Whoever can write to the folder could otherwise show the model any file that agentd can read.
  if (!stats.isFile()) return { problem: "it is a link, a pipe or a device" };
  if (stats.size === 0n) return "empty";
  if (stats.size > MAX_INPUT_BYTES) return { problem: `it is larger than ${MAX_INPUT_BYTES >> 20} MiB` };
  await using file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  const bytes = await file.readFile();
  if (stampOf(await file.stat({ bigint: true })) !== stamp) return "changed";
  const input = inputOf(path, bytes, encoding);
  if (!input)
    return { problem: `it is not ${encoding} text, ${INPUT_KINDS}; if it is text, set the trigger's encoding` };
  const isTooLarge = input.media && bytes.length > MAX_INPUT_MEDIA_BYTES;
  return isTooLarge ? { problem: `an image or a PDF may have ${MAX_INPUT_MEDIA_BYTES >> 20} MiB` } : { input };
}

/** Runs an agent once for each content of each file. Files wait on disk until the queue has room. */
export class Folder implements ArmedTrigger {
  readonly #scope: string;
  readonly #scan: FolderScan;
  /** In the order that they last changed, so the first is the next to settle. */
  readonly #settling = new Map<string, { readonly stamp: string; readonly dueAt: number }>();
  /** `id` is what the store knows the content by. */
  readonly #handled = new Map<string, { readonly stamp: string; id?: string }>();
  #wake = new AbortController();

  constructor(
    private readonly watch: Watch,
    private readonly agent: Identified,
    private readonly firings: Firings,
  ) {
    const { app } = firings;
    // Not the whole glob, so that widening it does not bring the old files up again.
    this.#scope = nameFor(app, agent, "watch", watch.root, watch.twin);
    this.#scan = new FolderScan(watch, {
      onEvent: () => this.#wake.abort(),
      onFile: (path, stamp) => this.#note(path, stamp),
      onProblem: (detail) => this.#skip(watch.root, detail),
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.firings.app;
    let [scanAt, forgetAt] = [0, clock.monotonic() + DAY_MS / 24];
    try {
      while (!signal.aborted) {
        this.#wake = new AbortController();
        if (clock.monotonic() >= scanAt) this.#scan.scanSoon();
        await this.#scan.look();
        // On the minute, so that all folders share one wake of the process.
        const everyMs = this.#scan.isRootWatched ? SCAN_EVERY_MS : UNWATCHED_SCAN_MS;
        const nextScan = clock.monotonic() + everyMs - (clock.now() % everyMs);
        scanAt = clock.monotonic() >= scanAt ? nextScan : Math.min(scanAt, nextScan);
        await this.#handleSettled(signal);
        if (clock.monotonic() >= forgetAt && this.#settling.size === 0 && this.#scan.isWhole) {
          await this.firings.forgetOld(
            this.#scope,
            [...this.#handled.values()].flatMap(({ id }) => id ?? []),
          );
          forgetAt = clock.monotonic() + DAY_MS;
        }
        const [first] = this.#settling.values();
        const waitMs = Math.min(scanAt, first?.dueAt ?? scanAt) - clock.monotonic();
        if (waitMs <= 0) continue;
        await clock.sleep(Math.ceil(waitMs), AbortSignal.any([signal, this.#wake.signal]));
        if (this.#scan.hasNews) await clock.sleep(GATHER_MS, signal);
      }
    } finally {
      this.#scan.close();
    }
  }

  #note(path: string, stamp: string | undefined): void {
    if (stamp !== undefined && stamp === (this.#settling.get(path) ?? this.#handled.get(path))?.stamp) return;
    this.#settling.delete(path);
    this.#handled.delete(path);
    if (stamp) this.#settling.set(path, { stamp, dueAt: this.firings.app.clock.monotonic() + this.watch.settleMs });
  }

  #skip(trigger: string, detail: string): void {
    this.firings.app.bus.emit("warn", "trigger.skipped", { trigger, reason: "unreadable", detail });
  }

  async #handleSettled(signal: AbortSignal): Promise<void> {
    const { clock, config } = this.firings.app;
    const due: [path: string, stamp: string][] = [];
    for (const [path, { stamp, dueAt }] of this.#settling) {
      if (dueAt > clock.monotonic() || due.length === READ_AT_ONCE) break;
      due.push([path, stamp]);
    }
    if (due.length === 0) return;
    const room = await this.firings.waitForRoom(this.agent.name, signal, 2 * config.maxConcurrent);
    const readings = await Promise.all(due.slice(0, room).map(([path, stamp]) => this.#read(path, stamp)));
    await Promise.all(readings.map((input) => input && this.#fire(input)));
  }

  async #read(path: string, stamp: string): Promise<Input | undefined> {
    const reading = await readSettled(path, stamp, this.watch.encoding).catch((error: unknown) => {
      const code = codeOf(error);
      if (code === "EACCES") return { problem: messageOf(error) };
      if (code !== "ENOENT") this.#skip(path, messageOf(error));
      return "changed" as const;
    });
    this.#settling.delete(path);
    // The event of that change, or else the next scan, brings it up again.
    if (reading === "changed") return undefined;
    this.#handled.set(path, { stamp });
    if (reading === "empty") return undefined;
    return "input" in reading ? reading.input : void this.#skip(path, reading.problem);
  }

  async #fire(input: Input): Promise<void> {
    const { app } = this.firings;
    const { label: path, text } = input;
    const sighting = { scope: this.#scope, id: sha256(`${path}\0${text}`) };
    const fields = () => ({ path, body: bodyOf(input) });
    const enqueued = await this.firings.enqueue(path, this.agent.name, (agent) => {
      const rules = applyRules(app, agent, this.watch, { label: path, origin: this.#scope, overlap: "allow", fields });
      return rules && { ...rules, source: "watch", inputs: [input], sighting };
    });
    const handled = this.#handled.get(path);
    if (handled) handled.id = sighting.id;
    if (enqueued?.type === "overlaps") app.bus.emit("warn", "trigger.skipped", { trigger: path, reason: "overlap" });
  }
}
