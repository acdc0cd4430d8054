// A benchmark: how long frames take while a page is zoomed and panned. Its arguments are cmdsim's, such as
// `run trace.json`; without any it runs 100,000 commands.

import { statSync } from "node:fs";
import { launch, manyCommands, open, written } from "./support.js";

const args = process.argv.slice(2);
const address = written(...(args.length > 0 ? args : ["run", manyCommands(100_000)]));
const browser = await launch();
const start = performance.now();
const page = await open(browser, address, { viewport: { width: 1600, height: 1000 } });
console.log(`${(statSync(new URL(address)).size / 1e6).toFixed(2)} MB, opened in ${(performance.now() - start).toFixed(0)} ms`);

for (const state of ["plain", "with the critical path and a chosen command"]) {
  if (state !== "plain") for (const key of ["c", "ArrowDown", "n"]) await page.keyboard.press(key);
  await page.keyboard.press("0");
  const { work, gaps } = await page.evaluate(async () => {
    const canvas = document.getElementById("canvas");
    const { x, y, width } = canvas.getBoundingClientRect();
    const [work, gaps] = [[], []];
    let last = await new Promise(requestAnimationFrame);
    // In by a factor of 30,000, across, and out again.
    for (let frame = 0; frame < 360; frame++) {
      const turn = frame < 150 ? { deltaY: -20 } : frame < 210 ? { deltaX: 30 } : { deltaY: 20 };
      const begun = new Promise((done) => requestAnimationFrame(() => done(performance.now())));
      canvas.dispatchEvent(new WheelEvent("wheel", { ...turn, clientX: x + width / 2, clientY: y + 50 }));
      const now = await new Promise(requestAnimationFrame);
      work.push(performance.now() - (await begun));
      gaps.push(now - last);
      last = now;
    }
    return { work, gaps };
  });
  const figures = (times) => [0.5, 0.99, 1].map((share) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1].toFixed(1));
  console.log(`${state}: median, p99 and worst in ms: drawing ${figures(work).join(" ")}; between frames ${figures(gaps).join(" ")}`);
}
console.log(`faults: ${page.faults.length}`, ...page.faults);
await browser.close();
