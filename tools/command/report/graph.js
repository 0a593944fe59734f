// Each step is a row below the last of those that it reads from.
function layOutGraph() {
  const writers = new Map();
  const rowWidths = [];
  return profile.steps.map((step) => {
    const reads = new Set(step.inputs.map((input) => input.buffer));
    const sources = [...new Set([...reads].flatMap((buffer) => writers.get(buffer) ?? []))];
    const row = largest(sources.map((source) => source.row + 1));
    rowWidths[row] = (rowWidths[row] ?? 0) + 1;
    const node = { step, sources, row, column: rowWidths[row] - 1 };
    for (const { buffer } of step.outputs) {
      // Several steps fill the buffer of a concat. One that works in place stands for those before it.
      writers.set(buffer, reads.has(buffer) ? [node] : [...(writers.get(buffer) ?? []), node]);
    }
    return node;
  });
}

function drawGraph() {
  const [width, height, across, down, margin] = [150, 34, 164, 52, 44];
  const nodes = layOutGraph();
  const left = (node) => margin + node.column * across;
  const top = (node) => 1 + node.row * down;
  const shorten = (name) => (name.length > 20 ? `…${name.slice(-19)}` : name);

  function edge(from, to) {
    const [x, y, endX, endY] = [left(from), top(from) + height, left(to), top(to)];
    if (to.row === from.row + 1) return `M${x + width / 2} ${y} L${endX + width / 2} ${endY}`;
    // A long edge goes round the rows between, on the side that it comes from.
    if (from.column > to.column) {
      const lane = endX + width + (across - width) / 2;
      return `M${x + width / 2} ${y} L${lane} ${y + (down - height)} V${endY + height / 2} H${endX + width}`;
    }
    const side = Math.min(x, endX) - margin;
    return `M${x} ${y - height / 2} C${side} ${y} ${side} ${endY} ${endX} ${endY + height / 2}`;
  }

  function box(node, index) {
    const { step } = node;
    return svg("a", { href: `#step-${index}`, transform: `translate(${left(node)} ${top(node)})` },
      svg("title", {}, [step.name, ...step.inputs.map(operandText), "gives", ...step.outputs.map(operandText)].join("\n")),
      svg("rect", { width, height, rx: 5, style: `--share: ${(60 * timeOf(step)) / longestTime}%` }),
      svg("text", { x: 7, y: 14, "font-weight": 600 }, shorten(step.op)),
      svg("text", { x: 7, y: 27 }, shorten(step.name)));
  }

  const edges = nodes.flatMap((node) => node.sources.map((source) => svg("path", { d: edge(source, node) })));
  part("graph", { width: largest(nodes.map(left)) + width + 2, height: largest(nodes.map(top)) + height + 2 },
    [...edges, ...nodes.map(box)]);
}
drawGraph();
