#include "core/loader/discovery.h"

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>

#include <algorithm>

namespace kiln::core {
namespace {

namespace fs = std::filesystem;

void loadPlugin(fs::path const& path, Catalog& catalog, EnvironmentImpl const& environment) {
    // Never unloaded: a library may have registered itself somewhere while it was being opened.
    auto const mode = static_cast<boost::dll::load_mode::type>(RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    boost::dll::shared_library const library(path, mode);
    if (!library.has(kPluginSymbol)) {
        fail("it does not export '", kPluginSymbol, "'");
    }
    auto const& descriptor = library.get<PluginDescriptor const>(kPluginSymbol);
    if (descriptor.abiMajor == kAbiMajor && descriptor.name != nullptr &&
        environment.lists("disable-plugins", descriptor.name)) {
        catalog.noteSkipped(path, "it is listed in disable-plugins");
        return;
    }
    catalog.add(descriptor, path);
}

} // namespace

std::vector<std::string> pluginFolders(EnvironmentImpl const& environment) {
    std::vector<std::string> wanted = environment.list("plugin-dirs");
    for (std::string const& folder : wanted) {
        if (!fs::is_directory(folder)) {
            fail("the plugin folder '", folder, "' does not exist");
        }
    }
    if (char const* const path = std::getenv("KILN_PLUGIN_PATH")) {
        std::ranges::copy(split(path, ':'), std::back_inserter(wanted));
    }
    wanted.push_back(fs::canonical(boost::dll::this_line_location()).parent_path() / "kiln");

    std::vector<std::string> folders;
    for (std::string const& folder : wanted) {
        std::string const absolute = fs::weakly_canonical(fs::absolute(folder));
        if (std::ranges::count(folders, absolute) == 0) {
            folders.push_back(absolute);
        }
    }
    return folders;
}

void loadPluginsIn(std::string const& folder, Catalog& catalog, EnvironmentImpl const& environment) {
    std::vector<fs::path> files;
    std::error_code absent;
    for (fs::directory_entry const& entry : fs::directory_iterator(folder, absent)) {
        if (entry.path().extension() == ".so") {
            files.push_back(entry.path());
        }
    }
    std::ranges::sort(files);
    for (fs::path const& file : files) {
        try {
            loadPlugin(file, catalog, environment);
        } catch (std::exception const& error) {
            catalog.noteSkipped(file, error.what());
            environment.say(fs::exists(file) ? Severity::kWarning : Severity::kVerbose, "skipped the plugin ",
                            file.string(), ": ", error.what());
        }
    }
}

} // namespace kiln::core
