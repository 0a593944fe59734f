#include "tools/command/commands.h"

#include <fmt/core.h>

namespace kiln::command {

void buildCommand(Job const& job) {
    auto const start = std::chrono::steady_clock::now();
    auto const plan = job.openResult("plan");
    if (!plan) {
        throw UsageError("say where the plan goes, with -o FILE.plan");
    }
    driver::Model const model = job.model();
    buildPlan(job.bench(), model, *parse(job.bench(), model).graph, *plan);
    plan->commit();
    std::chrono::duration<double> const elapsed = std::chrono::steady_clock::now() - start;
    printLine(fmt::format("Built {} ({}) in {:.1f} s", job.arguments().value("plan"), formatBytes(plan->size()),
                          elapsed.count()));
}

} // namespace kiln::command
