// By buffer: the first and last step that use it, and what it holds.
function findLifetimes() {
  const lives = new Map();
  profile.steps.forEach((step, index) => {
    const workspace = { buffer: step.workspace_buffer, name: `workspace of ${step.name}` };
    for (const operand of [...step.inputs, ...step.outputs, workspace]) {
      const life = lives.get(operand.buffer) ?? { first: index, names: new Set(), isWorkspace: operand === workspace };
      life.last = index;
      life.names.add(operand.name);
      lives.set(operand.buffer, life);
    }
  });
  return lives;
}

function drawArena() {
  if (profile.arena_bytes === 0) {
    part("arena", { height: 0 });
    return part("arena-note", {}, ["The engine needs no temporary memory."]);
  }
  part("arena-note", {}, ["Where each temporary lies and for which steps, at the largest shapes, or without a limit at the tuned ones. Workspaces are orange."]);
  const [left, top, width, height] = [70, 8, 1320, 170];
  const x = (step) => left + (width * step) / profile.steps.length;
  const y = (bytes) => top + height * (1 - bytes / profile.arena_bytes);
  const lives = findLifetimes();
  const blocks = profile.arena.filter((place) => lives.has(place.buffer)).map(({ buffer, offset, bytes }) => {
    const { first, last, names, isWorkspace } = lives.get(buffer);
    const extent = { x: x(first), y: y(offset + bytes), width: x(last + 1) - x(first), height: y(0) - y(bytes) };
    return svg("rect", { ...extent, class: isWorkspace ? "workspace" : "tensor" },
      svg("title", {}, [...names, `${bytesText(bytes)} at ${offset}`].join("\n")));
  });
  const label = (text, atX, atY, anchor) => svg("text", { x: atX, y: atY, "text-anchor": anchor, class: "faint" }, text);
  part("arena", { viewBox: `0 0 ${left + width + 2} ${top + height + 18}` }, [
    ...blocks,
    svg("path", { d: `M${left} ${top} V${y(0)} H${left + width}` }),
    ...[0, 0.5, 1].map((share) => share * profile.arena_bytes).map((at) => label(bytesText(at), left - 6, y(at) + 4, "end")),
    label("step 1", left, y(0) + 14, "start"),
    label(`step ${profile.steps.length}`, left + width, y(0) + 14, "end"),
  ]);
}
drawArena();
