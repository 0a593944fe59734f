// The commands that print one of libkiln's descriptions: inspect and plugins.
#include "tools/command/commands.h"
#include "tools/command/json.h"

#include <fmt/core.h>
#include <kiln/ops/quantized.h>

namespace kiln::command {
namespace {

std::string shapeText(Json const& shape) {
    return shape.is_string() ? shape.get<std::string>() : text(shape.get<Ints>());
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
        table.push_back({indent + step.value("op", ""),
                         text(step.value("tactic", ""), step.value("host", false) ? " (host)" : ""),
                         describeResults(step), text(step.value("name", ""), reason.empty() ? "" : ": ", reason)});
        addSteps(step.value("body", Json::array()), indent + "  ", table);
    }
}

/// 0 for a step that is no product.
double multiplyAddsOf(Json const& step) {
    std::string const op = step.at("op");
    auto const shape = [&](char const* side, size_t index) {
        return toShape(step.at(side).at(index).at("shape").get<Ints>());
    };
    auto const count = [](Dim dim) { return static_cast<double>(dim.value); };
    if (op == ops::Conv::op() || op == ops::QuantizedConv::op() || op == ops::Deconv::op()) {
        return count(volume(shape(op == ops::Deconv::op() ? "inputs" : "outputs", 0))) *
               count(volume(shape("inputs", 1), 1));
    }
    if (op == ops::MatMul::op() || op == ops::QuantizedMatMul::op()) {
        return count(volume(shape("outputs", 0))) * count(shape("inputs", 0).back());
    }
    return op == ops::Attention::op()
               ? count(volume(shape("inputs", 0)) + volume(shape("outputs", 0))) * count(shape("inputs", 1)[1])
               : 0;
}

/// Adds a profile's share of multiply-adds in 8 bits, and a reason to each float product that has none yet.
void addEightBitFacts(Json& profile) {
    double all = 0;
    double eightBit = 0;
    for (Json& step : profile.at("steps")) {
        double const work = multiplyAddsOf(step);
        all += work;
        if (step.at("op") == ops::QuantizedConv::op() || step.at("op") == ops::QuantizedMatMul::op()) {
            eightBit += work;
        } else if (work > 0 && step.at("reason").get<std::string>().empty()) {
            step["reason"] = step.at("op") == ops::Attention::op()
                                 ? "in float, as attention has no 8-bit form"
                                 : "in float, as the model does not quantize both operands, or no tactic takes them so";
        }
    }
    profile["eight_bit_share"] = all > 0 ? eightBit / all : 0;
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
        if (profile.contains("eight_bit_share")) {
            printLine(fmt::format("\n{:.1f}% of the multiply-adds are in 8 bits",
                                  100 * profile.value("eight_bit_share", 0.0)));
        }
    }
}

void printPlugin(Json const& plugin) {
    printLine(text(plugin.value("name", ""), "  ", plugin.value("path", "")));
    Table offers;
    for (char const* kind : {"backends", "calibrators", "ops", "rewrites", "tactics"}) {
        Strings names;
        for (Json const& offer : plugin.at(kind)) {
            names.push_back(offer.is_object() ? offer.at("name") : offer);
        }
        if (!names.empty()) {
            offers.push_back({kind, driver::join(names, " ")});
        }
    }
    printTable(offers, "  ");
}

void printPlugins(Json const& description) {
    for (Json const& plugin : description.at("plugins")) {
        printPlugin(plugin);
    }
    printLine();
    Table table;
    for (Json const& device : description.at("devices")) {
        table.push_back({"device", text(device.value("backend", ""), ": ",
                                        device.value("identity", "not available: " + device.value("error", "")))});
    }
    for (Json const& skipped : description.at("skipped")) {
        table.push_back({"skipped", text(skipped.value("path", ""), ": ", skipped.value("reason", ""))});
    }
    printTable(table);
}

} // namespace

void inspectCommand(Job const& job) {
    Json engine = Json::parse(driver::describe(*job.engine()));
    if (engine.at("precision") == "int8" || engine.at("precision") == "fp8") {
        std::ranges::for_each(engine.at("profiles"), addEightBitFacts);
    }
    (job.arguments().has("json") ? printJson : printEngine)(engine);
}

void pluginsCommand(Job const& job) {
    (job.arguments().has("json") ? printJson : printPlugins)(Json::parse(job.bench().describePlugins()));
}

} // namespace kiln::command
