// One of cuDNN's engines with its settings, apart from any shapes, and the probe that it must pass.
#pragma once

#include "backends/cudnn/execution_plan.h"
#include "backends/vendor/verdicts.h"

#include <map>

namespace kiln::cudnn {

class Recipe {
public:
    Recipe(Descriptor const& engine, Descriptor const& configuration);

    /// Empty when the engine does not take that convolution.
    std::optional<ExecutionPlan> planFor(Convolution const& convolution, cudnnHandle_t library) const;
    /// `plan` is this recipe's for `convolution`. It leaves the library's handle on the stream `idle`.
    bool isRight(ExecutionPlan const& plan, Convolution const& convolution, vendor::Verdicts const& verdicts,
                 void* idle) const;

private:
    std::string name() const;

    int64_t mEngine;
    std::map<cudnnBackendKnobType_t, int64_t> mKnobs;
};

} // namespace kiln::cudnn
