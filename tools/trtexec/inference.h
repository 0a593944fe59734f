// Running an engine as the inference flags say.
#pragma once

#include "tools/lib/driver/running/inference.h"
#include "tools/trtexec/flags.h"

#include <NvInfer.h>

namespace kiln::trtexec {

/// One inference. Times are milliseconds, and moments count from the end of the warm-up.
struct Trace {
    double start = 0;
    double upload = 0;
    /// The host's time, which overlaps the device's.
    double enqueue = 0;
    double compute = 0;
    double downloadStart = 0;
    double download = 0;

    double latency() const { return upload + compute + download; }
    double end() const { return downloadStart + download; }
};

/// Loaded or made up, in the shapes of the engine behind `engine`.
Arrays makeInputs(Arguments const& arguments, nvinfer1::ICudaEngine const& engine);

/// Each stream has a context and a thread. The traces come in the order of their starts.
std::vector<Trace> traceInferences(Arguments const& arguments, VEngine const& engine, Arrays const& inputs);

} // namespace kiln::trtexec
