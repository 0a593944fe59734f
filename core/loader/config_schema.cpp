#include "core/loader/config_schema.h"

#include "core/loader/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>

namespace kiln::core {
namespace {

/// An option of a calibrator is a number, unless a manifest says otherwise. A file that names its algorithm may
/// only have the options of that one.
void addCalibratorOptions(std::string const& named, Catalog const& catalog, ConfigSchema& schema) {
    bool isKnown = false;
    for (VCalibrationAlgorithm const* algorithm : catalog.calibrators()) {
        isKnown = isKnown || named == algorithm->name();
    }
    Options const declared = schema.options;
    std::erase_if(schema.options, [](auto const& option) { return option.first.starts_with("calibration.options."); });
    for (VCalibrationAlgorithm const* algorithm : catalog.calibrators()) {
        for (char const* name : !isKnown || named == algorithm->name() ? algorithm->options() : Span<char const*>()) {
            std::string const key = text("calibration.options.", name);
            schema.options.emplace(key, declared.contains(key) ? declared.at(key) : OptionKind::kNumber);
        }
    }
    // With an unknown algorithm its name is the fault to report, which a build does.
    (named.empty() || isKnown ? schema.tables : schema.unreadTables).insert("calibration.options");
}

/// A back end's own plugins are not loaded yet. One is only opened here if a table has the name of its file.
void addUnloaded(std::string const& table, std::string const& path, ConfigSchema& schema) {
    if (access(path.c_str(), F_OK) != 0) {
        return;
    }
    try {
        schema.options.merge(optionsInFile(path));
        schema.tables.insert(table);
    } catch (Error const&) {
        schema.unreadTables.insert(table); // The reason is reported when its back end loads it.
    }
}

} // namespace

ConfigSchema schemaFor(std::vector<std::string> const& tables, std::string const& calibrator, Catalog const& catalog,
                       std::vector<std::string> const& folders) {
    ConfigSchema schema{builtInOptions()};
    for (Plugin const* plugin : catalog.plugins()) {
        schema.options.insert(plugin->options.begin(), plugin->options.end());
        schema.tables.insert(plugin->name);
    }
    for (SkippedPlugin const& plugin : catalog.skipped()) {
        schema.unreadTables.insert(plugin.name);
    }
    for (VBackend const* backend : catalog.backends()) {
        schema.tables.insert(backend->name());
        for (std::string const& folder : folders) {
            for (std::string const& table : tables) {
                addUnloaded(table, text(folder, "/", backend->name(), "/", table, ".so"), schema);
            }
        }
    }
    addCalibratorOptions(calibrator, catalog, schema);
    return schema;
}

void warnOfUnknownKeys(Settings const& given, Catalog const& catalog, std::vector<std::string> const& folders,
                       EnvironmentImpl const& environment) {
    for (auto const& [key, value] : given) {
        if (key == "config" || builtInOptions().contains(key)) {
            continue;
        }
        ConfigSchema const schema =
            schemaFor({key.substr(0, key.find('.'))}, environment.value("calibration.algorithm"), catalog, folders);
        bool const isUnread = std::ranges::any_of(
            schema.unreadTables, [&key = key](std::string const& table) { return key.starts_with(table + "."); });
        if (!schema.options.contains(key) && !isUnread) {
            auto const valid = std::views::keys(schema.options);
            environment.say(Severity::kWarning, "there is no setting '", key,
                            "', so it has no effect; the nearest valid one is '",
                            nearestOf({valid.begin(), valid.end()}, key), "'");
        }
    }
}

} // namespace kiln::core
