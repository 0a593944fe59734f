#include "tools/command/commands.h"
#include "tools/lib/console/json.h"

namespace kiln::command {
namespace {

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

void pluginsCommand(Job const& job) {
    (job.arguments().has("json") ? printJson : printPlugins)(Json::parse(job.bench().describePlugins()));
}

} // namespace kiln::command
