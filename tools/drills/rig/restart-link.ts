import type { Mail } from "../../local/cloud";

function attribute(html: string, name: string): string {
  const value = new RegExp(` ${name}="([^"]*)"`).exec(html)?.[1];
  if (!value) throw new Error(`There is no ${name} in: ${html}`);
  return value.replaceAll("&amp;", "&");
}

/** Opens the link in a mail, as a person or a mail scanner would. Returns what pressing the page's button does. */
export async function openRestartLink({ html }: Mail): Promise<() => Promise<number>> {
  const form = attribute(await (await fetch(attribute(html, "href"))).text(), "action");
  return async () => {
    const response = await fetch(form, { method: "POST" });
    await response.text();
    return response.status;
  };
}
