import type { BreakerRow, NoticeKind } from "../../../functions/contract/breaker";
import { column } from "./calls";
import { escaped, literal } from "./language";

export type WebhookFormat = "slack" | "teams";

/** What a notice says. Every part is an expression, so that each channel can escape it in its own way. */
export interface Notice {
  readonly title: string;
  readonly paragraphs: readonly string[];
  readonly errors?: string;
  readonly link?: string;
}

export const APP = "concat(parameters('app'), ' in ', parameters('stack'))";
const RESTART = "Restart the app";

export function noticeOf(kind: NoticeKind, read: string): Notice {
  const text = (name: keyof BreakerRow): string => `string(${column(read, name)})`;
  const time = (name: keyof BreakerRow): string => `concat(replace(take(${text(name)}, 16), 'T', ' '), ' UTC')`;
  const either = (name: keyof BreakerRow, without: string, before: string, behind: string): string =>
    `if(empty(${text(name)}), ${literal(without)}, concat(${literal(before)}, ${time(name)}, ${literal(behind)}))`;

  if (kind === "recovered") {
    return {
      title: `concat('Recovered: ', ${APP})`,
      paragraphs: [
        `concat('The circuit breaker that opened at ', ${time("openedAt")}, ' has closed. The app is working through what waited.')`,
      ],
    };
  }
  return {
    title: `concat('Circuit breaker open: ', ${APP})`,
    paragraphs: [
      `concat('It opened at ', ${time("openedAt")}, ': ', ${text("reason")}, '. The app is being stopped, and keeps its place.')`,
      either(
        "keptUntil",
        "Its messages wait in their subscription.",
        "The hub keeps the unread events until about ",
        "; after that they are lost.",
      ),
      either(
        "resumeAt",
        "It stays stopped until someone restarts it.",
        "It tries again by itself at ",
        ", and you get one more notice when it has recovered.",
      ),
    ],
    errors: text("errors"),
    link: `concat(parameters('page'), '&t=', ${text("token")})`,
  };
}

export function mailBody({ title, paragraphs, errors, link }: Notice): object {
  const content = [
    '<div style="font: 15px/1.5 system-ui, sans-serif; max-width: 40em">',
    `<h2>@{${escaped(title)}}</h2>`,
    ...paragraphs.map((paragraph) => `<p>@{${escaped(paragraph)}}</p>`),
    errors
      ? `<p>Last errors:</p><pre style="white-space: pre-wrap; background: #f4f4f4; color: #222; padding: 12px">@{${escaped(errors)}}</pre>`
      : "",
    link
      ? `<p><a href="@{${escaped(link)}}">${RESTART}</a> once its downstream is mended. The link asks before it acts.</p>`
      : "",
    "</div>",
  ].join("");
  return {
    message: {
      subject: `@{${title}}`,
      body: { contentType: "HTML", content },
      toRecipients: "@parameters('recipients')",
    },
    saveToSentItems: false,
  };
}

export function webhookBody(format: WebhookFormat, { title, paragraphs, errors, link }: Notice): object {
  const parts = [title, ...paragraphs, ...(errors ? [errors] : [])];
  if (format === "slack") {
    const lines = parts.map((part) => `@{${escaped(part, "&<>")}}`);
    return { text: [...lines, ...(link ? [`<@{${escaped(link, "&")}}|${RESTART}>`] : [])].join("\n") };
  }
  const card = {
    type: "AdaptiveCard",
    version: "1.4",
    // A TextRun, unlike a TextBlock, is not read as Markdown.
    body: parts.map((part) => ({
      type: "RichTextBlock",
      inlines: [{ type: "TextRun", text: `@{${part}}`, weight: part === title ? "Bolder" : "Default" }],
    })),
    actions: link ? [{ type: "Action.OpenUrl", title: RESTART, url: `@{${link}}` }] : [],
  };
  return { type: "message", attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content: card }] };
}

/** A Teams workflow's URL is a Power Platform one; every other service speaks Slack's format. */
export function webhookFormat(url: string): WebhookFormat {
  return /\.(logic\.azure\.com|powerplatform\.com|office\.com)$/.test(new URL(url).hostname) ? "teams" : "slack";
}
