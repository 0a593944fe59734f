// A graph to and from its stored form.
#pragma once

#include "core/graph/graph.h"
#include "core/loader/platform.h"
#include "core/plan/stored.h"

namespace kiln::core {

/// In place of a storage type, for a value that has none and is marked as inner. A refit needs the marks.
constexpr int32_t kInnerStorage = -2;

flatbuffers::Offset<stored::Graph> storeGraph(GraphImpl const& graph, Catalog const& catalog,
                                              flatbuffers::FlatBufferBuilder& builder, WeightTable& weights);

/// Fills the empty `graph`. Its constants share `weights`.
void restoreGraph(stored::Graph const& source, Bytes const& weights, Platform const& platform, GraphImpl& graph);

} // namespace kiln::core
