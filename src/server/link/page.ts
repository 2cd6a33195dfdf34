import type { Approval } from "../../runs/run.ts";
import type { ListedApproval } from "../../runs/store.ts";
import { exactArguments } from "../../runs/views.ts";
import { printable, visible } from "../../util/terminal.ts";
import { isoTime } from "../../util/text.ts";
import { type Field, fieldsOf } from "../answer-fields.ts";
import { Html, html } from "./html.ts";

const STYLE = `
:root { color-scheme: light dark; --page: #f5f5f3; --card: #fff; --text: #1c1c1a; --quiet: #5e5e59; --line: #c9c9c3;
  --yes: #1a6b3c; --on-yes: #fff; --no: #b0261c }
@media (prefers-color-scheme: dark) { :root { --page: #141413; --card: #212120; --text: #ececea; --quiet: #a8a8a2;
  --line: #4c4c48; --yes: #63c78c; --on-yes: #0b2214; --no: #ff9188 } }
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--text); font: 1rem/1.45 system-ui, sans-serif }
main { max-width: 40rem; margin: auto; padding: 1.5rem 1rem 3rem; overflow-wrap: anywhere }
h1 { margin: 0 0 .25rem; font-size: 1.4rem }
h2 { margin: 0; font-size: 1.1rem; white-space: pre-wrap }
p { margin: 0 0 1rem }
small, .quiet { display: block; color: var(--quiet); font-size: .875rem; font-weight: 400 }
section { margin: 1rem 0; padding: 1rem; border: 1px solid var(--line); border-radius: .75rem; background: var(--card) }
pre, code { font: .875rem/1.45 ui-monospace, monospace }
h2 code { font-size: inherit; font-weight: inherit }
pre { margin: .75rem 0; padding: .75rem; border-radius: .5rem; background: var(--page); white-space: pre-wrap }
.field { display: block; margin: .75rem 0; font-weight: 600 }
.field :is(input, select, textarea) { display: block; width: 100%; min-height: 2.75rem; margin-top: .25rem; padding: .5rem;
  border: 1px solid var(--quiet); border-radius: .5rem; background: var(--card); color: inherit; font: inherit; font-weight: 400 }
.choices { display: flex; gap: .75rem; margin: 1rem 0 0; padding: 0; border: 0 }
.choices > * { flex: 1; display: flex; gap: .5rem; align-items: center; justify-content: center; min-height: 3rem;
  border: 1px solid; border-radius: .5rem; background: none; color: var(--yes); font: inherit; font-weight: 600; cursor: pointer }
.choices > .denied { color: var(--no) }
.choices > button:not(.denied) { border-color: var(--yes); background: var(--yes); color: var(--on-yes) }
[role=alert] { padding: .75rem; border: 1px solid; border-radius: .5rem; color: var(--no) }
`;

const HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": [
    "default-src 'none'",
    `style-src 'sha256-${Bun.CryptoHasher.hash("sha256", STYLE, "base64")}'`,
    "img-src data:",
    "form-action 'self'",
    "frame-ancestors 'none'",
    "base-uri 'none'",
  ].join("; "),
  // It sends no path or query. `no-referrer` would make the form's Origin null, which the listener refuses.
  "referrer-policy": "strict-origin",
  "x-robots-tag": "noindex",
};

function page(status: number, title: string, content: Html): Response {
  const { text } = html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title><link rel="icon" href="data:,"><style>${new Html(STYLE)}</style></head>
<body><main><h1>${title}</h1>${content}</main></body></html>`;
  return new Response(text, { status, headers: HEADERS });
}

export function notice(status: number, title: string, words: string): Response {
  return page(status, title, html`<p>${words}</p>`);
}

function headingOf({ question, tool }: Approval): Html {
  return question === undefined
    ? html`<h2>Call <code>${visible(tool)}</code></h2>`
    : html`<h2>${visible(question)}</h2>`;
}

function controlOf({ name, kind, choices, schema }: Field, values: readonly string[]): Html {
  if (kind === "one" || kind === "many") {
    const options = choices.map(
      ({ label }, at) =>
        html`<option value="${`${at}`}"${values.includes(`${at}`) && html` selected`}>${label}</option>`,
    );
    return kind === "one"
      ? html`<select name="${name}"><option value="">Choose…</option>${options}</select>`
      : html`<select name="${name}" multiple>${options}</select>`;
  }
  if (kind === "number") return html`<input name="${name}" type="number" step="any" value="${values[0]}">`;
  const hint = kind === "json" && html`<small>JSON that fits <code>${printable(JSON.stringify(schema))}</code></small>`;
  return html`${hint}<textarea name="${name}" rows="2">\n${values[0]}</textarea>`;
}

function inputOf(field: Field, form: URLSearchParams): Html {
  const { name, label, description, isRequired, initial } = field;
  return html`<label class="field">${label}${!isRequired && " (optional)"}
    ${description && html`<small>${description}</small>`}
    ${controlOf(field, form.size > 0 ? form.getAll(name) : initial)}</label>`;
}

/** A lone call is decided by a button. Several are chosen one by one and sent together, since a link works once. */
function cardOf(approval: Approval, form: URLSearchParams, isAlone: boolean): Html {
  const { id, schema, question, expiresAt } = approval;
  const name = `decision.${id}`;
  const choices = Object.entries({ approved: schema ? "Answer" : "Approve", denied: "Deny" }).map(([value, label]) =>
    isAlone
      ? html`<button class="${value}" name="${name}" value="${value}">${label}</button>`
      : html`<label class="${value}"><input type="radio" required name="${name}" value="${value}"${form.get(name) === value && html` checked`}>${label}</label>`,
  );
  return html`<section>${headingOf(approval)}
    <small>Expires ${isoTime(expiresAt).slice(0, 16).replace("T", " ")} UTC</small>
    ${(question === undefined || approval.arguments !== null) && html`<pre>${exactArguments(approval)}</pre>`}
    ${schema && fieldsOf(id, schema).map((field) => inputOf(field, form))}
    <label class="field">Reason (optional)<small>The agent reads it if you deny.</small>
      <textarea name="reason.${id}" rows="2">\n${form.get(`reason.${id}`) ?? ""}</textarea></label>
    <div class="choices" role="group" aria-label="Decision">${choices}</div></section>`;
}

/** `refused` is a form that decided nothing, which is shown again as it was filled in. */
export function decisionPage(
  approvals: readonly [ListedApproval, ...ListedApproval[]],
  refused?: { readonly form: URLSearchParams; readonly problem: string },
): Response {
  const [{ agent, runId }] = approvals;
  const isAlone = approvals.length === 1;
  const form = refused?.form ?? new URLSearchParams();
  return page(
    refused ? 400 : 200,
    `${agent} needs ${isAlone ? "a decision" : `${approvals.length} decisions`}`,
    html`<p class="quiet">Run ${runId}</p>
    ${refused && html`<p role="alert">Nothing was decided: ${printable(refused.problem)}</p>`}
    <form method="post">${approvals.map((approval) => cardOf(approval, form, isAlone))}
    ${!isAlone && html`<div class="choices"><button>Send the decisions</button></div>`}</form>`,
  );
}

export function receiptPage(decided: readonly Approval[]): Response {
  const cards = decided.map((approval) => {
    const { status, decidedBy = "link" } = approval;
    const words = `This was ${status}${decidedBy === "link" ? "" : ` by ${decidedBy}`}.`;
    return html`<section>${headingOf(approval)}<small>${status === "expired" ? "This has expired." : words}</small></section>`;
  });
  return page(200, "Decided", html`<p class="quiet">You can close this page. Its link no longer works.</p>${cards}`);
}
