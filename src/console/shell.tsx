import type { ComponentType } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { type Body, notices, request } from "./api.ts";
import { useAction, useApi, useViewer, type Viewer } from "./hooks.ts";
import { Icon, type IconName } from "./parts/icon.tsx";
import { Empty, Problem, Screen } from "./parts/states.tsx";
import { link, type Place, usePlace } from "./router.ts";
import { RunScreen } from "./run/screen.tsx";
import { Agents } from "./screens/agents.tsx";
import { Chat } from "./screens/chat.tsx";
import { INBOX_PAGE, Inbox } from "./screens/inbox.tsx";
import { Notes } from "./screens/notes.tsx";
import { Runs } from "./screens/runs.tsx";
import { Schedules } from "./screens/schedules.tsx";
import { Spend } from "./screens/spend.tsx";
import { Start } from "./screens/start.tsx";

interface Section {
  readonly name: IconName;
  readonly label: string;
  readonly Page: ComponentType<Place>;
  isFor(viewer: Viewer): boolean;
}

const canStart = ({ startable }: Viewer): boolean => startable.length > 0;
const mayChange = (viewer: Viewer): boolean => viewer.mayChange;
const RunsOrRun = (place: Place) =>
  place.id ? <RunScreen key={place.id} {...place} id={place.id} /> : <Runs {...place} />;

const SECTIONS: readonly Section[] = [
  { name: "inbox", label: "Inbox", Page: Inbox, isFor: (viewer) => viewer.mayDecide },
  { name: "runs", label: "Runs", Page: RunsOrRun, isFor: () => true },
  { name: "start", label: "New run", Page: Start, isFor: canStart },
  { name: "chat", label: "Chat", Page: Chat, isFor: canStart },
  { name: "agents", label: "Agents", Page: Agents, isFor: () => true },
  { name: "schedules", label: "Schedules", Page: Schedules, isFor: mayChange },
  { name: "notes", label: "Notes", Page: Notes, isFor: mayChange },
  { name: "spend", label: "Spend", Page: Spend, isFor: mayChange },
];

function Missing() {
  return (
    <Screen title="Not found">
      <Empty title="There is no such page for you">Pick one from the menu.</Empty>
    </Screen>
  );
}

function Waiting() {
  const { data } = useApi<Body<"ApprovalList">>(`approvals?limit=${INBOX_PAGE}`);
  if (!data?.approvals.length) return null;
  return (
    <span class="count">
      {data.approvals.length}
      {data.next && "+"}
      <span class="unseen"> waiting</span>
    </span>
  );
}

function Account() {
  const { me } = useViewer();
  const action = useAction();
  const isAnonymous = me.name === "anonymous";
  const signOut = async (): Promise<void> => {
    await request("logout", { method: "POST" });
    notices.dispatchEvent(new Event("signedOut"));
  };
  return (
    <div class="account">
      <span class="clip">
        {me.name} <span class="muted">· {me.role}</span>
      </span>
      {!(isAnonymous && me.role === "operator") && (
        <button type="button" class="quiet" onClick={() => action.run(signOut)}>
          {isAnonymous ? "Sign in" : "Sign out"}
        </button>
      )}
      <Problem error={action.error} />
    </div>
  );
}

export function Shell() {
  const viewer = useViewer();
  const place = usePlace();
  const main = useRef<HTMLElement>(null);
  const sections = SECTIONS.filter((section) => section.isFor(viewer));
  const current = place.screen ? sections.find(({ name }) => name === place.screen) : sections[0];
  const Page = current?.Page ?? Missing;
  // As after a page load: a screen reader starts at the new screen, and Tab goes on from there.
  useEffect(() => {
    if (!main.current?.contains(document.activeElement)) main.current?.focus({ preventScroll: true });
    if (current?.name !== "chat") scrollTo(0, 0);
  }, [place.screen, place.id, place.query.after]);
  return (
    <div class="shell">
      <header>
        <a class="brand" href="#/">
          <Icon name="logo" /> agentd
        </a>
        <nav aria-label="Sections">
          {sections.map(({ name, label }) => (
            <a key={name} href={link(name)} aria-current={name === current?.name ? "page" : undefined}>
              <Icon name={name} /> {label} {name === "inbox" && <Waiting />}
            </a>
          ))}
        </nav>
        <Account />
      </header>
      <main ref={main} tabIndex={-1}>
        <Page {...place} screen={current?.name ?? ""} />
      </main>
    </div>
  );
}
