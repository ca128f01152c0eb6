/** The HTTP client. Paths are relative, so the page works under any prefix. */

export class AuthorizationError extends Error {}

/** Session storage is cleared when the tab closes. */
export const tokenStore = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  clear: () => sessionStorage.removeItem("token"),
};

async function sendRequest(path, options = {}) {
  const headers = {
    Authorization: `Bearer ${encodeURIComponent(tokenStore.get())}`,
    "Content-Type": "application/json",
  };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service is unreachable. Check the connection, and try again.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new AuthorizationError("That token is not valid.");
  const { detail } = await response.json().catch(() => ({ detail: `HTTP ${response.status}` }));
  throw response.status === 403 ? new AuthorizationError(detail) : new Error(detail);
}

export const fetchCameras = async () => (await sendRequest("cameras")).json();

export const fetchCrop = async (id) => (await sendRequest(`crops/${id}`)).blob();

export async function searchGallery(query) {
  const response = await sendRequest("search", { method: "POST", body: JSON.stringify(query) });
  // A Number would round a 64-bit track id, so its digits are kept as a string.
  const reviveTrackId = (key, value, context) =>
    key === "track" && typeof value === "number" ? (context?.source ?? value) : value;
  return JSON.parse(await response.text(), reviveTrackId);
}

export function encodeBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
