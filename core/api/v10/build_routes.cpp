#include "core/api/v10/build_routes.h"

#include <nlohmann/json.hpp>

#include <sstream>

namespace kiln::api {
namespace {

struct RouteOption {
    char const* name;
    /// With bars between them.
    char const* values;
    char const* initial;
    /// The setting that takes its value, or else the tactics that "off" disables.
    char const* setting;
    char const* tactics;
    char const* help;
};

constexpr RouteOption kRouteOptions[] = {
    {"-effort", "0|1|2|3", "1", "effort", nullptr, "How many kernels are timed. It wins over the optimization level."},
    {"-timing", "on|off", "on", "timing", nullptr, "Whether kernels are chosen by their times, or only by estimates."},
    {"-share-windows", "on|off", "on", "share-windows", nullptr,
     "Whether a tensor with several readers lies within the concatenation that takes it."},
    {"-tactics:cublas", "on|off", "on", nullptr, "cublas.*", "Whether cuBLASLt may run a step on a GPU."},
    {"-tactics:cudnn", "on|off", "on", nullptr, "cudnn.*", "Whether cuDNN may run a step on a GPU."},
    {"-tactics:onednn", "on|off", "on", nullptr, "onednn.*", "Whether oneDNN may run a step on the CPU."},
    {"-tactics:winograd", "on|off", "on", nullptr, "cpu.conv.winograd",
     "Whether Kiln's convolutions on the CPU may use Winograd's algorithm."},
};

} // namespace

BuildRoute parseBuildRoute(std::string const& spelling) {
    std::map<RouteOption const*, std::string> chosen;
    std::istringstream words(spelling);
    for (std::string word; words >> word;) {
        std::string const name = word.substr(0, word.find('='));
        auto const* const option = std::ranges::find(kRouteOptions, name, &RouteOption::name);
        if (option == std::end(kRouteOptions)) {
            fail("Kiln has no option '", name, "'; getAllBuildRoutes lists those that it has");
        }
        std::string const value = word.substr(std::min(name.size() + 1, word.size()));
        if (value.find('|') != std::string::npos ||
            text("|", option->values, "|").find(text("|", value, "|")) == std::string::npos) {
            fail("the option '", name, "' takes one of ", option->values, ", not '", value, "'");
        }
        chosen[option] = value;
    }
    BuildRoute route{spelling};
    for (auto const& [option, value] : chosen) {
        if (option->setting != nullptr) {
            route.settings[option->setting] = value == "on" ? "true" : value == "off" ? "false" : value;
        } else if (value == "off") {
            route.disabledTactics.emplace_back(option->tactics);
        }
    }
    return route;
}

char const* describeBuildRoutes() {
    static std::string const kDescription = [] {
        nlohmann::json options;
        for (RouteOption const& option : kRouteOptions) {
            options.push_back({{"option", option.name},
                               {"allowed_values", text(option.name, "=[", option.values, "]")},
                               {"default_value", option.initial},
                               {"help", option.help}});
        }
        return nlohmann::json{{"tuner_version", "1.0.0"}, {"tuner_options", options}}.dump(4);
    }();
    return kDescription.c_str();
}

} // namespace kiln::api
