#pragma once

#include <kiln/sdk/layer.h>

namespace kiln::layers {

inline Values inputsBetween(Node node, size_t first, size_t end) {
    Values const inputs = node.inputs();
    return {inputs.begin() + static_cast<ptrdiff_t>(first), inputs.begin() + static_cast<ptrdiff_t>(end)};
}

/// An op that is defined by its expansion, and so runs on any device.
class ComposedOp : public Op {
public:
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override { fail("it runs only as its expansion"); }
};

} // namespace kiln::layers
