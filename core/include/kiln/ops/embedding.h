// A norm that looks its sources up in tables, as a transformer's first layer does.
#pragma once

#include <kiln/ops/reduction.h>

namespace kiln {
namespace ops {

/// (sources..., indices..., epilogue operands...) -> as Normalize.
/// `tables` lists some of the sources, in rising order, and each has its indices. Such a source stands for its Gather
/// along axis 0, and has one axis more than are normalised.
struct GatherNormalize : Normalize {
    Ints tables;
    KILN_SCHEMA("gatherNormalize", Normalize::fields(visit), KILN_FIELD(tables))

    size_t indicesOf(size_t table) const { return sourceCount() + table; }
    size_t firstEpilogueOperand() const { return sourceCount() + tables.size(); }
};

} // namespace ops
} // namespace kiln
