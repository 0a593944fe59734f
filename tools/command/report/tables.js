const headRow = (...labels) => html("tr", {}, ...labels.map((label) => html("th", {}, label)));
const cell = (main, note) => html("td", {}, main, html("small", {}, note ?? ""));
const bar = (share) => html("span", { class: "bar", style: `width: ${100 * share}%` });

function showFigures() {
  document.title = `${title}: ${document.title}`;
  part("title", {}, [title]);
  const shapes = Object.entries(bench.shapes).map(([name, shape]) => `${name} [${shape.join(", ")}]`);
  part("device", {}, [[`${engine.backend} (${engine.device})`, engine.precision, ...shapes].join(" · ")]);
  const figures = {
    Median: timeText(bench.median_ms),
    p99: timeText(bench.p99_ms),
    "Inferences a second": bench.throughput.toFixed(1),
    Steps: profile.steps.length,
    Weights: bytesText(engine.weight_bytes),
    Arena: bytesText(profile.arena_bytes),
    ...("eight_bit_share" in profile && { "Multiply-adds in 8 bits": `${(100 * profile.eight_bit_share).toFixed(1)}%` }),
  };
  part("figures", {}, Object.entries(figures).map(([label, value]) =>
    html("div", {}, html("dt", {}, label), html("dd", {}, value))));
}

function showLayers() {
  const total = profile.steps.reduce((sum, step) => sum + timeOf(step), 0) || 1;
  const offersOf = Map.groupBy(offers.toSorted((one, other) => one.ms - other.ms), (offer) => offer.step);
  const offerCell = (offer) => cell(offer.tactic, [offer.variant, offer.ms && timeText(offer.ms)].filter(Boolean).join(", "));

  function rows(step, id, indent) {
    const timed = offersOf.get(step.name) ?? [];
    const chosen = timed.find((offer) => offer.tactic === step.tactic && offer.variant === step.variant);
    const runnerUp = timed.find((offer) => offer !== chosen);
    const operands = [step.inputs.find((input) => !input.constant), step.outputs[0]].filter(Boolean);
    const row = html("tr", { id },
      cell(indent + step.name, [step.op, step.host && "on the host", step.reason].filter(Boolean).join(", ")),
      cell(`${timeText(timeOf(step))}, ${((100 * timeOf(step)) / total).toFixed(1)}%`, bar(timeOf(step) / longestTime)),
      cell([...new Set(operands.map((operand) => operand.type))].join(" → "), step.outputs[0]?.layout),
      offerCell(chosen ?? step),
      runnerUp ? offerCell(runnerUp) : cell("", "none was timed"));
    return [row, ...step.body.flatMap((inner, index) => rows(inner, `${id}-${index}`, `${indent}↳ `))];
  }
  part("layers", {}, [
    headRow("Layer", "Time", "Precision", "Tactic", "Runner-up"),
    ...profile.steps.flatMap((step, index) => rows(step, `step-${index}`, "")),
  ]);
}

function showRanges() {
  const ranges = Object.entries(engine.ranges ?? {});
  if (ranges.length === 0) return part("ranges-note", {}, ["The engine was not calibrated."]);
  const widest = largest(ranges.map(([, range]) => range));
  part("ranges-note", {}, ["The largest magnitude that each tensor's 8-bit form can hold."]);
  part("ranges", {}, [
    headRow("Tensor", "Range"),
    ...ranges.map(([name, range]) => html("tr", {}, cell(name), cell(range.toPrecision(4), bar(range / widest)))),
  ]);
}

showFigures();
showLayers();
showRanges();
