import * as pulumi from "@pulumi/pulumi";
import { type AppCode, bundleApp } from "../bundler/bundle";
import { projectRoot, storeProviderModule } from "../bundler/project";
import type * as deployer from "./deploy/publish";

interface Inputs {
  readonly siteId: string;
  readonly hash: string;
  readonly folder: string;
  readonly deployer: string;
}

// Pulumi serialises this into the stack's state, so it captures nothing and leaves the work to a file that it loads.
const provider = {
  async create(inputs: Inputs) {
    const folder = `${process.cwd()}/${inputs.folder}`;
    // eslint-disable-next-line @typescript-eslint/no-require-imports
    const { deploy } = require(`${folder}/${inputs.deployer}.cjs`) as typeof deployer;
    await deploy(inputs.siteId, `${folder}/${inputs.hash}.zip`);
    return { id: "code", outs: { siteId: inputs.siteId, hash: inputs.hash } };
  },
  async update(_id: string, _stored: unknown, inputs: Inputs) {
    return { outs: (await this.create(inputs)).outs };
  },
  diff(_id: string, stored: Pick<Inputs, "siteId" | "hash">, inputs: Inputs) {
    return Promise.resolve({ changes: stored.siteId !== inputs.siteId || stored.hash !== inputs.hash });
  },
};

/** An app's code. It is sent again only when the zip or the app is another. */
export class CodeDeployment extends pulumi.dynamic.Resource {
  constructor(
    name: string,
    siteId: pulumi.Input<string>,
    { code, hostJson }: { readonly code: AppCode; readonly hostJson: pulumi.Input<object> },
    opts: pulumi.CustomResourceOptions,
  ) {
    const { folder, hash: deployer } = storeProviderModule("infra/hosting/deploy/publish");
    const hash = pulumi.output(hostJson).apply((host) => bundleApp(projectRoot(), code, host).hash);
    const inputs = { siteId, hash, folder, deployer };
    super(provider, name, inputs, opts, "switchyard", "CodeDeployment");
  }
}
