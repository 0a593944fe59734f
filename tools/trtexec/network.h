// From the model flags to a network.
#pragma once

#include "tools/trtexec/flags.h"

#include <NvInfer.h>

namespace kiln::trtexec {

/// Parsed, with the types, formats and precisions that the flags ask for.
std::unique_ptr<nvinfer1::INetworkDefinition> readNetwork(Arguments const& arguments, nvinfer1::IBuilder& builder);

std::vector<nvinfer1::ITensor*> inputsOf(nvinfer1::INetworkDefinition const& network);
std::vector<nvinfer1::ILayer*> layersOf(nvinfer1::INetworkDefinition const& network);
nvinfer1::Dims toDims(Ints const& lengths);

} // namespace kiln::trtexec
