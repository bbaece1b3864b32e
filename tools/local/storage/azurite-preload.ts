import { endWithParent } from "../../processes";

endWithParent();
