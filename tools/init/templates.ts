import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { globSync } from "tinyglobby";
import { parse, parseDocument } from "yaml";
import { slug } from "../../infra/foundation/names";
import { PACKAGE_ROOT } from "../../infra/bundler/compile";
import { pathFrom } from "../../infra/bundler/manifest";
import { projectFileIn, readProject, stackFileOf } from "../../infra/config/project-file";
import { commandsOf, type Project } from "./project";

const TEMPLATES = join(PACKAGE_ROOT, "templates");

/** By absolute path. In a project that exists, the stack files go where its Pulumi.yaml has them. */
export function templatesOf(project: Project): [path: string, content: string][] {
  const theirFile = projectFileIn(project.root);
  const theirs = theirFile === undefined ? undefined : readProject(theirFile);
  return globSync("**", { cwd: TEMPLATES }).map((name) => {
    const stack = /^Pulumi\.(.+)\.yaml$/.exec(name)?.[1];
    // npm leaves a .gitignore out of a package, so no template's name starts with a full stop.
    const usual = join(project.root, name.replace(/^dot-/, "."));
    const path = name === "Pulumi.yaml" ? (theirFile ?? usual) : theirs && stack ? stackFileOf(theirs, stack) : usual;
    const content = fitted(name, readFileSync(join(TEMPLATES, name), "utf8"), project, dirname(path));
    return [path, stack && theirs?.extension === ".json" ? JSON.stringify(parse(content), null, 2) : content];
  });
}

function fitted(path: string, template: string, project: Project, folder: string): string {
  if (path === "Pulumi.yaml") return projectFile(template, project);
  // Pulumi takes an ES module's default export for the outputs, but not a CommonJS module's.
  if (path === "index.ts" && project.format === "module") return template.replace("export =", "export default");
  const installed = pathFrom(folder, join(project.root, project.installed));
  return template.replace("$schema=node_modules/switchyard", () => `$schema=${installed}`);
}

function projectFile(template: string, project: Project): string {
  const file = parseDocument(template);
  file.set("name", slug(basename(project.root)) || "switchyard");
  file.setIn(["runtime", "options", "nodeargs"], commandsOf(project).loader);
  if (project.manager.name === "pnpm") file.setIn(["runtime", "options", "packagemanager"], "pnpm");
  return file.toString();
}
