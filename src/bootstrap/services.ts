import type { Cli } from "../cli/context.ts";
import { Admission } from "../runs/admission.ts";
import { ApprovalService } from "../runs/approval-service.ts";
import { Outbox } from "../runs/outbox.ts";
import { RunService } from "../runs/run-service.ts";
import { SessionService } from "../runs/session-service.ts";
import type { Store } from "../runs/store.ts";
import { Worker } from "../runs/worker.ts";
import { openStore } from "../store/open.ts";
import { Fault } from "../util/fault.ts";
import { unlessAborted } from "../util/waiting.ts";
import { type Core, createExecutor } from "./core.ts";
import type { Host } from "./host.ts";
import { prompterFor } from "./prompter.ts";

// A process that does its own work refuses callers well before they would wait for long.
const QUEUED_PER_SLOT = 4;

export async function openConfiguredStore({ config, clock, lifecycle }: Core): Promise<Store> {
  const store = await unlessAborted(openStore(config.store, { clock }), lifecycle.draining);
  if (!store) throw new Fault("draining", "stopped while the store was being opened");
  return store;
}

/** All that stands on the store. No run is claimed until the command starts the worker. */
export async function wireServices(core: Core, store: Store, host: Host): Promise<Cli> {
  const { config, agents, lifecycle, mask } = core;
  const { maxConcurrent: slots, runtime: tuning } = config;
  const servesQueues = config.needs.isService === true && agents.all.some(({ hasModel }) => hasModel);
  const outbox = new Outbox(core, store, () => agents.loaded.flatMap(({ destinations }) => destinations));
  const executor = createExecutor(core, store, outbox.expect);
  const worker = new Worker(core, store, agents, executor, { slots, leaseMs: tuning.lease_ms, servesQueues });
  const runs = new RunService(core, store, worker);
  await store.watch((change) => {
    worker.hear(change);
    runs.hear(change);
    if (change.kind === "outbox") outbox.wake();
  });
  if (config.needs.isService && store.openRelay) {
    await core.drafts.connect(store.openRelay(await store.linkKey(core.entropy.hex(32)), core.entropy.hex(8)));
  }
  agents.onChange(() => outbox.wake());
  outbox.wake();
  return {
    ...core,
    store,
    worker,
    outbox,
    runs,
    admission: new Admission(
      store,
      lifecycle,
      Math.min(tuning.queued_runs, servesQueues ? QUEUED_PER_SLOT * slots : tuning.queued_runs),
      worker,
    ),
    sessions: new SessionService(core, store),
    approvals: new ApprovalService(store, mask, core.clock, core.processes),
    argv: host.launch.argv,
    env: host.launch.env,
    stdoutIsTerminal: host.launch.stdoutIsTerminal,
    prompter: prompterFor(host, config),
    async loadStored(portable) {
      const loaded = await (await import("../config/portable.ts")).loadPortable(
        portable,
        config.invocation,
        host.launch,
      );
      if ("config" in loaded) host.keepSecretsOf(loaded.config);
      return loaded;
    },
  };
}
