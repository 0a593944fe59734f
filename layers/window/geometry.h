// Where a sliding window's taps fall, for convolutions and pooling alike.
#pragma once

#include <kiln/sdk/layer.h>

namespace kiln::layers {

struct Geometry {
    Shape window;
    Ints strides;
    Ints dilations;
    Shape padsBefore;
    Shape padsAfter;

    template <typename Schema>
    Geometry(Schema const& schema, Shape taps)
        : window(std::move(taps)), strides(schema.strides), dilations(schema.dilations), padsBefore(schema.padsBefore),
          padsAfter(schema.padsAfter) {}

    /// Against an input [N, C, spatial...].
    void check(Value input, Inference result) const;
    /// From a window's first tap to its last, inclusive.
    Dim extent(size_t axis) const { return (window[axis] - 1) * dilations[axis] + 1; }
    /// How many windows fit along each spatial axis of an input.
    Shape positions(Shape const& input, Inference result, bool roundsUp) const;
};

/// A Geometry at one run. Windows are at the spatial positions of `windows`, and slide over `image`.
class Taps {
public:
    static constexpr int64_t kInPadding = -1;
    static constexpr int64_t kPastPadding = -2;

    Taps(Geometry const& geometry, Shapes shapes, TensorShape const& windows, TensorShape const& image);

    int64_t count() const { return mCount; }
    /// For each window, the offset within one plane of the image that a tap meets, or one of the constants.
    Ints offsets(int64_t tap) const;

private:
    struct Axis {
        int64_t taps;
        int64_t stride;
        int64_t dilation;
        int64_t padBefore;
        int64_t padAfter;
        int64_t windows;
        int64_t length;
    };

    std::vector<Axis> mAxes;
    int64_t mCount = 1;
};

} // namespace kiln::layers
