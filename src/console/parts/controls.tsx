import type { ComponentChildren, TargetedSubmitEvent } from "preact";
import { useState } from "preact/hooks";
import { type Resource, useViewer } from "../hooks.ts";
import { go, linkWith, type Place } from "../router.ts";
import { Loaded } from "./states.tsx";

type Choices = readonly (readonly [value: string, label: string])[];

/** A handler for `onSubmit`, which is given the form's values. */
export function submitted(handle: (values: FormData, form: HTMLFormElement) => void) {
  return (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    handle(new FormData(event.currentTarget), event.currentTarget);
  };
}

/** Sets one parameter of the address, so that a filtered view can be linked to. */
export function Filter(props: { name: string; label: string; choices: Choices; query: Place["query"] }) {
  const { name, label, choices, query } = props;
  return (
    <select
      aria-label={label}
      value={query[name] ?? ""}
      onChange={(event) => go(linkWith({ [name]: event.currentTarget.value }))}
    >
      {choices.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function AgentFilter({ query }: Pick<Place, "query">) {
  const { agents } = useViewer();
  if (agents.length < 2 && !query.agent) return null;
  const choices: Choices = [["", "All agents"], ...agents.map(({ name }) => [name, name] as const)];
  return <Filter name="agent" label="Agent" choices={choices} query={query} />;
}

export function Tabs({ label, choices, query }: { label: string; choices: Choices; query: Place["query"] }) {
  return (
    <nav class="tabs" aria-label={label}>
      {choices.map(([view, text]) => (
        <a key={view} href={linkWith({ view })} aria-current={view === (query.view ?? "") ? "true" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}

export function Pages(props: { next: string | null; query: Place["query"]; labels?: readonly [string, string] }) {
  const { next, query, labels: [first, following] = ["First page", "Next page"] } = props;
  if (!next && !query.after) return null;
  return (
    <nav class="row pages" aria-label="Pages">
      {query.after && (
        <a class="button" href={linkWith({})}>
          {first}
        </a>
      )}
      {next && (
        <a class="button" href={linkWith({ after: next })}>
          {following}
        </a>
      )}
    </nav>
  );
}

interface CardsProps<Page> extends Pick<Place, "query"> {
  readonly page: Resource<Page>;
  readonly empty: ComponentChildren;
  cardsOf(page: Page): ComponentChildren[];
}

export function Cards<Page extends { next: string | null }>({ page, query, empty, cardsOf }: CardsProps<Page>) {
  return (
    <Loaded resource={page}>
      {(data) => {
        const cards = cardsOf(data);
        return (
          <>
            {cards.length > 0 ? cards : empty}
            <Pages next={data.next} query={query} />
          </>
        );
      }}
    </Loaded>
  );
}

/** For what cannot be undone: the first press only changes the label. */
export function ConfirmButton({ label, confirm, onConfirm }: { label: string; confirm: string; onConfirm(): void }) {
  const [isArmed, setArmed] = useState(false);
  const press = (event: MouseEvent): void => {
    // The second half of a double click is no confirmation.
    if (event.detail > 1) return;
    if (isArmed) onConfirm();
    setArmed(!isArmed);
  };
  return (
    <button type="button" class={isArmed ? "danger" : ""} onClick={press} onBlur={() => setArmed(false)}>
      {isArmed ? confirm : label}
    </button>
  );
}
