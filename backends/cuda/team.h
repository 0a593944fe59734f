// Giving each row of a space to a team of threads: see kernels/cuda/team.cuh.
#pragma once

#include "backends/cuda/tactic.h"

namespace kiln::cuda {

constexpr int kWarp = 32;
constexpr int kLargestBlock = 512;

inline int64_t threadsToFill(Task const& task) { return int64_t{1024} * propertiesOf(task).multiprocessors; }

/// At least `members`, where a block allows it.
inline int teamFor(int64_t members, int abreast) {
    int64_t const threads = std::min<int64_t>(members, kLargestBlock) * abreast;
    int64_t const whole = threads <= kWarp ? powerOfTwoFor(threads, kWarp) : roundUp(threads, kWarp);
    return std::max(static_cast<int>(std::min<int64_t>(whole, kLargestBlock)) / abreast, 1);
}

inline Grid addTeams(Generator& generator, Dim rows, int team, int abreast) {
    generator.constant("kTeam", team);
    generator.constant("kAbreast", abreast);
    int const threads = team * abreast > kWarp ? team * abreast : 4 * kWarp;
    return {{ceilDiv(rows, threads / team), 1, 1}, threads};
}

/// The rows come in memory order, so that neighbouring ones are adjacent where the columns are not.
inline Space rowsAcross(Operand const& input, Ints const& axes) {
    Ints const rows = without(memoryOrder(input), axes);
    return {input.shape, {rows, without(memoryOrder(input), rows)}};
}

inline bool rowsAreAdjacent(Operand const& input, Space const& space) {
    return std::count(space.groups[0].begin(), space.groups[0].end(), contiguousAxis(input)) != 0;
}

} // namespace kiln::cuda
