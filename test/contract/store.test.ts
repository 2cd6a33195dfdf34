import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { NO_USAGE } from "../../src/model/usage.ts";
import { settableClock } from "../support/clocks.ts";
import { PGBOUNCER, throughPgBouncer } from "../support/pgbouncer.ts";
import { POSTGRES_URL, postgresStoreUrl } from "../support/postgres.ts";
import {
  approval,
  begin,
  claimNext,
  DONE,
  ending,
  eventsOf,
  faultKind,
  HOUR,
  leaseFor,
  newRun,
  note,
  sessionEvents,
  sqlitePath,
  storeAt,
  write,
} from "../support/store.ts";
import { operations, StoreModel } from "../support/store-model.ts";
import { until } from "../support/wait.ts";

const SUSPENDED = { status: "suspended", detail: "waits" };
const YES = { status: "approved", decidedBy: "caller" };
const ids = (items) => items.map((item) => item.id);
const range = (count) => Array.from({ length: count }, (_item, index) => index);

for (const kind of ["memory", "sqlite", "postgres", "session-pooled", "transaction-pooled"]) {
  const [, poolMode] = /(.*)-pooled/.exec(kind) ?? [];
  const isMissing = poolMode ? !(POSTGRES_URL && PGBOUNCER) : kind === "postgres" && !POSTGRES_URL;

  /** `other` is a second client of the same data, as another process would be. */
  async function setUp() {
    const clock = settableClock();
    if (kind === "memory") {
      const store = await storeAt(undefined, { clock });
      return { clock, store, other: store };
    }
    const direct = kind === "sqlite" ? sqlitePath() : await postgresStoreUrl();
    const location = poolMode ? await throughPgBouncer(direct, poolMode) : direct;
    return { clock, store: await storeAt(location, { clock }), other: await storeAt(location, { clock }) };
  }

  async function suspended(store, clock, ...approvalIds) {
    const lease = await begin(store, "a", { sessionId: "s" });
    const approvals = approvalIds.map((id, index) => approval(id, "a", clock.now() + 1000 * (index + 1)));
    return store.write(lease, ending(1, SUSPENDED, { waits: approvals }));
  }

  describe.skipIf(isMissing)(`the ${kind} store`, () => {
    test("makes one run for a sighting, and forgets only what its scope has not seen for long", async () => {
      const { store, other, clock } = await setUp();
      const see = (client, run, id, scope = "a") =>
        client.enqueue(newRun(run, { createdAt: clock.now() }), { sighting: { scope, id } });
      const raced = await Promise.all(range(6).map((at) => see(at % 2 ? store : other, `r${at}`, "kept")));
      expect(new Set(raced.map(({ run, runId }) => run?.id ?? runId)).size).toBe(1);
      await Promise.all([see(store, "b", "gone"), see(store, "c", "gone", "other")]);
      clock.advance(2 * HOUR);
      await store.forgetSightings("a", HOUR, ["kept"]);
      const again = await Promise.all([
        see(other, "d", "kept"),
        see(other, "e", "gone"),
        see(other, "f", "gone", "other"),
      ]);
      expect(again.map(({ type }) => type)).toEqual(["duplicate", "created", "duplicate"]);
    });

    test("a retry that gives an untouched run to another agent gives it the run's own session too", async () => {
      const { store } = await setUp();
      await store.write(await begin(store, "a", { sessionId: "a" }), ending(1, { status: "failed" }));
      await store.retry("a", newRun("a", { sessionId: "a", agent: "other" }));
      expect([(await store.getRun("a")).agent, (await store.getSession("a")).agent]).toEqual(["other", "other"]);
    });

    test("tells of each run in a commit that holds more than one notification can", async () => {
      const { store, other } = await setUp();
      const heard = new Set();
      await store.watch(({ runId }) => heard.add(runId));
      const many = range(200).map((at) => `${at}`.padEnd(128, "x"));
      await Promise.all(many.map((id) => other.enqueue(newRun(id))));
      // A poll says only that anything may have changed.
      await until(() => many.every((id) => heard.has(poolMode ? undefined : id)));
      expect(await store.listRunHeads({ limit: 1000 })).toHaveLength(many.length);
    });

    test("prunes the old deliveries of any webhook, and no folder's files", async () => {
      const { store, clock } = await setUp();
      const scopes = ["watch-a", "webhook-a", "webhook-b"];
      const see = async (scope, run) =>
        (await store.enqueue(newRun(`${scope}-${run}`, { createdAt: clock.now() }), { sighting: { scope, id: "x" } }))
          .type;
      for (const scope of scopes) {
        await see(scope, 1);
        clock.advance(16 * 24 * HOUR);
      }
      await store.prune(0);
      expect(await Promise.all(scopes.map((scope) => see(scope, 2)))).toEqual(["duplicate", "created", "duplicate"]);
    });

    test("keeps the first session and the first run of an id", async () => {
      const { store, other } = await setUp();
      const session = { id: "s", owner: "caller", createdAt: 5 };
      expect(await store.createSession(session)).toEqual(session);
      expect(await other.createSession({ ...session, owner: "other" })).toEqual(session);
      const { inputs: _, ...asked } = newRun("a");
      const fresh = { status: "queued", usage: NO_USAGE, attempt: 0, cancelRequested: false, updatedAt: 1000 };
      const run = { ...asked, ...fresh };
      expect(await store.enqueue(newRun("a"))).toEqual({ type: "created", run });
      expect(await other.enqueue(newRun("a", { sessionId: "x" }))).toEqual({ type: "exists", run });
      expect(await other.getSession("a")).toEqual({ id: "a", owner: "local", agent: "default", createdAt: 1000 });
      for (const stranger of [{ owner: "other" }, { agent: "other" }]) {
        expect(await other.enqueue(newRun("b", { sessionId: "a", ...stranger }))).toEqual({ type: "foreign_session" });
      }
      expect(await other.getSession("x")).toBeUndefined();
      expect(store.durable).toBe(kind !== "memory");
    });

    test("keeps a run's config only in SQLite", async () => {
      const { store } = await setUp();
      await store.enqueue(newRun("a", { config: { model: "m" } }));
      expect((await store.getRun("a")).config).toEqual(kind === "sqlite" ? { model: "m" } : undefined);
    });

    test("finds nothing under an unknown id, however odd", async () => {
      const { store } = await setUp();
      for (const id of ["", "nul\0", "' OR 1=1 --", "x".repeat(20_000)]) {
        for (const method of ["getRun", "getSession", "getWait", "retry", "requestCancel"]) {
          expect(await store[method](id)).toBeUndefined();
        }
        expect(await store.settleWait(id, YES)).toBeUndefined();
        expect(await store.getArtifact(id, id)).toBeUndefined();
        expect(await store.claim({ runId: id }, leaseFor(HOUR))).toEqual([]);
        expect(await eventsOf(store, id, 1e30)).toEqual([]);
        expect(await faultKind(store.write({ id, sessionId: id, key: id, attempt: 1 }, write(1)))).toBe("fenced");
      }
    });

    test("a run is claimed as it is made, unless another is ahead of it", async () => {
      const { store, other } = await setUp();
      const inputs = [{ label: "data", text: "x" }];
      const claim = leaseFor(HOUR);
      const [first, second] = await Promise.all(
        ["a", "b"].map((id) => store.enqueue(newRun(id, { key: "k", inputs }), { claim })),
      );
      expect([first.claim, second.claim]).toMatchObject([{ status: "running", attempt: 1, inputs }, undefined]);
      expect(await claimNext(other)).toBeUndefined();
      await store.write(first.claim, ending(1, DONE));
      expect(await claimNext(other)).toMatchObject({ id: "b", inputs });
      expect((await other.listRuns({ limit: 9 })).map((run) => run.inputs)).toEqual([undefined, undefined]);
    });

    test("gives out a queue oldest first, and no run of another queue or of a later time", async () => {
      const { store, other } = await setUp();
      await store.write(await begin(store, "later"), write(1, { release: { retryInMs: HOUR } }));
      await Promise.all(range(5).map((n) => store.enqueue(newRun(`r${n}`, { queue: n === 1 ? "other" : "default" }))));
      const take = async () => ids(await other.claim({ queue: "default", limit: 3 }, leaseFor(2 * HOUR)));
      expect([await take(), await take(), await take()]).toEqual([["r0", "r2", "r3"], ["r4"], []]);
      expect((await store.dueIn(["default", "none"])).get("default")).toBeWithin(HOUR - 60_000, HOUR + 1);
      await store.requestCancel("later");
      expect(await take()).toEqual(["later"]);
    });

    test("a holder does not take its own lapsed run, until it renews without it", async () => {
      const { store } = await setUp();
      await begin(store, "a", {}, -1);
      const take = async () => ids(await store.claim({ queue: "default", limit: 1 }, leaseFor(HOUR)));
      expect(await take()).toEqual([]);
      await store.renew([], leaseFor(HOUR), ["default"]);
      expect(await take()).toEqual(["a"]);
      expect([...(await store.servedQueues()).keys()]).toEqual(["default"]);
      await store.renew([], leaseFor(HOUR), []);
      expect((await store.servedQueues()).size).toBe(0);
    });

    test("counts claims that store no step", async () => {
      const { store } = await setUp();
      await store.write(await begin(store, "a", {}, -1), write(1));
      const second = await claimNext(store, -1);
      await store.write(second, write(1, { madeProgress: true }));
      expect([second, await claimNext(store)].map((claim) => claim.attemptsWithoutProgress)).toEqual([2, 1]);
    });

    test("pages a journal by bytes, from its start, its checkpoint or its end", async () => {
      const { store } = await setUp();
      const checkpoint = { type: "compaction", path: "0", ts: 1, transcript: [], state: "{}" };
      const large = range(9).map(() => note("x".repeat(100_000)));
      await store.write(await begin(store, "a"), write(1, { entries: [...large, checkpoint, note("last")] }));
      const seqs = ({ entries, mayHaveMore }) => [entries.map(({ seq }) => seq), mayHaveMore];
      expect(seqs(await store.journal("a", 0))).toEqual([[1, 2, 3], true]);
      expect(seqs(await store.journal("a", "checkpoint"))).toEqual([[10, 11], false]);
      expect(seqs(await store.journalBefore("a", 11))).toEqual([[10, 9, 8, 7], true]);
    });

    test("a wait that wakes alone queues its run while others are pending, even if it was answered early", async () => {
      const { store } = await setUp();
      const waits = ["p", "q", "r"].map((id) => ({ ...approval(id, "a", 9e12), wakesAlone: true }));
      const lease = await begin(store, "a");
      await store.write(lease, write(1, { waits }));
      await store.settleWait("p", YES);
      const suspend = async (held, batch, waitIds) =>
        (await store.write(held, write(batch, { release: { outcome: SUSPENDED, waitIds } }))).status;
      expect(await suspend(lease, 2, ["p", "q", "r"])).toBe("queued");
      expect(await suspend(await claimNext(store), 1, ["q", "r"])).toBe("suspended");
      await store.settleWait("r", YES);
      expect((await store.getRun("a")).status).toBe("queued");
    });

    test("gives a message to one sender at a time, until it is delivered", async () => {
      const { store, other } = await setUp();
      const message = { id: "m", target: "t", runId: "a", event: "run.completed", body: "{}", createdAt: 1 };
      await store.write(await begin(store, "a"), ending(1, DONE, { messages: [message] }));
      const claims = await Promise.all([store, other].map((client) => client.claimMessage("t", HOUR)));
      expect(claims.filter((claim) => claim.message)).toEqual([{ message, attempts: 1 }]);
      await store.settleMessage(message, { retryInMs: -1 });
      expect(await other.claimMessage("t", HOUR)).toEqual({ message, attempts: 2 });
      await other.settleMessage(message, "delivered");
      await store.addMessages([message]);
      expect([await store.messageStatus(message), await store.claimMessage("t", HOUR)]).toEqual(["delivered", {}]);
    });

    test("gives back any text as it was written", async () => {
      const { store, other } = await setUp();
      const text = "nul \0, lone \ud800 and \udc00, \\u0000, \"'$1 ?, \n😀";
      const fields = { sessionId: text, owner: text, agent: text, task: { prompt: text } };
      const lease = await begin(store, text, { ...fields, inputs: [{ label: text, text }] });
      expect(lease.inputs).toEqual([{ label: text, text }]);
      const artifact = { id: text, runId: text, kind: "output", text: text.repeat(30_000) };
      const asked = { ...approval(text, text, 2e12), arguments: { [text]: text } };
      await store.write(lease, write(1, { entries: [note(text)], artifacts: [artifact], waits: [asked] }));
      await store.settleWait(text, { ...YES, reason: text });
      await store.write(lease, ending(2, { status: "completed", result: text }));
      const [run] = await other.listRuns({ owners: [text], limit: 1 });
      expect(run).toMatchObject({ id: text, ...fields, outcome: { result: text } });
      expect(await other.getSession(text)).toMatchObject({ owner: text });
      expect(await eventsOf(other, text)).toMatchObject([{ detail: text, seq: 1 }]);
      expect(await other.getArtifact(text, text)).toEqual(artifact);
      const bytes = Buffer.byteLength(artifact.text);
      expect(await other.listArtifacts(text)).toEqual([{ id: text, runId: text, kind: "output", bytes }]);
      expect(await other.getWait(text)).toEqual({ ...asked, ...YES, reason: text });
    });

    test("replaces an artifact in place", async () => {
      const { store } = await setUp();
      const lease = await begin(store, "a");
      const artifact = (id, text) => ({ id, runId: "a", kind: "tool_result", text });
      await store.write(lease, write(1, { artifacts: [artifact("z", "1"), artifact("y", "2")] }));
      await store.write(lease, write(2, { artifacts: [artifact("z", "333")] }));
      expect(await store.listArtifacts("a")).toMatchObject([{ id: "z", bytes: 3 }, { id: "y" }]);
    });

    test("gives back a result that is both an entry and an artifact, and what later replaces it", async () => {
      const { store } = await setUp();
      const lease = await begin(store, "a");
      const artifact = { id: "r", runId: "a", kind: "tool_result", text: "é\n\t".repeat(500) };
      const result = { type: "result", path: "0", ts: 1, content: { role: "tool", text: artifact.text } };
      await store.write(lease, write(1, { entries: [note("before"), result, note("after")], artifacts: [artifact] }));
      expect(await store.getArtifact("a", "r")).toEqual(artifact);
      expect(await store.listArtifacts("a")).toMatchObject([{ id: "r", bytes: 2000 }]);
      await store.write(lease, write(2, { artifacts: [artifact, { ...artifact, text: "" }] }));
      expect(await store.getArtifact("a", "r")).toEqual({ ...artifact, text: "" });
    });

    test("lists runs newest first, by page and filter", async () => {
      const { store } = await setUp();
      for (const n of range(6)) await store.enqueue(newRun(`r${n}`, { owner: `o${n % 2}`, sessionId: `s${n % 4}` }));
      await store.write((await store.claim({ runId: "r1" }, leaseFor(HOUR)))[0], ending(1, DONE));
      await store.claim({ runId: "r2" }, leaseFor(HOUR));
      const list = async (query) => ids(await store.listRuns({ limit: 9, ...query })).join(" ");
      expect(await list({ limit: 2 })).toBe("r5 r4");
      expect(await list({ limit: 2, after: "r4" })).toBe("r3 r2");
      expect(await list({ owners: ["o1"] })).toBe("r5 r3 r1");
      expect(await list({ owners: ["o1"], sessionId: "s1", statuses: ["completed"] })).toBe("r1");
      expect(await list({ statuses: ["completed", "queued", "queued"], after: "r4", limit: 2 })).toBe("r3 r1");
      expect(await list({ statuses: [] })).toBe("");
      expect(await list({ after: "gone" })).toBe("");
      expect([await store.countQueued("default", 9), await store.countQueued("default", 2)]).toEqual([4, 2]);
    });

    test("does not count the runs that wait behind an approval", async () => {
      const { store } = await setUp();
      const lease = await begin(store, "asks", { sessionId: "s" });
      await store.enqueue(newRun("behind", { sessionId: "s" }));
      expect(await store.countQueued("default", 9)).toBe(1);
      const approvals = [approval("a", "asks", Number.MAX_SAFE_INTEGER)];
      await store.write(lease, ending(1, { status: "suspended" }, { waits: approvals }));
      expect(await store.countQueued("default", 9)).toBe(0);
    });

    test("creates a run once, and gives it to one claimant, whoever races", async () => {
      const { store, other } = await setUp();
      const race = (count, act) => Promise.all(range(count).map((n) => act(n % 2 ? store : other, n)));
      const made = await race(40, (client, n) => client.enqueue(newRun(`r${n >> 2}`)));
      expect(made.filter(({ type }) => type === "created")).toHaveLength(10);
      const claimed = await race(30, (client) => claimNext(client, HOUR));
      expect(ids(claimed.filter(Boolean)).sort()).toEqual(range(10).map((n) => `r${n}`));
      const changes = await race(8, (client, n) =>
        client.enqueue(newRun(`c${n}`), { deduplicate: { key: "file:///a", value: "h1" } }),
      );
      expect(changes.filter(({ type }) => type === "created")).toHaveLength(1);
      expect(await store.countQueued("default", 9)).toBe(1);
    });

    test("runs a session one run at a time, with gapless events, whoever races", async () => {
      const { store, other } = await setUp();
      let ended = 0;
      const worker = (client) =>
        until(async () => {
          const run = await claimNext(client, HOUR);
          if (!run) return ended === 12;
          await client.write(run, write(1, { entries: [note(run.id)] }));
          await client.write(run, ending(2, DONE, { entries: [note(run.id)] }));
          ended++;
        });
      const submitted = range(12).map((n) => (n % 2 ? store : other).enqueue(newRun(`r${n}`, { sessionId: "s" })));
      await Promise.all([...submitted, ...[store, other, store].map(worker)]);
      const events = await sessionEvents(store, "s");
      const oldestFirst = ids(await store.listRuns({ limit: 99 })).reverse();
      expect(events.map(({ seq }) => seq)).toEqual(range(24).map((n) => n + 1));
      expect(events.map(({ detail }) => detail)).toEqual(oldestFirst.flatMap((id) => [id, id]));
    });

    test("fences a holder once its run is claimed again, and not before", async () => {
      const { store, other } = await setUp();
      const slow = await begin(store, "a", {}, 0);
      await store.renew([slow], leaseFor(HOUR));
      expect(await claimNext(other)).toBeUndefined();
      await store.renew([slow], leaseFor(-1));
      expect(await claimNext(other)).toMatchObject({ id: "a", attempt: 2 });
      const live = await begin(store, "b");
      const late = { entries: [note("late")] };
      const batch = [
        store.write(slow, write(1, late)),
        store.write(live, write(1)),
        store.write(slow, ending(2, DONE, late)),
      ];
      expect(await Promise.all(batch.map(faultKind))).toEqual(["fenced", "none", "fenced"]);
      expect([...(await store.renew([slow, live], leaseFor(HOUR))).keys()]).toEqual(["b"]);
      expect(await eventsOf(store, "a")).toEqual([]);
    });

    test("writes a repeated batch once, and nothing after the release", async () => {
      const { store } = await setUp();
      const lease = await begin(store, "a");
      const first = write(1, { entries: [note("one")] });
      await Promise.all([store.write(lease, first), store.write(lease, first)]);
      const last = write(2, { entries: [note("two")], usage: { ...NO_USAGE, model_calls: 2, cost_usd: null } });
      const ended = await store.write(lease, { ...last, release: { outcome: DONE } });
      expect(await store.getRun("a")).toMatchObject({ status: "completed", outcome: DONE, usage: last.usage });
      expect(await store.write(lease, { ...last, release: { outcome: DONE } })).toEqual(ended);
      expect(await faultKind(store.write(lease, write(3)))).toBe("fenced");
      expect(await eventsOf(store, "a")).toMatchObject([{ detail: "one" }, { detail: "two" }]);
    });

    test("holds a suspended run's turn until its last approval is settled", async () => {
      const { store, clock } = await setUp();
      expect(await suspended(store, clock, "p", "q")).toMatchObject({ status: "suspended" });
      await store.enqueue(newRun("b", { sessionId: "s" }));
      expect(await store.settleWait("p", YES)).toMatchObject(YES);
      expect(await store.settleWait("p", { status: "denied", decidedBy: "other" })).toMatchObject(YES);
      expect(await claimNext(store, HOUR)).toBeUndefined();
      expect(ids((await store.listApprovals({ statuses: ["pending"], limit: 9 })).items)).toEqual(["q"]);
      clock.advance(2000);
      expect(await store.settleWait("q", YES)).toMatchObject({ status: "expired" });
      const resumed = await claimNext(store, HOUR);
      expect([resumed.id, resumed.attempt, resumed.outcome]).toEqual(["a", 2, undefined]);
    });

    test("expires approvals, and says when the next thing is due", async () => {
      const { store, clock } = await setUp();
      expect(await store.expireWaits()).toBeUndefined();
      await suspended(store, clock, "p", "q");
      clock.advance(1500);
      expect(await store.expireWaits()).toBe(500);
      expect((await store.getRun("a")).status).toBe("suspended");
      clock.advance(500);
      expect(await store.expireWaits()).toBeUndefined();
      expect((await store.getRun("a")).status).toBe("queued");
    });

    test("prunes only sessions that have been idle for the whole retention", async () => {
      const { store, clock } = await setUp();
      for (const n of range(60))
        await store.createSession({ id: `empty${n}`, owner: "caller", createdAt: clock.now() });
      await store.createSession({ id: "spared", owner: "other", createdAt: clock.now() });
      const artifacts = [{ id: "x", runId: "old", kind: "output", text: "x" }];
      const last = write(1, { entries: [note("x")], artifacts, waits: [approval("p", "old", 1)] });
      await store.write(await begin(store, "old"), { ...last, release: { outcome: DONE } });
      await store.write(await begin(store, "first", { sessionId: "busy" }), ending(1, DONE));
      await store.enqueue(newRun("second", { sessionId: "busy" }));
      clock.advance(5000);
      await store.write(await begin(store, "new"), ending(1, DONE));
      expect(await store.prune(4000, "other")).toBe(61);
      expect(await store.prune(4000)).toBe(1);
      expect(ids(await store.listRuns({ limit: 9 }))).toEqual(["new", "second", "first"]);
      expect(await eventsOf(store, "old")).toEqual([]);
      expect([await store.getArtifact("old", "x"), await store.getWait("p")]).toEqual([undefined, undefined]);
    });

    test("keeps a session for its unsent message, unless nobody has tried that for a day", async () => {
      const { store, clock } = await setUp();
      const message = { id: "m", target: "t", runId: "a", event: "run.completed", body: "{}", createdAt: 1 };
      await store.write(await begin(store, "a"), ending(1, DONE, { messages: [message] }));
      clock.advance(5000);
      expect(await store.prune(1000)).toBe(0);
      await store.settleMessage(message, { retryInMs: -25 * HOUR });
      expect(await store.prune(1000)).toBe(1);
    });

    test("tells a watcher of each change, its own and another client's, once it shows", async () => {
      const { store, other, clock } = await setUp();
      // Schemas of one database share a channel.
      const [a, b] = [`a-${process.pid}`, `b-${process.pid}`];
      let heard = [];
      const stop = await store.watch((change) => heard.push(change));
      // A poll says only that anything may have changed.
      const isAbout = (change, runId) => change.runId === runId || (poolMode && change.runId === undefined);
      const hears = async (kind, runId, act) => {
        heard = [];
        const result = await act();
        await until(() => heard.some((change) => change.kind === kind && isAbout(change, runId)), `${kind} ${runId}`);
        return result;
      };
      await hears("queued", a, () => other.enqueue(newRun(a, { sessionId: "s" })));
      await hears("progress", b, () => store.enqueue(newRun(b, { sessionId: "s" })));
      const lease = await hears("progress", a, () => claimNext(other, 0));
      await hears("progress", a, () => other.write(lease, write(1)));
      await hears("cancel", a, () => other.requestCancel(a));
      await hears("queued", b, () => other.write(lease, ending(2, { status: "cancelled" })));
      await hears("progress", a, () => other.retry(a));
      const approvals = [approval("p", b, clock.now() + 1)];
      await other.write(await claimNext(other, HOUR), ending(1, SUSPENDED, { waits: approvals }));
      await hears("queued", b, () => other.settleWait("p", YES));

      let later = 0;
      await store.watch((change) => (later += change.kind === "cancel" && isAbout(change, b)));
      stop();
      heard = [];
      await other.requestCancel(b);
      await until(() => later);
      expect(heard).toEqual([]);
    });

    test("behaves as the model does under any sequence of operations", async () => {
      const { store, other, clock } = await setUp();
      let round = 0;
      const property = fc.asyncProperty(operations, async (steps) => {
        const model = new StoreModel(clock, `${round++}-`);
        for (const [index, step] of steps.entries()) await model.apply(step, index % 2 ? store : other);
        await model.compare(store);
      });
      await fc.assert(property, { seed: 6, numRuns: kind === "memory" ? 60 : poolMode ? 3 : 15 });
    });
  });
}
