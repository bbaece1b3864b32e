import { fromStackFile } from "./program";

export = fromStackFile();
