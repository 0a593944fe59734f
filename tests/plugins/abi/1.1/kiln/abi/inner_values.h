// An extension of VGraph, for what one operator of a model computes on its way to its outputs.
#pragma once

#include <kiln/abi/graph.h>

namespace kiln {

/// For VGraph::queryInterface, with version 1.
constexpr char const* kInnerValuesId = "kiln.inner-values";

/// A model's author never sees such a value, and so cannot know that it outgrows 16 bits. Unlike a storage type, the
/// mark hinders no rewrite. It passes to a value's copies and to its replacement, and the marked values that are left
/// after fusion are kept in FP32. Implemented by core, and grows by appending.
class VInnerValues {
public:
    virtual void mark(ValueInfo const& value) noexcept = 0;
    virtual bool isMarked(ValueInfo const& value) const noexcept = 0;

protected:
    ~VInnerValues() = default;
};

inline VInnerValues& innerValuesOf(VGraph& graph) {
    return *static_cast<VInnerValues*>(graph.queryInterface(kInnerValuesId, 1));
}

} // namespace kiln
