// The search among cuDNN's engines, for one step. Each has passed a probe before it is used.
#pragma once

#include "backends/cudnn/recipe.h"

namespace kiln::cudnn {

struct Found {
    Recipe recipe;
    ExecutionPlan plan;
};

class Engines {
public:
    Engines(Task const& task, vendor::Variant const& variant);

    /// At the optimum, the variant's suggestion among those that are right and fit in its scratch memory, or the last
    /// such. Other shapes take the same engine if they can. The context keeps its latest answers, for equal steps and
    /// for shapes that come back.
    std::optional<ExecutionPlan> find(Convolution const& convolution, Convolution const& optimum, Site site) const;
    /// Like find(), but takes more scratch memory where it must, and fails where even that is no help.
    ExecutionPlan require(Convolution const& convolution, Convolution const& optimum, Site site) const;

private:
    std::optional<Found> recall(Convolution const& convolution, Convolution const& optimum, Site site,
                                size_t scratchBytes) const;
    std::optional<Found> search(Convolution const& convolution, Site site, size_t rank, size_t scratchBytes) const;

    vendor::Verdicts mVerdicts;
    size_t mRank;
    size_t mScratchBytes;
};

} // namespace kiln::cudnn
