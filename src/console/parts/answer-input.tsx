import type { Field } from "../../server/answer-fields.ts";

function Choices({ name, kind, choices, initial, isRequired }: Field) {
  return (
    <div class="row">
      {choices.map(({ label }, place) => {
        const shared = { name, value: place, defaultChecked: initial.includes(String(place)) };
        return (
          <label key={place} class="choice">
            <input {...shared} {...(kind === "one" ? { type: "radio", required: isRequired } : { type: "checkbox" })} />
            {label}
          </label>
        );
      })}
    </div>
  );
}

function Entry({ name, kind, initial, isRequired, schema }: Field) {
  const shared = { name, required: isRequired, defaultValue: initial[0] };
  if (kind === "json") return <textarea {...shared} class="code" placeholder="JSON" />;
  if (kind === "number") {
    const [min, max] = [schema.minimum, schema.maximum].map((bound) => JSON.stringify(bound));
    return <input {...shared} type="number" step={schema.type === "integer" ? 1 : "any"} min={min} max={max} />;
  }
  if (schema.format === "date") return <input {...shared} type="date" />;
  if (schema.format === "email") return <input {...shared} type="email" />;
  if (schema.format === "uri") return <input {...shared} type="url" />;
  return <textarea {...shared} rows={1} />;
}

export function AnswerInput({ field }: { field: Field }) {
  const caption = (
    <>
      {field.label}
      {!field.isRequired && <span class="muted"> (optional)</span>}
      {field.description && <small>{field.description}</small>}
    </>
  );
  if (field.kind === "one" || field.kind === "many") {
    return (
      <fieldset class="field">
        <legend>{caption}</legend>
        <Choices {...field} />
      </fieldset>
    );
  }
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: Entry is the control.
    <label class="field">
      <span>{caption}</span>
      <Entry {...field} />
    </label>
  );
}
