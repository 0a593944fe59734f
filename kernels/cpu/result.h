// Where a matrix product or a convolution puts its sums, and what becomes of them on the way.
#pragma once

#include "kernels/cpu/element_map.h"
#include "kernels/cpu/gate.h"

#include <cmath>

namespace kiln::cpu {

/// A row-major matrix that gets clamp(sums + bias + residual, low, high), straight from the registers.
struct Destination {
    float* data;
    int64_t rowStride;
    /// One for each column, or null.
    float const* bias = nullptr;
    /// Lies like `data`, and may be `data`; or null.
    float const* residual = nullptr;
    float low = -INFINITY;
    float high = INFINITY;

    Destination from(int64_t row, int64_t column) const {
        int64_t const offset = row * rowStride + column;
        return {data + offset,
                rowStride,
                bias != nullptr ? bias + column : nullptr,
                residual != nullptr ? residual + offset : nullptr,
                low,
                high};
    }
};

/// A destination, and the rest of the epilogue, which runs on each tile while that is in the cache.
struct Result {
    Destination destination;
    Gate gate;
    ElementMap const* rest;
    ProgramTensors tensors;

    void finish(Range rows, Range columns) const {
        if (gate) {
            applyGate(gate, destination.from(rows.first, columns.first).data, destination.rowStride, rows.size(),
                      columns.size());
        }
        if (rest != nullptr) {
            rest->runTile(tensors, rows, columns);
        }
    }
};

} // namespace kiln::cpu
