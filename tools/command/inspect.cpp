#include "tools/command/commands.h"
#include "tools/lib/console/json.h"

#include <fmt/core.h>
#include <kiln/sdk/binding.h>

namespace kiln::command {
namespace {

std::string shapeText(Json const& shape) {
    return shape.is_string() ? shape.get<std::string>() : boundText(shape.get<Ints>());
}

void printBindings(Json const& bindings) {
    Table table;
    for (Json const& binding : bindings) {
        bool const isInput = binding.at("input");
        table.push_back({isInput ? "input" : "output", binding.at("name"),
                         binding.value("type", "") + shapeText(binding.at("shape"))});
        if (isInput && binding.at("min") != binding.at("max")) {
            table.back().push_back(text("from ", shapeText(binding["min"]), " to ", shapeText(binding["max"]),
                                        ", tuned for ", shapeText(binding["opt"])));
        }
    }
    printTable(table);
}

std::string describeResults(Json const& step) {
    Strings results;
    for (Json const& output : step.at("outputs")) {
        std::string const layout = output.at("layout");
        results.push_back(
            text(output.value("type", ""), shapeText(output.at("shape")), layout == "linear" ? "" : " " + layout));
    }
    return driver::join(results, ", ");
}

void addSteps(Json const& steps, std::string const& indent, Table& table) {
    for (Json const& step : steps) {
        std::string const reason = step.value("reason", "");
        size_t const parts = step.at("parts").size();
        table.push_back({indent + step.value("op", ""),
                         text(step.value("tactic", ""), parts > 1 ? text(" (", parts, " parts)") : "",
                              step.value("host", false) ? " (host)" : ""),
                         describeResults(step), text(step.value("name", ""), reason.empty() ? "" : ": ", reason)});
        addSteps(step.value("body", Json::array()), indent + "  ", table);
    }
}

void printEngine(Json const& engine) {
    printTable({{"device", deviceLine(engine)},
                {"plan", formatBytes(engine.at("plan_bytes"))},
                {"weights", formatBytes(engine.at("weight_bytes"))},
                {"arena", formatBytes(engine.at("memory_bytes"))},
                {"plugins", driver::join(engine.at("plugins"), ", ")}});
    for (Json const& profile : engine.at("profiles")) {
        printLine();
        printBindings(profile.at("bindings"));
        printLine();
        Table steps = {{"op", "tactic", "result", "step"}};
        addSteps(profile.at("steps"), "", steps);
        printTable(steps);
        printLine(text("\nIts arena takes ", formatBytes(profile.at("arena_bytes")), ", for temporaries that peak at ",
                       formatBytes(profile.at("live_bytes"))));
        if (profile.contains("eight_bit_share")) {
            printLine(fmt::format("\n{:.1f}% of the multiply-adds are in 8 bits",
                                  100 * profile.value("eight_bit_share", 0.0)));
        }
    }
}

} // namespace

void inspectCommand(Job const& job) {
    (job.arguments().has("json") ? printJson : printEngine)(describe(*job.engine()));
}

} // namespace kiln::command
