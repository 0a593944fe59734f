#pragma once

#include "tools/lib/console/console.h"
#include "tools/lib/driver/running/description.h"

#include <nlohmann/json.hpp>

namespace kiln::command {

using Json = nlohmann::ordered_json;

/// Names that are not UTF-8 get replacement characters.
inline std::string jsonText(Json const& document) {
    return document.dump(2, ' ', true, Json::error_handler_t::replace);
}
inline void printJson(Json const& document) { printLine(jsonText(document)); }

inline Json describe(VEngine const& engine) { return Json::parse(driver::describe(engine)); }

/// "cpu (its identity), fp32", from an engine's description.
inline std::string deviceLine(Json const& engine) {
    return text(engine.value("backend", ""), " (", engine.value("device", ""), "), ", engine.value("precision", ""));
}

} // namespace kiln::command
