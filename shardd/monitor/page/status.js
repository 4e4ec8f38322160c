// Polls the daemon, and shows everything but the models.

import { redrawModels, showModels } from "./models.js";
import { bar, colourOf, count, element, heading, quiet, show, size, startDrawing } from "./view.js";

const SOURCES = { ram: "RAM", disk: "Disk", peers: "Peers", origin: "Origin" };
const HISTORY_MS = 120_000;

const byId = (id) => document.getElementById(id);
const title = (text) => element("h2", "", text);
let samples = [];

function showTier(id, name, used, capacity, notes) {
  const figure = capacity ? `${size(used)} of ${size(capacity)}` : "none";
  show(
    byId(id),
    heading(title(name), element("span", "", figure)),
    bar(capacity, { [id]: used }),
    heading(...notes),
  );
}

function showTable(id, name, note, columns, rows, otherwise) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const body = rows.length
    ? element("table", "", row("th", columns), ...rows.map((cells) => row("td", cells)))
    : element("p", "quiet none", otherwise);
  show(byId(id), heading(title(name), quiet(note)), body);
}

function showState(text, isGood) {
  byId("state").className = `pill ${isGood ? "good" : "bad"}`;
  show(byId("state"), text);
}

function drawRates(canvas, source, rates, peak) {
  const height = 48;
  const pen = startDrawing(canvas, height);
  if (!rates.length) return;
  const span = Math.max(rates.at(-1).time - rates[0].time, 1);
  const x = ({ time }) => (canvas.clientWidth * (time - rates[0].time)) / span;
  for (const point of rates)
    pen.lineTo(x(point), height - 1 - (peak && ((height - 3) * point.rate) / peak));
  pen.strokeStyle = pen.fillStyle = colourOf(source);
  pen.lineWidth = 1.5;
  pen.lineJoin = "round";
  pen.stroke();
  pen.lineTo(x(rates.at(-1)), height);
  pen.lineTo(x(rates[0]), height);
  pen.globalAlpha = 0.16;
  pen.fill();
}

// Each source has a scale of its own, since RAM is a hundred times as fast as a NAS.
function showSource(source, name) {
  const total = (sample) => sample.status[`bytes_from_${source}`];
  const rates = samples.slice(1).map((sample, i) => ({
    time: sample.time,
    // The totals start again when the daemon does.
    rate: (1000 * Math.max(total(sample) - total(samples[i]), 0)) / (sample.time - samples[i].time),
  }));
  const peak = Math.max(0, ...rates.map(({ rate }) => rate));
  const [top, canvas, bottom] = byId(`from-${source}`).children;
  show(
    top,
    element("span", "", element("i", source), name),
    element("strong", "", `${size(rates.at(-1)?.rate ?? 0)}/s`),
  );
  drawRates(canvas, source, rates, peak);
  show(bottom, quiet(`peak ${size(peak)}/s`), quiet(`${size(total(samples.at(-1)))} in all`));
}

function showStatus(status, time) {
  samples = [...samples.filter((sample) => time - sample.time <= HISTORY_MS), { time, status }];
  document.body.classList.remove("stale");

  const stalled = Math.floor(status.origin_stalled_seconds);
  showState(stalled ? `the origin has not answered for ${stalled} s` : "serving", !stalled);
  show(byId("origin"), status.upstream ? `upstream ${status.upstream}` : status.store);
  show(byId("about"), `shardd ${status.version}, reading with ${status.reader}`);

  showTier("ram", "RAM tier", status.ram_used, status.ram_capacity, [
    quiet(`${size(status.ram_leased)} leased, ${size(status.ram_reserved)} reserved`),
  ]);
  showTier("disk", "Disk tier", status.disk_used, status.disk_capacity, [
    quiet(
      status.disk_capacity
        ? `${size(status.disk_pinned)} held for pins and jobs`
        : "Start shardd with --disk SIZE to have one.",
    ),
    status.disk_errors ? element("span", "bad", count(status.disk_errors, "error")) : "",
  ]);
  show(byId("span"), `the last ${count(Math.round((time - samples[0].time) / 1000), "second")}`);
  for (const [source, name] of Object.entries(SOURCES)) showSource(source, name);
  const jobs = Object.entries({ warming: status.jobs_running, failed: status.jobs_failed }).filter(
    ([, number]) => number,
  );
  show(byId("jobs"), jobs.map(([state, number]) => `${count(number, "job")} ${state}`).join(", "));

  const sessions = status.sessions.map((one) => [
    one.user || "remote",
    one.model,
    one.transport,
    size(one.window),
  ]);
  showTable(
    "clients",
    "Clients",
    count(status.leases, "lease"),
    ["user", "model", "transport", "window"],
    sessions,
    "No one is reading a model.",
  );

  const state = ({ problem }) => element("span", problem ? "bad" : "good", problem || "in use");
  const peers = status.peers.map((peer) => [peer.address, state(peer), size(peer.bytes_received)]);
  const inUse = status.peers.filter(({ problem }) => !problem).length;
  showTable(
    "peers",
    "Peers",
    peers.length ? `${inUse} of ${peers.length} in use` : "",
    ["address", "state", "received"],
    peers,
    "This node has no peers.",
  );
}

// A tab that no one is looking at asks for nothing.
async function poll(path, pauseMs, use) {
  for (;;) {
    // The time of the answer would be late whenever the tab is busy, and the rates wrong.
    const asked = performance.now();
    let text = null;
    if (!document.hidden) {
      try {
        const response = await fetch(path, { signal: AbortSignal.timeout(10_000) });
        if (!response.ok) throw new Error(await response.text());
        text = await response.text();
      } catch (error) {
        document.body.classList.add("stale");
        showState(error.name === "Error" ? error.message : "the daemon does not answer", false);
      }
    }
    if (text) use(JSON.parse(text), asked);
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}

for (const source of Object.keys(SOURCES)) {
  const chart = element("div", "", heading(), element("canvas"), heading());
  chart.id = `from-${source}`;
  byId("sources").append(chart);
}
document.title = `shardd on ${location.host}`;
addEventListener("resize", redrawModels);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawModels);
poll("status.json", 1000, showStatus);
poll("models.json", 2000, ({ models }) => showModels(models));
