// A launch whose grid is chosen for the shapes of a run.
#pragma once

#include "backends/cuda/dispatch.h"

namespace kiln::cuda {

/// For kernels that read the size of their cluster, block or shared memory, so that one serves for all.
class ShapedLaunch {
public:
    ShapedLaunch(Dispatch const& dispatch, Grid const& grid, Shapes shapes)
        : mDispatch(withGrid(dispatch, grid)), mLaunch(*mDispatch, shapes) {}

    template <typename... Extra>
    void operator()(Run run, Extra const&... extra) const {
        mLaunch(run, extra...);
    }

private:
    static std::shared_ptr<Dispatch const> withGrid(Dispatch dispatch, Grid const& grid) {
        dispatch.grid = grid;
        return std::make_shared<Dispatch const>(std::move(dispatch));
    }

    std::shared_ptr<Dispatch const> mDispatch;
    Launch mLaunch;
};

} // namespace kiln::cuda
