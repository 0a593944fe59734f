// Makes generated kernels watch for faults of the data, by wrapping their views in those of kernels/cuda/faults.cuh.
#pragma once

#include "backends/cuda/generator.h"

namespace kiln::cuda {

/// An expression of the word for an error of the node that has no details.
std::string errorWord(Generator& generator, std::string const& fault);
/// Likewise for an index that is out of range, which the node of that name was given.
std::string indexWord(Generator& generator, std::string const& node);

/// a.indices() is the view or tensor a.uncheckedIndices(), whose get() raises an error for an index beyond its length.
/// Where there are several `lengths`, the last coordinate chooses.
void addCheckedIndices(Generator& generator, Shape const& lengths);

/// Whether storing into it may saturate FP16, and the plan wants word of that. Scratch memory stands for input 0.
bool isWatched(Task const& task, Operand const& operand);
/// An expression of the Narrowing that warns when a number of `value` saturates.
std::string narrowingOf(Generator& generator, Value value);
/// An expression of the view or tensor `plain` of a watched operand, which stores through its Narrowing.
std::string watched(Generator& generator, Operand const& operand, std::string const& plain);
/// Warns of infinities in the watched output 0, after a kernel that gives them for numbers beyond FP16.
Dispatch overflowWatchDispatch(Task const& task);

} // namespace kiln::cuda
