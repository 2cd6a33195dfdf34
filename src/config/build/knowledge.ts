import { basename } from "node:path";
import type { AgentConfig } from "../config.ts";
import { attempt, once } from "../findings.ts";
import type { Settings } from "../settings.ts";
import { readLastingFile } from "../sources/text-file.ts";
import type { Tuning } from "../tuning.ts";
import { UNRESOLVED_PATH } from "../values/references.ts";
import { refuseHeldSecrets } from "./texts.ts";

function pathsOf(settings: Settings, name: "context" | "skills"): string[] {
  return [...new Set(settings.get(name))].filter((path) => path !== UNRESOLVED_PATH);
}

/** The files are joined, each under its name alone, so that the prefix is the same wherever they lie. */
function readContext(settings: Settings, { hardline }: Tuning): string | undefined {
  const site = settings.site("context");
  const texts = pathsOf(settings, "context").flatMap((path) => {
    settings.findings.files.add(path);
    const text = once(settings.findings, `context ${path}`, () =>
      attempt(site, () => readLastingFile(path))?.replace(/\r\n?/g, "\n"),
    );
    const inFile = { ...site, where: `${site.where}: ${path}` };
    refuseHeldSecrets(text, inFile, settings, hardline.deny_held_credentials_from_length);
    return text?.trim() ? `<context file=${JSON.stringify(basename(path))}>\n${text.trim()}\n</context>` : [];
  });
  return texts.join("\n\n") || undefined;
}

async function readSkills(settings: Settings): Promise<AgentConfig["skills"]> {
  const roots = pathsOf(settings, "skills");
  if (roots.length === 0) return undefined;
  const reader = await import("../sources/skills.ts");
  const site = settings.site("skills");
  const skills = attempt(site, () => reader.readSkills(roots, site));
  return skills?.length ? skills : undefined;
}

export async function buildKnowledge(
  settings: Settings,
  tuning: Tuning,
  hasStore: boolean,
): Promise<Pick<AgentConfig, "context" | "skills" | "memory" | "recall" | "makesSchedules">> {
  for (const name of ["memory", "recall", "enable-schedules"] as const) {
    if (settings.get(name) && !hasStore) settings.report(name, "needs a store that outlasts the run; set --store");
  }
  return {
    context: readContext(settings, tuning),
    skills: await readSkills(settings),
    memory: settings.get("memory"),
    recall: settings.get("recall"),
    makesSchedules: settings.get("enable-schedules"),
  };
}
