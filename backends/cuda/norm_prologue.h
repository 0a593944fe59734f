// What comes before a norm, in the kernel of a norm alone and in that of a norm with its product.
#pragma once

#include "backends/cuda/generator.h"

#include <kiln/ops/embedding.h>

namespace kiln::cuda {

inline Program prologueOf(Task const& task, ops::GatherNormalize const& norm) {
    return norm.prologue.empty() ? passThrough(task.input().type()) : norm.prologue;
}

/// a.prologue() gives the rows to normalise, and looks up those that come from tables.
inline void addPrologue(Generator& generator, ops::GatherNormalize const& norm, Space const& space) {
    Task const& task = generator.task();
    Generator::Lookups lookups;
    for (size_t table = 0; table < norm.tables.size(); ++table) {
        lookups.emplace(norm.tables[table], inputOf(task, norm.indicesOf(table)));
    }
    generator.program("prologue", prologueOf(task, norm), inputsOf(task, norm.sourceCount()), space, lookups);
}

} // namespace kiln::cuda
