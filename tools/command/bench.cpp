#include "tools/command/commands.h"
#include "tools/command/report.h"
#include "tools/lib/driver/running/timing.h"

#include <fmt/core.h>

#include <chrono>

namespace kiln::command {
namespace {

constexpr size_t kMostProfiledRuns = 20;

driver::TimingLimits timingLimits(Arguments const& arguments) {
    driver::TimingLimits const usual;
    return {arguments.number("warmup", usual.warmupRuns), arguments.number("runs", usual.runs),
            arguments.number("seconds", arguments.has("runs") ? 0 : usual.seconds)};
}

void collectSteps(Json const& steps, std::map<std::string, Json const*>& byName) {
    for (Json const& step : steps) {
        byName.emplace(step.at("name"), &step);
        if (step.contains("body")) {
            collectSteps(step["body"], byName);
        }
    }
}

Json profile(Runner& runner, Json const& engine, size_t runs) {
    std::map<std::string, Json const*> described;
    collectSteps(engine.at("profiles").at(runner.profile()).at("steps"), described);
    Json steps = Json::array();
    for (auto const& [name, samples] : driver::timeSteps(runner, static_cast<int64_t>(runs))) {
        Json const step = described.contains(name) ? *described[name] : Json::object();
        steps.push_back({{"name", name},
                         {"op", step.value("op", "")},
                         {"tactic", step.value("tactic", "")},
                         {"variant", step.value("variant", "")},
                         {"median_ms", samples.median()}});
    }
    return steps;
}

Json measure(Job const& job, Runner& runner, Arrays const& inputs) {
    Json const engine = describe(runner.engine());
    driver::Samples const samples = driver::timeInferences(runner, timingLimits(job.arguments()));
    int64_t const launches = driver::countLaunches(runner);
    Json report = {{"backend", engine.at("backend")},
                   {"device", engine.at("device")},
                   {"precision", engine.at("precision")},
                   {"shapes", Json::object()},
                   {"runs", samples.count()},
                   {"median_ms", samples.median()},
                   {"p99_ms", samples.quantile(0.99)},
                   {"min_ms", samples.quantile(0)},
                   {"throughput", 1000 / samples.mean()},
                   {"launches", launches < 0 ? Json() : Json(launches)}};
    for (auto const& [name, array] : inputs) {
        report["shapes"][name] = array.shape;
    }
    if (job.arguments().has("profile") || job.arguments().has("html")) {
        report["steps"] = profile(runner, engine, std::min(samples.count(), kMostProfiledRuns));
    }
    return report;
}

/// So that a plan's time to load leaves out the driver's.
void startNamedDevice(driver::Workbench const& bench) {
    if (!bench.setting("backend").empty()) {
        Checked checked;
        Owned<VQueue> const queue(checked(bench.host().device().createQueue(checked)));
    }
}

void printSteps(Json const& steps) {
    double total = 0;
    for (Json const& step : steps) {
        total += step.value("median_ms", 0.0);
    }
    Table table = {{"       ms", " share", "tactic", "step"}};
    for (Json const& step : steps) {
        double const milliseconds = step.value("median_ms", 0.0);
        table.push_back({fmt::format("{:9.4f}", milliseconds), fmt::format("{:5.1f}%", 100 * milliseconds / total),
                         step.value("tactic", ""), step.value("name", "")});
    }
    printLine();
    printTable(table);
}

void printReport(Json const& report) {
    Table table = {{"device", deviceLine(report)}};
    for (auto const& [name, shape] : report["shapes"].items()) {
        table.push_back({"input", text(name, " ", shape.get<Ints>())});
    }
    table.push_back(
        {"median", fmt::format("{:.4g} ms of {} runs", report.value("median_ms", 0.0), report.value("runs", 0))});
    table.push_back({"p99", fmt::format("{:.4g} ms", report.value("p99_ms", 0.0))});
    table.push_back({"throughput", fmt::format("{:.1f} inferences/s", report.value("throughput", 0.0))});
    if (!report["load_ms"].is_null()) {
        table.push_back({"load", fmt::format("{:.0f} ms up to the first result", report.value("load_ms", 0.0))});
    }
    if (!report["launches"].is_null()) {
        table.push_back({"launches", report["launches"].dump()});
    }
    printTable(table);
    if (report.contains("steps")) {
        printSteps(report["steps"]);
    }
}

} // namespace

void benchCommand(Job const& job) {
    auto const file = job.openResult("outputs");
    auto const pageFile = job.openResult("html");
    bool const isPlan = driver::isPlanFile(job.path());
    if (isPlan) {
        startNamedDevice(job.bench());
    }
    auto const start = std::chrono::steady_clock::now();
    Workload const workload = job.workload(MissingInputs::kMakeUp);
    Runner runner(*workload.engine);
    driver::copyInputs(runner, workload.inputs);
    runner.enqueue();
    runner.synchronize();
    std::chrono::duration<double, std::milli> const loading = std::chrono::steady_clock::now() - start;
    Json report = measure(job, runner, workload.inputs);
    report["load_ms"] = isPlan ? Json(loading.count()) : Json();
    if (file) {
        runner.enqueue(); // The outputs of a run like the timed ones, not of a profiled one.
        saveOutputs(runner.outputs(), *file);
    }
    if (pageFile) {
        Json engine = describe(runner.engine());
        engine["profiles"] = Json::array({engine["profiles"][runner.profile()]});
        std::string const page = reportPage(job.path(), engine, report, job.watcher());
        pageFile->write(page.data(), page.size());
        pageFile->commit();
    }
    (job.arguments().has("json") ? printJson : printReport)(report);
}

} // namespace kiln::command
