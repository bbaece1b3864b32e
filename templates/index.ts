import { fromStackFile } from "switchyard/infra";

export = fromStackFile();
