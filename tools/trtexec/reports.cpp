#include "tools/trtexec/reports.h"

#include "tools/lib/console/json.h"
#include "tools/trtexec/log.h"

#include <fmt/format.h>

#include <span>

namespace kiln::trtexec {
namespace {

using command::Json;

template <typename Part>
driver::Samples samplesOf(std::span<Trace const> traces, Part part) {
    driver::Samples samples;
    for (Trace const& trace : traces) {
        samples.add(std::invoke(part, trace));
    }
    return samples;
}

void printSpread(char const* label, driver::Samples const& samples, std::vector<double> const& percentiles) {
    std::string line = fmt::format("{}: min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", label,
                                   samples.quantile(0), samples.quantile(1), samples.mean(), samples.median());
    for (double const percentile : percentiles) {
        line += fmt::format(", percentile({:g}%) = {:g} ms", percentile, samples.quantile(percentile / 100));
    }
    inform(line);
}

double meanTotal(std::vector<driver::StepTime> const& steps) {
    double total = 0;
    for (driver::StepTime const& step : steps) {
        total += step.samples.mean();
    }
    return total;
}

driver::Strings outputNames(VEngine const& engine) {
    driver::Strings names;
    for (size_t index = 0; index < engine.bindingCount(); ++index) {
        if (!engine.binding(index, 0)->isInput) {
            names.emplace_back(engine.binding(index, 0)->name);
        }
    }
    return names;
}

std::string dimensionsOf(Array const& array) { return fmt::format("{}", fmt::join(array.shape, "x")); }

} // namespace

void printSummary(std::vector<Trace> const& traces, int32_t batch, std::vector<double> const& percentiles) {
    auto const runs = static_cast<double>(traces.size());
    double const seconds = (samplesOf(traces, &Trace::end).quantile(1) - traces.front().start) / 1000;
    driver::Samples const compute = samplesOf(traces, &Trace::compute);
    inform(fmt::format("Timing trace has {} queries over {:g} s", traces.size() * batch, seconds));
    inform("");
    inform("=== Performance summary ===");
    inform(fmt::format("Throughput: {:g} qps", runs * batch / seconds));
    printSpread("Latency", samplesOf(traces, &Trace::latency), percentiles);
    printSpread("Enqueue Time", samplesOf(traces, &Trace::enqueue), percentiles);
    printSpread("H2D Latency", samplesOf(traces, &Trace::upload), percentiles);
    printSpread("GPU Compute Time", compute, percentiles);
    printSpread("D2H Latency", samplesOf(traces, &Trace::download), percentiles);
    inform(fmt::format("Total Host Walltime: {:g} s", seconds));
    inform(fmt::format("Total GPU Compute Time: {:g} s", compute.mean() * runs / 1000));
}

void printAverages(std::vector<Trace> const& traces, size_t runs) {
    inform("=== Trace details ===");
    for (size_t first = 0; first + runs <= traces.size(); first += runs) {
        auto const group = std::span(traces).subspan(first, runs);
        inform(fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)", runs,
                           samplesOf(group, &Trace::compute).mean(), samplesOf(group, &Trace::latency).mean(),
                           samplesOf(group, &Trace::enqueue).mean()));
    }
}

void printProfile(std::vector<driver::StepTime> const& steps, size_t runs) {
    double const total = meanTotal(steps);
    auto const printRow = [&](std::string const& name, double mean, double median) {
        inform(fmt::format("{:12.2f} {:12.4f} {:12.4f} {:9.1f}   {}", mean * static_cast<double>(runs), mean, median,
                           100 * mean / total, name));
    };
    inform(text("=== Profile (", runs, " iterations ) ==="));
    inform("    Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer");
    double medianTotal = 0;
    for (auto const& [name, samples] : steps) {
        printRow(name, samples.mean(), samples.median());
        medianTotal += samples.median();
    }
    printRow("Total", total, medianTotal);
}

void printOutputs(VEngine const& engine, Arrays const& outputs) {
    inform("Output Tensors:");
    for (std::string const& name : outputNames(engine)) {
        Array const& array = outputs.at(name);
        inform(text(name, ": (", dimensionsOf(array), ")"));
        inform(command::elementsText(array));
    }
}

std::string timesJson(std::vector<Trace> const& traces) {
    Json list = Json::array();
    for (Trace const& trace : traces) {
        double const uploaded = trace.start + trace.upload;
        Json& entry = list.emplace_back();
        for (auto const& [key, milliseconds] : {std::pair{"startEnqMs", uploaded},
                                                {"endEnqMs", uploaded + trace.enqueue},
                                                {"startH2dMs", trace.start},
                                                {"endH2dMs", uploaded},
                                                {"startComputeMs", trace.downloadStart - trace.compute},
                                                {"endComputeMs", trace.downloadStart},
                                                {"startD2hMs", trace.downloadStart},
                                                {"endD2hMs", trace.end()},
                                                {"h2dMs", trace.upload},
                                                {"computeMs", trace.compute},
                                                {"d2hMs", trace.download},
                                                {"latencyMs", trace.latency()}}) {
            entry[key] = milliseconds;
        }
    }
    return command::jsonText(list);
}

std::string profileJson(std::vector<driver::StepTime> const& steps, size_t runs) {
    double const total = meanTotal(steps);
    Json list = Json::array({{{"count", runs}}});
    for (auto const& [name, samples] : steps) {
        list.push_back({{"name", name},
                        {"timeMs", samples.mean() * static_cast<double>(runs)},
                        {"averageMs", samples.mean()},
                        {"medianMs", samples.median()},
                        {"percentage", 100 * samples.mean() / total}});
    }
    return command::jsonText(list);
}

std::string outputsJson(VEngine const& engine, Arrays const& outputs) {
    Json list = Json::array();
    for (std::string const& name : outputNames(engine)) {
        Array const& array = outputs.at(name);
        Json values = Json::array();
        for (int64_t index = 0; index < array.count(); ++index) {
            values.push_back(isFloat(array.type) ? Json(array.real(index)) : Json(array.integer(index)));
        }
        list.push_back({{"name", name}, {"dimensions", dimensionsOf(array)}, {"values", std::move(values)}});
    }
    return command::jsonText(list);
}

} // namespace kiln::trtexec
