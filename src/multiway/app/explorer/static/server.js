// Requests to the explorer's server. The addresses are relative, so they carry the token.

async function send(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The explorer has stopped. Start it again to go on.");
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? "The explorer could not do that; its terminal shows why.");
}

const post = (path, body, signal) => send(path, { method: "POST", body, signal });

export const start = async () => (await send("start")).json();

export const ask = async (path, request, signal) =>
  (await post(path, JSON.stringify(request), signal)).json();

export async function upload(content, name) {
  const path = name === undefined ? "upload" : `upload?${new URLSearchParams({ name })}`;
  return (await post(path, content)).json();
}

export async function download(request, name) {
  const file = await (await post("download", JSON.stringify(request))).blob();
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(file);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

let running = 0;

/** Show that the page is busy until `work` is done. */
export async function busy(work) {
  document.body.classList.toggle("busy", ++running > 0);
  try {
    return await work;
  } finally {
    document.body.classList.toggle("busy", --running > 0);
  }
}
