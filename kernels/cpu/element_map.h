// A pointwise program laid over tensors of any rank and strides, to be run on any part of them.
#pragma once

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/program.h"

namespace kiln::cpu {

class ElementMap {
public:
    /// `types` and the strides of `grid` list the inputs, and then the output. The grid's last axis makes the
    /// columns, and the others the rows. `program` must outlive the map.
    ElementMap(CompiledProgram const& program, Grid grid, std::vector<Type> const& types);

    void runTile(ProgramTensors const& tensors, Range rows, Range columns) const;
    /// Elements are counted row by row.
    void runElements(ProgramTensors const& tensors, Range elements) const;
    void runAll(ProgramTensors const& tensors, int threads) const;

private:
    CompiledProgram const* mProgram;
    Grid mRows;
    int64_t mColumns;
    std::vector<Plane> mPlanes;
};

} // namespace kiln::cpu
