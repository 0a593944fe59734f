// The commands that print one of libkiln's descriptions: inspect and plugins.
#include "tools/command/commands.h"
#include "tools/command/json.h"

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
    }
}

void printPlugin(Json const& plugin) {
    printLine(text(plugin.value("name", ""), "  ", plugin.value("path", "")));
    Table offers;
    for (char const* kind : {"backends", "ops", "rewrites", "tactics"}) {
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
    (job.arguments().has("json") ? printJson : printEngine)(Json::parse(driver::describe(*job.engine())));
}

void pluginsCommand(Job const& job) {
    (job.arguments().has("json") ? printJson : printPlugins)(Json::parse(job.bench().describePlugins()));
}

} // namespace kiln::command
