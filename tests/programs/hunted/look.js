// Opens a page in headless Chromium, and prints what a reader gets as JSON.
// Usage: node look.js BROWSER PAGE
/* global document */
const { pathToFileURL } = require('node:url');
const { chromium } = require('playwright-core');

async function look(executablePath, file) {
  const browser = await chromium.launch({ executablePath });
  // Without the page's policy, so that the escaping alone has to hold.
  const page = await browser.newPage({ bypassCSP: true, viewport: { width: 400, height: 800 } });
  const requests = [];
  const troubles = [];
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => troubles.push(error.message));
  page.on('dialog', (dialog) => troubles.push(dialog.message()) && dialog.dismiss());
  await page.goto(pathToFileURL(file).href);
  const fitsPhone = await page.evaluate(() => document.documentElement.scrollWidth <= 400);

  await page.setViewportSize({ width: 1200, height: 800 });
  const sections = {};
  for (const id of ['timeline', 'sites', 'flame', 'directories', 'processes']) {
    sections[id] = await page.locator(`#${id}`).innerText();
  }
  const frame = page.locator('.frame', { hasText: 'rotateLog' });
  const widths = [(await frame.boundingBox()).width];
  await frame.click();
  widths.push((await frame.boundingBox()).width);
  const elements = await page.evaluate(() => [...document.querySelectorAll('*')].map((it) => it.localName));
  const curve = await page.locator('#timeline path').first().boundingBox();
  console.log(JSON.stringify({ requests, troubles, fitsPhone, sections, widths, elements, curve }));
  await browser.close();
}

look(...process.argv.slice(2));
