// A launch whose grid is chosen for the shapes of a run.
#pragma once

#include "backends/cuda/step.h"

namespace kiln::cuda {

/// For kernels that read the size of their cluster, block or shared memory, so that one serves for all.
class ShapedLaunch {
public:
    ShapedLaunch(Step const& step, Grid const& grid, Shapes shapes)
        : mStep(withGrid(step, grid)), mLaunch(*mStep, shapes) {}

    template <typename... Extra>
    void operator()(Run run, Extra const&... extra) const {
        mLaunch(run, extra...);
    }

private:
    static std::shared_ptr<Step const> withGrid(Step step, Grid const& grid) {
        step.grid = grid;
        return std::make_shared<Step const>(std::move(step));
    }

    std::shared_ptr<Step const> mStep;
    Launch mLaunch;
};

} // namespace kiln::cuda
