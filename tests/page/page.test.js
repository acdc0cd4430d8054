// The page, used in Chromium as a reader would.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { drawn, launch, manyCommands, open, scenario, written } from "./support.js";

// `go` is signalled at 1 ms. Then `up` runs until 3, `a` until 6 and `b` until 7. `aside` is off the critical path.
const CHAIN = scenario(`queues: [(name: "copy"), (name: "compute"), (name: "other")], host: [
  UserEvent(name: "go"),
  Write(name: "up", queue: "copy", time: "2ms", after: "go"),
  Kernel(name: "a", queue: "compute", time: "3ms", after: "up"),
  Kernel(name: "b", queue: "compute", time: "1ms"),
  Read(name: "aside", queue: "other", time: "2ms"),
  Work(time: "1ms"), Signal(event: "go"), Finish()]`);
const [ORANGE, GREEN, BLUE] = [[230, 159, 0], [0, 158, 115], [0, 114, 178]];

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

function using(title, address, steps, options) {
  test(title, async () => {
    const page = await open(browser, address(), options);
    await steps(page);
    await drawn(page);
    assert.deepEqual(page.faults, []);
    await page.close();
  });
}

const chain = (fragment = "") => () => written("run", CHAIN) + fragment;
const text = async (page, selector) => (await page.innerText(selector)).replace(/\s+/g, " ");
const chosen = (page) => text(page, "#details h2");
const press = async (page, ...keys) => {
  for (const key of keys) await page.keyboard.press(key);
};

/** The view in nanoseconds, as the link has it. */
async function span(page) {
  await page.evaluate(() => document.getElementById("share").click());
  const fields = new URLSearchParams(new URL(page.url()).hash.slice(1));
  return [Number(fields.get("from")), Number(fields.get("to"))];
}

/** Where a colour is on the canvas: its lowest pixel in the window, how far it reaches across, and how much there is. */
async function patch(page, colour) {
  await drawn(page);
  return page.evaluate((colour) => {
    const canvas = document.getElementById("canvas");
    const [box, { data }] = [canvas.getBoundingClientRect(), canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)];
    const found = { left: Infinity, right: 0, y: 0, pixels: 0 };
    for (let at = 0; at < data.length / 4; at++) {
      if (colour.some((level, channel) => data[4 * at + channel] !== level)) continue;
      const [x, y] = [box.x + (at % canvas.width), box.y + Math.floor(at / canvas.width)];
      Object.assign(found, { left: Math.min(found.left, x), right: Math.max(found.right, x), y: y - 4, pixels: found.pixels + 1 });
    }
    return found;
  }, colour);
}

using("the verdict and the suggestions stand above the timeline", chain(), async (page) => {
  assert.match(await text(page, "#top"), /makespan 7 ms.*-bound.*-29% to 5 ms every kernel twice as fast/);
  const [write, kernels] = [await patch(page, ORANGE), await patch(page, BLUE)];
  assert.ok(Math.abs(2 * (write.right - write.left) - (kernels.right - kernels.left)) < 6, "2 ms is half as long as 4");
});

using("a click shows a command's stages, ticks and waits", chain(), async (page) => {
  const { right, y } = await patch(page, BLUE);
  await page.mouse.click(right - 20, y);
  assert.match(
    await text(page, "#details"),
    /Queued 0 ms Flushed 0 ms Started 6 ms Finished 7 ms It waited for 6 ms waiting for its turn in the queue, behind a 6 ms.*At its start 6,000,000 At its end 7,000,000 Between them 1,000,000/,
  );
});

using("the causes can be walked back and retraced", chain("#command=b"), async (page) => {
  assert.ok((await patch(page, [194, 24, 91])).left < (await patch(page, ORANGE)).left, "its stages reach back to its enqueue");
  for (const name of ["a", "up", "go", "go"]) {
    await press(page, "b");
    assert.equal(await chosen(page), name);
  }
  await page.getByRole("button", { name: "Return" }).click();
  assert.equal(await chosen(page), "up");
});

using("the wheel zooms about the pointer, and a drag pans", chain(), async (page) => {
  const { left, y } = await patch(page, BLUE);
  await page.mouse.move(left, y);
  await page.mouse.wheel(0, -200);
  assert.ok(Math.abs((await patch(page, BLUE)).left - left) <= 1);
  const [from, to] = await span(page);
  assert.equal(Math.round(to - from), 3_500_000);
  await page.mouse.down();
  await page.mouse.move(left - 100, y, { steps: 4 });
  await page.mouse.up();
  assert.ok(Math.abs((await patch(page, BLUE)).left - (left - 100)) <= 1);
  assert.match(await text(page, "#details"), /Choose a command/);
});

