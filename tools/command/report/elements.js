// The data, and the only ways in which it enters the page: as text nodes and attribute values.
const { title, engine, bench, offers } = JSON.parse(document.getElementById("data").textContent);
const profile = engine.profiles[0];
const times = new Map(bench.steps.map((step) => [step.name, step.median_ms]));
const timeOf = (step) => times.get(step.name) ?? 0;
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const longestTime = largest(profile.steps.map(timeOf)) || 1;

function fill(node, attributes, children = []) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  for (const child of children) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const part = (id, attributes, children) => fill(document.getElementById(id), attributes, children);

const timeText = (ms) => (ms < 1 ? `${Number((ms * 1000).toPrecision(3))} µs` : `${Number(ms.toPrecision(3))} ms`);
const operandText = (operand) => `${operand.name}: ${operand.type} [${operand.shape.join(", ")}] ${operand.layout}`;

function bytesText(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
