import type { NotifyTarget } from "../../runs/run.ts";
import type { TelemetryConfig } from "../config.ts";
import type { Settings } from "../settings.ts";
import { checkRoute, routeProblems } from "./remote.ts";
import { publicUrlOf } from "./serving.ts";

/** Traces that cannot be sent are turned off with a warning, and never stop a job. */
function otlpOf(settings: Settings): TelemetryConfig["otlp"] {
  const base = settings.get("otel-endpoint");
  const full = settings.get("otel-traces-endpoint");
  const option = full ? "otel-traces-endpoint" : "otel-endpoint";
  const given = full ?? base;
  const exporters = settings.get("otel-traces-exporter") ?? ["otlp"];
  if (!given || settings.get("otel-sdk-disabled") === "true" || exporters.includes("none")) return undefined;
  if (!exporters.includes("otlp")) {
    settings.warn("otel-traces-exporter", "traces are off, as otlp is the only exporter");
    return undefined;
  }
  if (given === "grpc" || settings.get("otel-protocol") === "grpc") {
    settings.warn(given === "grpc" ? option : "otel-protocol", "traces are off, as they need OTLP over HTTP");
    return undefined;
  }
  const url = full ? given : new URL(`${given.origin}${given.pathname.replace(/\/+$/, "")}/v1/traces${given.search}`);
  const remote = { url: url.href, credentials: { headers: settings.get("otel-headers") ?? {} } };
  const [problem] = routeProblems(remote, settings.site(option), settings);
  if (problem) {
    settings.findings.warnings.push(`${problem}; until then, traces are off`);
    return undefined;
  }
  const attributes = Object.fromEntries(settings.get("otel-resource-attributes") ?? []);
  const service = settings.get("otel-service-name") ?? attributes["service.name"] ?? settings.get("agent-name");
  return { ...remote, resource: { ...attributes, "service.name": service } };
}

export function logFormatOf(settings: Settings, stderrIsTerminal: boolean): TelemetryConfig["logFormat"] {
  return settings.get("log-format") ?? (stderrIsTerminal ? "text" : "json");
}

export function buildTelemetry(settings: Settings, stderrIsTerminal: boolean): TelemetryConfig {
  return {
    logFormat: logFormatOf(settings, stderrIsTerminal),
    logLevel: settings.get("log-level"),
    logContent: settings.get("log-content"),
    metricsAddr: settings.get("metrics-addr"),
    healthFile: settings.get("health-file"),
    reportFile: settings.get("report-file"),
    traceparent: settings.get("traceparent"),
    otlp: otlpOf(settings),
  };
}

export function buildNotify(settings: Settings): NotifyTarget[] {
  return (settings.get("notify") ?? []).map(({ site, ...target }) => {
    checkRoute(target, site, settings);
    return { ...target, publicUrl: publicUrlOf(settings) };
  });
}