using("two fingers zoom, and a tap chooses", chain(), async (page) => {
  const { left, y } = await patch(page, ORANGE);
  await page.touchscreen.tap(left + 20, y);
  assert.equal(await chosen(page), "up");
  const screen = await page.context().newCDPSession(page);
  const fingers = (apart) => [{ x: 500 - apart, y }, { x: 500 + apart, y }];
  for (const [type, touchPoints] of [["touchStart", fingers(50)], ["touchMove", fingers(200)], ["touchEnd", []]]) {
    await screen.send("Input.dispatchTouchEvent", { type, touchPoints });
  }
  await drawn(page);
  const [from, to] = await span(page);
  assert.equal(Math.round(to - from), 7_000_000 / 4);
}, { hasTouch: true });

using("keys alone find a command and zoom in on its start to nanoseconds", chain(), async (page) => {
  await press(page, "/", "u", "p", "Enter", "Escape", ...Array(25).fill("+"));
  assert.equal(await chosen(page), "up");
  const [from, to] = await span(page);
  assert.ok(from < 1_000_000 && 1_000_000 < to && to - from < 2.01, `${from} to ${to}`);
  await press(page, "0", "ArrowDown");
  assert.equal(await chosen(page), "a");
  assert.deepEqual(await span(page), [0, 7_000_000]);
});

using("the critical path and its tree highlight their own bars", chain(), async (page) => {
  const lit = async () => Promise.all([ORANGE, GREEN, BLUE].map(async (colour) => (await patch(page, colour)).pixels > 0));
  await press(page, "c");
  assert.deepEqual(await lit(), [true, false, true]);
  await page.getByRole("button", { name: /^transfers 2.ms 29%/ }).click();
  assert.deepEqual(await lit(), [true, false, false]);
  await page.getByRole("button", { name: /^kernels/ }).click();
  await page.getByRole("button", { name: /^b 1.ms/ }).click();
  await page.click("#next");
  assert.deepEqual([await chosen(page), await text(page, "#count")], ["b", "1 of 1"]);
});

using("a link keeps the view", chain(), async (page) => {
  await page.selectOption("#colours", "label");
  await page.fill("#find", "AS");
  await press(page, "Enter", "Escape", "+", "+", "ArrowRight");
  await span(page);
  const other = await open(browser, page.url());
  const picture = (own) => own.evaluate(() => document.getElementById("canvas").toDataURL());
  assert.equal(await chosen(other), "aside");
  assert.ok((await picture(other)) === (await picture(page)));
});

using("a link that makes no sense shows the whole run", chain("#from=x&to=1e999&command=no&run=7&path=9.9&bar=1.-1&color-by=x"), async (page) => {
  assert.deepEqual(await span(page), [0, 7_000_000]);
});

using("a deadlock has its chain and its fix", () => `${written("run", "scenarios/missing-flush.ron")}#command=fft`, async (page) => {
  assert.match(await text(page, "#top"), /Deadlock at 1.5 ms.*add Flush\(queue: "copy"\)/);
  assert.match(await text(page, "#details"), /Started never.*It cannot end without upload/);
});

using("before and after share one axis", () => `${written("run", CHAIN, "--scale", "^a$=0.5")}#command=b`, async (page) => {
  assert.match(await text(page, "#details"), /Before: 7 ms.*Started 6 ms/);
  await page.getByRole("button", { name: "b", exact: true }).click();
  assert.match(await text(page, "#details"), /After: 5.5 ms.*Started 4.5 ms/);
});

const pair = scenario(`host: [Kernel(label: "A", time: "1ms"), Kernel(label: "B", time: "2ms")]`);
using("a command is found in the other run though its generated name has shifted", () => `${written("run", pair, "--remove", "A")}#command=Kernel@0&run=1`, async (page) => {
  assert.match(await text(page, "#details"), /After: 2 ms B .*In the other run B \(Kernel@1\)/);
});

using("both bars of a late pass tell its whole response", () => written("run", "scenarios/real-time.ron"), async (page) => {
  await page.fill("#find", "misses");
  await press(page, "Enter");
  assert.equal(await chosen(page), "pass 0: a response of 9 ms, which misses its deadline of 5 ms");
});

