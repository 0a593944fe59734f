#include "tools/command/commands.h"
#include "tools/lib/driver/running/inference.h"

namespace kiln::command {
namespace {

std::string firstElements(Array const& array) {
    constexpr int64_t kShown = 10;
    return elementsText(array, kShown) + (array.count() > kShown ? " ..." : "");
}

} // namespace

void runCommand(Job const& job) {
    auto const file = job.openResult("outputs");
    Workload const workload = job.workload(MissingInputs::kFail);
    Arrays const outputs = driver::infer(*workload.engine, workload.inputs);
    if (file) {
        saveOutputs(outputs, *file);
    }
    Table summary;
    for (auto const& [name, array] : outputs) {
        summary.push_back({name, text(array.type, array.shape), firstElements(array)});
    }
    printTable(summary);
}

} // namespace kiln::command
