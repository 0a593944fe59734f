#include "tools/lib/console/arguments.h"

#include "tools/lib/driver/building/sources.h"
#include "tools/lib/driver/files.h"

#include <boost/program_options/errors.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace kiln::command {
namespace {

namespace po = boost::program_options;

po::options_description optionsFor(Flags const& flags, unsigned groups) {
    constexpr unsigned kLineLength = 110;
    po::options_description options(kLineLength);
    for (Flag const& flag : flags) {
        if ((flag.group & groups) == 0) {
            continue;
        }
        std::string const names = flag.letter != 0 ? text(flag.name, ',', flag.letter) : flag.name;
        if (flag.placeholder == nullptr) {
            options.add_options()(names.c_str(), flag.help);
        } else {
            options.add_options()(names.c_str(), po::value<std::string>()->value_name(flag.placeholder), flag.help);
        }
    }
    return options;
}

void check(Flag const& flag, Strings const& values) {
    if (values.size() > 1 && !flag.isList) {
        fail("it is given twice");
    }
    for (std::string const& value : values) {
        if (value.empty()) {
            fail("its value is empty");
        }
        if (flag.check != nullptr) {
            flag.check(flag, value);
        }
    }
}

/// Also for a file that does not exist yet.
std::filesystem::path placeOf(std::string const& path) {
    std::error_code unusable;
    std::filesystem::path const place = std::filesystem::weakly_canonical(followLinks(path), unusable);
    return unusable ? std::filesystem::path(path) : place;
}

bool wouldOverwrite(std::string const& target, std::string const& source) {
    auto const isTarget = [&](std::string const& file) { return driver::isSameFile(file, target); };
    return placeOf(source) == placeOf(target) || isTarget(source) ||
           (driver::fileExists(target) && std::ranges::any_of(driver::filesBehind(source), isTarget));
}

} // namespace

int32_t choiceOf(std::string const& word, char const* choices) {
    Strings const listed = driver::split(choices, "|");
    auto const found = std::ranges::find(listed, word);
    if (found == listed.end()) {
        fail("'", word, "' is not one of ", driver::join(listed, ", "));
    }
    return static_cast<int32_t>(found - listed.begin());
}

Arguments::Arguments(Strings const& words, Flags const& flags, unsigned groups) try {
    std::ranges::copy_if(flags, std::back_inserter(mFlags),
                         [&](Flag const& flag) { return (flag.group & groups) != 0; });
    po::options_description const options = optionsFor(flags, groups);
    // An abbreviation that works today would break when a later release adds a flag.
    int const style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    po::parsed_options const parsed = po::command_line_parser(words).options(options).style(style).run();
    for (po::option const& option : parsed.options) {
        Strings& values = option.string_key.empty() ? mOperands : mGiven[option.string_key];
        values.insert(values.end(), option.value.begin(), option.value.end());
    }
    for (Flag const& flag : mFlags) {
        driver::about(text("--", flag.name), [&] { check(flag, values(flag.name)); });
    }
} catch (po::error const& error) {
    throw UsageError(error.what());
} catch (Error const& error) {
    throw UsageError(error.what());
}

Strings Arguments::givenFlags(unsigned groups) const {
    Strings names;
    for (Flag const& flag : mFlags) {
        if ((flag.group & groups) != 0 && has(flag.name)) {
            names.push_back(text("--", flag.name));
        }
    }
    return names;
}

Settings Arguments::settings() const {
    Settings settings;
    for (std::string const& entry : values("set")) {
        size_t const equals = entry.find('=');
        auto const [setting, isFirst] = settings.try_emplace(entry.substr(0, equals));
        setting->second += text(isFirst ? "" : "\n", entry.substr(equals + 1));
    }
    for (Flag const& flag : mFlags) {
        if (flag.key != nullptr && has(flag.name)) {
            settings[flag.key] = driver::join(values(flag.name), "\n");
        }
    }
    return settings;
}

std::string describeFlags(Flags const& flags, unsigned groups) {
    std::ostringstream help;
    help << optionsFor(flags, groups);
    return help.str();
}

void checkTargets(std::map<std::string, std::string> const& targets, Strings sources) {
    if (char const* const config = std::getenv("KILN_CONFIG")) {
        sources.emplace_back(config);
    }
    for (auto const& [flag, path] : targets) {
        if (path.empty()) {
            continue;
        }
        for (std::string const& source : sources) {
            if (!source.empty() && wouldOverwrite(path, source)) {
                throw UsageError(text("--", flag, " would overwrite '", path, "', which this command also uses"));
            }
        }
        sources.push_back(path);
    }
}

} // namespace kiln::command
