// Hugging Face folders of language models, for Kiln's own tools. docs/generation.md describes the graph.
#pragma once

#include <kiln/abi/graph.h>

extern "C" {

/// Adds one step of generation to `graph`, with caches of `cacheType`. The weights stay mapped while the graph lives.
KILN_EXPORT bool kilnParseCheckpoint(char const* folder, kiln::Type cacheType, kiln::VGraph* graph,
                                     kiln::VErrorSink* error) noexcept;
/// The most tokens that the model is meant to see at once.
KILN_EXPORT int64_t kilnParseContextLength(char const* folder, kiln::VErrorSink* error) noexcept;
}
