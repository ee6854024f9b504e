// Sets the server up through its API, as an admin.

export class Client {
  constructor(url, token, tenant) {
    Object.assign(this, { url, token, tenant });
  }

  /** A path starts at the tenant unless it has a `/` first. */
  async text(method, path, body, type = "application/json") {
    const whole = path.startsWith("/") ? path : `/v1/tenants/${this.tenant}/${path}`;
    const headers = { authorization: `Bearer ${this.token}`, "content-type": type };
    const response = await fetch(this.url + whole, { method, headers, body });
    const text = await response.text();
    if (!response.ok) throw new Error(`${response.status} for ${method} ${path}: ${text}`);
    return text;
  }

  async send(method, path, json) {
    return JSON.parse((await this.text(method, path, json && JSON.stringify(json))) || "null");
  }

  get(path) {
    return this.send("GET", path);
  }

  /** Each event is `[stream, type, data]`. */
  append(...events) {
    const streams = events.map(([stream, type, data]) => ({ stream, events: [{ type, data }] }));
    return this.send("POST", "append", { streams });
  }

  deploy(name, script) {
    return this.text("PUT", `projections/${name}`, script, "text/javascript");
  }

  async newToken(...scopes) {
    return this.send("POST", "/v1/tokens", { tenant: this.tenant, scopes });
  }
}
