#pragma once

#include <kiln/sdk/layer.h>

namespace kiln::layers {

/// An op that is defined by its expansion, and so runs on any device.
class ComposedOp : public Op {
public:
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override { fail("it runs only as its expansion"); }
};

} // namespace kiln::layers
