/** What a handler can import from "switchyard". */
export type {
  BatchHandler,
  EventHandler,
  Failed,
  HandlerContext,
  Item,
  Message,
  MessageHandler,
  Probe,
  Properties,
  StreamEvent,
} from "./contract/handler";
export { OutageError, PermanentError } from "./runtime/errors";
