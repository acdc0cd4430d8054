// Pages written by the binary in $CMDSIM, opened in the Chromium that is on the path.

import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const root = fileURLToPath(new URL("../..", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "cmdsim-page-"));
let files = 0;
process.on("exit", () => rmSync(folder, { recursive: true }));

export function launch() {
  return chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
}

export function scenario(fields) {
  const path = join(folder, `s${files++}.ron`);
  writeFileSync(path, `Scenario(${fields})`);
  return path;
}

/** The address of the page that cmdsim writes with these arguments. */
export function written(...args) {
  const path = join(folder, `${files++}.html`);
  const binary = resolve(root, process.env.CMDSIM ?? "target/debug/cmdsim");
  const done = spawnSync(binary, [...args, "-o", path], { cwd: root, encoding: "utf8" });
  if (done.status !== 0 && done.status !== 1) throw new Error(done.error ?? done.stderr);
  return pathToFileURL(path).href;
}

/** `faults` collects its errors, dialogs and requests. */
export async function open(browser, address, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, offline: true, ...options });
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on("console", (message) => message.type() === "error" && page.faults.push(message.text()));
  page.on("dialog", (dialog) => page.faults.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => /^(file|data|blob):/.test(request.url()) || page.faults.push(request.url()));
  await page.goto(address);
  await page.locator("#loading").waitFor({ state: "detached" });
  await drawn(page);
  return page;
}

export function drawn(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

/** Uploads, kernels and downloads on four queues, with host work between them. */
export function manyCommands(count) {
  return scenario(`name: "many", device: "h100", queues: [(name: "q", count: 4)], host: [Repeat(times: ${count / 4}, steps: [
    Work(time: "uniform(5us, 60us)"),
    Write(name: "up", queue: "q0", size: "256kB"),
    Kernel(name: "filter", queue: "q1", time: "uniform(10us, 70us)", after: "up"),
    Kernel(name: "reduce", queue: "q2", time: "uniform(5us, 30us)", after: "filter"),
    Read(name: "down", queue: "q3", size: "64kB", after: "reduce"),
  ]), Finish()]`);
}
