#include "kernels/cpu/window.h"

namespace kiln::cpu {
namespace {

int64_t sourceOf(WindowAxis const& axis, bool isTransposed, int64_t position, int64_t tap) {
    int64_t source = position * axis.stride - axis.padBefore + tap * axis.dilation;
    if (isTransposed) {
        int64_t const spread = position + axis.padBefore - tap * axis.dilation;
        source = spread % axis.stride == 0 ? spread / axis.stride : WindowTable::kNowhere;
    }
    return source >= 0 && source < axis.input ? source : WindowTable::kNowhere;
}

} // namespace

WindowTable::WindowTable(WindowShape const& shape) : mShape(shape) {
    for (size_t index = 0; index < kMaxSpatialAxes; ++index) {
        WindowAxis const& axis = shape.axes[index];
        for (int64_t position = 0; position < axis.output; ++position) {
            for (int64_t tap = 0; tap < axis.taps; ++tap) {
                mSources[index].push_back(sourceOf(axis, shape.isTransposed, position, tap));
            }
        }
    }
    WindowAxis const& width = shape.axes.back();
    for (int64_t position = 0; position < width.output && !shape.isTransposed; ++position) {
        if (std::count(sources(2, position), sources(2, position + 1), kNowhere) == 0) {
            mInterior = {mInterior.size() == 0 ? position : mInterior.first, position + 1};
        }
    }
}

WindowTable::Line WindowTable::lineAt(int64_t line) const {
    int64_t const planes = line / mShape.axes[1].output;
    return {planes / mShape.axes[0].output, planes % mShape.axes[0].output, line % mShape.axes[1].output};
}

} // namespace kiln::cpu
