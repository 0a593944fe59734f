// The weights of a checkpoint, where they lie in its files.
#pragma once

#include "parsers/common/model.h"

namespace kiln::parsers::checkpoint {

/// By name.
using Tensors = std::map<std::string, Tensor>;

/// `label` names the file in errors. Only tensors of float32, float16 and bfloat16 have elements.
Tensors readSafetensors(Bytes const& file, std::string const& label);

/// From model.safetensors, or else from the shards that model.safetensors.index.json lists.
Tensors readWeights(std::string const& folder);

} // namespace kiln::parsers::checkpoint
