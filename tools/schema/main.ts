/** `npm run schema` */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../infra/hosting/compile";
import { stackSchema } from "./stack-schema";

writeFileSync(join(PACKAGE_ROOT, "stack.schema.json"), `${JSON.stringify(stackSchema(), null, 2)}\n`);
