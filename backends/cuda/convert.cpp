// Changes of layout and floating type.
#include "backends/cuda/pointwise.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/movement.h>

namespace kiln::cuda {
namespace {

constexpr int kTile = 64;
/// Below this, most of a tile would be empty.
constexpr int64_t kShortSide = 8;

/// The axes that come after all of `stops` in the operand's memory.
Ints axesInside(Operand const& operand, Ints const& stops) {
    Ints const order = memoryOrder(operand);
    auto const stop = std::find_first_of(order.rbegin(), order.rend(), stops.begin(), stops.end());
    return {stop.base(), order.end()};
}

Dispatch interleaveDispatch(Task const& task, Space const& source, Operand const& input, Operand const& output) {
    Ints mixed = source.groups[2];
    mixed.insert(mixed.end(), source.groups[1].begin(), source.groups[1].end());
    int const width = widthDividing(source.length(2), std::min(vectorWidth(output.type), 8));
    Generator generator(task);
    generator.constant("kWidth", width);
    generator.constant("kRows", source.length(1).value);
    generator.size("batches", source.length(0));
    generator.size("columns", source.length(2));
    generator.view("x", input, source);
    generator.view("y", output, {source.shape, {source.groups[0], mixed}});
    return generator.compile("interleave", gridFor(source.length(0) * floorDiv(source.length(2), width), 128));
}

Dispatch transposeDispatch(Task const& task, Space const& source, Operand const& input, Operand const& output) {
    Space const target{source.shape, {source.groups[0], source.groups[2], source.groups[1]}};
    Shape const tiles{source.length(0), ceilDiv(source.length(1), kTile), ceilDiv(source.length(2), kTile)};
    Generator generator(task);
    generator.constant("kTile", kTile);
    generator.constant("kReadWidth", packWidth(input, source));
    generator.constant("kWriteWidth", packWidth(output, target));
    generator.sizes("tiles", tiles);
    generator.size("rows", source.length(1));
    generator.size("columns", source.length(2));
    generator.view("x", input, source);
    generator.view("y", output, target);
    return generator.compile("transpose", {{volume(tiles), 1, 1}});
}

Dispatch createConvert(Task const& task) {
    Operand const input = inputOf(task);
    Operand const output = outputOf(task);
    int64_t const written = contiguousAxis(output);
    if (written < 0 || contiguousAxis(input) < 0 || input.strides[written] == 0) {
        return copyDispatch(task, input, output);
    }
    Ints const columns = axesInside(input, {written});
    Ints const rows = axesInside(output, columns);
    Space const source{output.shape, {without(without(memoryOrder(output), rows), columns), rows, columns}};
    if (optimumOf(source.length(2)) < kShortSide || source.length(1) == 1) {
        return copyDispatch(task, input, output);
    }
    if (source.length(1).isConstant() && source.length(1).value > 1 && source.length(1).value <= kShortSide) {
        return interleaveDispatch(task, source, input, output);
    }
    return transposeDispatch(task, source, input, output);
}

KILN_REGISTER(registry) { addTactic<ops::Convert>(registry, createConvert); }

} // namespace
} // namespace kiln::cuda
