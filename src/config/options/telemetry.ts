import { isLoopbackHost } from "../../net/address.ts";
import type { NotifyTarget } from "../../runs/run.ts";
import { LEVELS } from "../../telemetry/event.ts";
import { percentDecoded } from "../../util/text.ts";
import { parseTraceparent } from "../../util/trace.ts";
import { JOBS, MODES, RUNNERS, SERVICES } from "../commands.ts";
import { attempt, BadValue, quote } from "../findings.ts";
import { headers, readHeader } from "../values/credentials.ts";
import { hasReference, literalSecret, readSecretFile } from "../values/references.ts";
import { boolean, type Kind, oneOf, path, scalar, text, textOf, writableFile } from "../values/scalars.ts";
import { COMMAS, list, located, record, refine } from "../values/shapes.ts";
import { httpUrl, parseHttpUrl, UNRESOLVED_URL } from "../values/url.ts";
import { type Options, sharing } from "./option.ts";

const address = scalar({
  hint: "[HOST]:PORT",
  schema: { type: ["string", "integer"] },
  standIn: ":0",
  parse(value) {
    const [, ipv6, name, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(value) ?? [];
    if (!(Number(port) <= 65535))
      throw new BadValue(`${quote(value)} is not an address such as 127.0.0.1:9090 or :9090`);
    return { host: ipv6 ?? (name === undefined ? "127.0.0.1" : name || "0.0.0.0"), port: Number(port) };
  },
});

const traceparent = scalar({
  hint: "HEADER",
  standIn: `00-${"1".repeat(32)}-${"1".repeat(16)}-01`,
  parse(value) {
    if (!parseTraceparent(value)) throw new BadValue(`${quote(value)} is not a W3C traceparent`);
    return value;
  },
});

const webhook: typeof httpUrl = {
  ...httpUrl,
  read(raw, site) {
    const url = httpUrl.read(raw, site);
    // A URL that only this machine can reach gives nothing away.
    if (!hasReference(textOf(raw), site) && !isLoopbackHost(url.hostname)) throw literalSecret("webhook_url");
    return url;
  },
};

const webhookFile = refine(path("FILE"), (file, site) =>
  parseHttpUrl(site.findings.resolves ? readSecretFile(file, site) : UNRESOLVED_URL, site),
);

const NOTIFY_EVENTS = ["run.completed", "run.failed", "approval.requested", "budget.exhausted"] as const;

const notifyTarget = refine(
  record({
    url: webhook,
    url_file: webhookFile,
    events: list(oneOf(NOTIFY_EVENTS), COMMAS),
    format: oneOf(["json", "slack", "slack-markdown"]),
    headers,
  }),
  ({ url, url_file, events = NOTIFY_EVENTS, format = "json", headers = {} }, site): NotifyTarget => {
    const href = (url ?? url_file)?.href;
    if (!href || (url && url_file)) throw new BadValue("needs either url or url_file");
    if (events.length === 0) throw new BadValue("events is empty, so nothing would be sent");
    site.findings.secrets.add(href);
    return { url: href, credentials: { headers }, events, format };
  },
);

export const TELEMETRY = {
  "log-format": { kind: oneOf(["json", "text"]), help: "When unset, text on a terminal, else json" },
  "log-level": {
    kind: oneOf(LEVELS),
    default: "info",
    reloads: true,
    ofProcess: true,
    help: "The least level that is logged",
  },
  "log-content": {
    kind: boolean,
    default: "false",
    uses: [...RUNNERS, "run cancel"],
    help: "Log prompts and tool content too",
  },
  "metrics-addr": {
    kind: address,
    alias: "health-addr",
    uses: ["once", ...SERVICES],
    help: "Where to serve /metrics, /healthz and /readyz",
  },
  "health-file": { kind: writableFile, uses: ["once", ...SERVICES], help: "A file kept fresh for --health-check" },
  "report-file": { kind: writableFile, uses: JOBS, help: "Write the outcome and each agent's usage to this file" },
  traceparent: {
    kind: traceparent,
    uses: [...MODES, "run", "chat", "eval run"],
    help: "The W3C trace context that runs continue",
  },
  notify: {
    kind: list(located(notifyTarget)),
    layers: ["file"],
    uses: RUNNERS,
    portable: true,
    reloads: true,
    help: "Webhooks for results, failures, approval requests and spent budgets",
  },
} satisfies Options;

const pairs = refine(text("KEY=VALUE,…"), (value) =>
  value
    .split(",")
    .filter((pair) => pair.trim())
    .map((pair) => {
      const [key, item] = pair.split(/=(.*)/s).map((part) => percentDecoded(part.trim()));
      if (!key || item === undefined) throw new BadValue("expected KEY=VALUE pairs with commas between them");
      return [key, item] as const;
    }),
);

/** Headers that route traces, where any other may be a vendor's name for its key. */
const ROUTING_HEADER =
  /(dataset|org-?id|tenant|project|stream|application|subsystem|service|environment)([-_](id|name))?$/i;

const otlpHeaders = refine(pairs, (entries, site) =>
  Object.fromEntries(
    entries.map(([name, value]) => {
      if (value && !ROUTING_HEADER.test(name)) site.findings.secrets.add(value);
      return [name.toLowerCase(), readHeader(name, value, site)];
    }),
  ),
);

/** `host:4317` is how gRPC names a collector. */
const collector = refine(text("URL"), (value, site) =>
  /^[\w.-]+:\d+$/.test(value) ? ("grpc" as const) : parseHttpUrl(value, site),
);

/** These variables are often set for a whole cluster. As their specification says, a bad value warns and is ignored. */
function lenient<T>(kind: Kind<T>): Kind<T | null> {
  return {
    hint: kind.hint,
    schema: kind.schema,
    read(raw, site) {
      const problems: string[] = [];
      const own = { ...site, findings: { ...site.findings, problems } };
      const value = attempt(own, () => kind.read(raw, own));
      site.findings.warnings.push(...problems.map((problem) => `${problem}; it is ignored`));
      return value ?? null;
    },
  };
}

const EXPORTERS = ["otlp", "none", "console", "logging", "zipkin", "jaeger", "otlp/stdout"] as const;

export const OPEN_TELEMETRY = sharing({ uses: RUNNERS, foreign: true }, {
  "otel-endpoint": {
    kind: lenient(collector),
    variables: ["OTEL_EXPORTER_OTLP_ENDPOINT"],
    help: "The collector's base URL; traces go to /v1/traces under it",
  },
  "otel-traces-endpoint": {
    kind: lenient(collector),
    variables: ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"],
    help: "The full URL for traces",
  },
  "otel-headers": {
    kind: lenient(otlpHeaders),
    secret: true,
    variables: ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"],
    help: "Headers for the collector",
  },
  "otel-protocol": {
    kind: lenient(oneOf(["http/json", "http/protobuf", "grpc"])),
    variables: ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"],
    help: "Traces are always JSON over HTTP; grpc turns them off, with a warning",
  },
  "otel-service-name": {
    kind: lenient(text("NAME")),
    variables: ["OTEL_SERVICE_NAME"],
    help: "service.name; the agent's name when unset",
  },
  "otel-resource-attributes": {
    kind: lenient(pairs),
    variables: ["OTEL_RESOURCE_ATTRIBUTES"],
    help: "Resource attributes",
  },
  "otel-traces-exporter": {
    kind: lenient(list(oneOf(EXPORTERS), COMMAS)),
    variables: ["OTEL_TRACES_EXPORTER"],
    help: "Traces are off if it is set and does not name otlp",
  },
  "otel-sdk-disabled": {
    kind: lenient(oneOf(["true", "false"])),
    variables: ["OTEL_SDK_DISABLED"],
    help: "true turns traces off",
  },
} satisfies Options);