using("a run that was cut off does not say never", () => `${written("run", CHAIN, "--until", "4ms")}#command=a`, async (page) => {
  assert.match(await text(page, "#details"), /Started 3 ms Finished not by 4 ms/);
});

const late = scenario(`host: [Work(time: "8000000s"), Kernel(name: "k", time: "3ns")]`);
using("a short time stays exact far into a run", () => `${written("run", late)}#command=k`, async (page) => {
  assert.match(await text(page, "#details"), /it took 3 ns/);
});

using("a host-bound trace warns of its profiler", () => written("explain", "tests/data/pytorch/resnet18-eager.json.gz"), async (page) => {
  assert.match(await text(page, "#top"), /a profiler slows the host/);
});

using("a diff has its table", () => written("diff", CHAIN, CHAIN, "--scale", "^a$=0.5"), async (page) => {
  assert.match(await text(page, "#top"), /from 7 ms to 5.5 ms.*-1.5 ms a 1 3 ms → 1.5 ms/);
});

const fanout = ["ron", "csv"].map((ending) => `tests/data/h100/fanout-1.${ending}.gz`);
using("a measurement says that it knows no causes", () => `${written("compare", ...fanout)}#command=k36&run=1`, async (page) => {
  assert.match(await text(page, "#details"), /Measured.*not why it waited/);
});

using("a folder's comparison has its chart", () => written("compare", "tests/data/h100", "--except", "micro"), async (page) => {
  assert.ok(await page.evaluate(() => document.images[0].decode().then(() => document.images[0].naturalWidth > 0)));
});

using("explain opens on the command that it was asked about", () => written("explain", CHAIN, "--command", "aside"), async (page) => {
  assert.equal(await chosen(page), "aside");
});

const NAME = "</script><img src=x onerror=alert(1)><!-- /* script */ $& 核";
const named = scenario(`name: "${NAME}", queues: [(name: "<q>")], host: [Kernel(label: "${NAME}", time: "1ms")]`);
using("names stay text", () => written("run", named), async (page) => {
  await page.fill("#find", "</script>");
  await press(page, "Enter");
  assert.deepEqual([await text(page, "h1"), await chosen(page), await page.locator("img").count()], [NAME, NAME, 0]);
});

using("it follows the system's dark theme, and fits a narrow window", chain("#command=a"), async (page) => {
  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await ground(), "rgb(22, 24, 29)");
  await page.click("#theme");
  assert.equal(await ground(), "rgb(255, 255, 255)");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
  assert.ok((await patch(page, BLUE)).pixels > 1000);
}, { colorScheme: "dark", viewport: { width: 340, height: 700 } });

using("a trace's tree finds the commands of an operator", () => written("explain", "tests/data/pytorch/mlp-serial.json.gz"), async (page) => {
  await page.getByRole("button", { name: /^aten::copy_/ }).click();
  assert.deepEqual([(await patch(page, ORANGE)).pixels > 0, (await patch(page, BLUE)).pixels > 0], [true, false]);
});

using("each of 100,000 commands can be found", () => written("run", manyCommands(100_000)), async (page) => {
  await page.fill("#find", "reduce#24999");
  await press(page, "Enter");
  assert.match(await text(page, "#details"), /reduce#24999 Kernel.*It had to follow filter#24999/);
  assert.doesNotMatch(await text(page, "#top"), /summary/);
});

using("a larger run says that it is a summary", () => written("run", manyCommands(260_000)), async (page) => {
  assert.match(await text(page, "#top"), /This page is a summary.*250,000 commands/);
  await press(page, "+", "n", "ArrowDown", "c");
  assert.match(await text(page, "#details"), /no single commands/);
});

using("in a notebook's frame it works without an address", () => written("run", CHAIN), async (page) => {
  const file = readFileSync(new URL(page.url().split("#")[0]), "utf8");
  await page.goto("about:blank");
  await page.evaluate((html) => {
    document.body.replaceChildren(Object.assign(document.createElement("iframe"), { sandbox: "allow-scripts", srcdoc: html, width: 1000, height: 700 }));
  }, file);
  const frame = page.frameLocator("iframe");
  await frame.locator("#find").fill("aside");
  await frame.locator("#find").press("Enter");
  await frame.locator("#details").getByText("aside").first().waitFor();
  assert.equal(await frame.locator("#share").isHidden(), true);
});
