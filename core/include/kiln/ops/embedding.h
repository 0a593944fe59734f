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
    bool checked = false;
    /// The names of the tables' gathers, for errors. A zero byte ends each.
    std::string gathers;
    KILN_SCHEMA("gatherNormalize", Normalize::fields(visit), KILN_FIELD(tables), KILN_FIELD(checked),
                KILN_FIELD(gathers))

    size_t indicesOf(size_t table) const { return sourceCount() + table; }
    /// Empty when it has none.
    std::string gatherName(size_t table) const {
        size_t start = 0;
        for (; table > 0 && start < gathers.size(); --table) {
            start += std::strlen(gathers.c_str() + start) + 1;
        }
        return start < gathers.size() ? gathers.c_str() + start : "";
    }
    size_t firstEpilogueOperand() const { return sourceCount() + tables.size(); }
};

} // namespace ops
} // namespace kiln
