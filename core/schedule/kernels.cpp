#include "core/schedule/kernels.h"

#include "core/graph/parallel.h"

namespace kiln::core {

void createKernels(Schedule& schedule, Target& target, VCodeStore& code) {
    std::vector<Step*> const steps = schedule.allSteps();
    std::atomic<size_t> done = 0;
    parallelFor(steps.size(), [&](size_t index) {
        for (RatedOffer const& part : steps[index]->parts()) {
            steps[index]->kernels.push_back(target.create(*steps[index], part, code));
        }
        target.environment().progress("making kernels", ++done, steps.size());
    });
}

void reportHostSteps(Schedule& schedule, Target const& target) {
    for (Step const* step : schedule.allSteps()) {
        if (step->side == Side::kHost && step->conversion == nullptr) {
            target.environment().say(Severity::kWarning, labelOf(*step->node), " has no tactic on the back end '",
                                     target.backend(), "' and runs on the host");
        }
    }
}

} // namespace kiln::core
