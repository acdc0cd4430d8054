// Takes the picture of a page that the README shows.

import { launch, open, written } from "./support.js";

const browser = await launch();
const page = await open(browser, written("explain", "scenarios/blur.ron", "--command", "blur"), { viewport: { width: 1300, height: 730 } });
await page.screenshot({ path: "../../output/page.png" });
await browser.close();
