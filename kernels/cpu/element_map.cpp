#include "kernels/cpu/element_map.h"

#include <kiln/sdk/type.h>

namespace kiln::cpu {

ElementMap::ElementMap(CompiledProgram const& program, Grid grid, std::vector<Type> const& types)
    : mProgram(&program), mColumns(grid.back().length) {
    GridAxis const columns = grid.back();
    grid.pop_back();
    mRows = coalesce(grid, types.size());
    for (size_t tensor = 0; tensor < types.size(); ++tensor) {
        mPlanes.push_back({types[tensor], mRows.back().strides[tensor], columns.strides[tensor]});
    }
}

void ElementMap::runTile(ProgramTensors const& tensors, Range rows, Range columns) const {
    size_t const inputs = mPlanes.size() - 1;
    int64_t const rowsInPlane = mRows.back().length;
    for (int64_t row = rows.first; row < rows.last && columns.size() > 0;) {
        auto const byteOffset = [&](size_t tensor) {
            return (offsetOf(mRows, tensor, row) + columns.first * mPlanes[tensor].columnStride) *
                   static_cast<int64_t>(sizeOf(mPlanes[tensor].type));
        };
        ProgramTensors moved;
        for (size_t input = 0; input < inputs; ++input) {
            moved.inputs[input] = static_cast<char const*>(tensors.inputs[input]) + byteOffset(input);
        }
        moved.output = static_cast<char*>(tensors.output) + byteOffset(inputs);
        int64_t const count = std::min(rows.last - row, rowsInPlane - row % rowsInPlane);
        mProgram->run(moved, mPlanes, count, columns.size());
        row += count;
    }
}

void ElementMap::runElements(ProgramTensors const& tensors, Range elements) const {
    for (int64_t next = elements.first; next < elements.last;) {
        int64_t const row = next / mColumns;
        int64_t const column = next % mColumns;
        int64_t const columns = std::min(mColumns - column, elements.last - next);
        int64_t const rows = columns == mColumns ? (elements.last - next) / mColumns : 1;
        runTile(tensors, {row, row + rows}, {column, column + columns});
        next += rows * columns;
    }
}

void ElementMap::runAll(ProgramTensors const& tensors, int threads) const {
    // Parts start on cache lines, so that no two threads write to one.
    constexpr int64_t kUnit = 64;
    int64_t const elements = pointCount(mRows) * mColumns;
    parallelRanges(threads, divideUp(elements, kUnit), kUnit, [&](Range units) {
        runElements(tensors, {units.first * kUnit, std::min(units.last * kUnit, elements)});
    });
}

} // namespace kiln::cpu
