#include "core/loader/discovery.h"

#include "core/loader/adoption.h"

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>

#include <link.h>

#include <algorithm>
#include <fstream>

namespace kiln::core {
namespace {

namespace fs = std::filesystem;

/// dlopen would map what is missing, and die of touching it. A linker writes the section headers last.
void refuseTruncated(fs::path const& path) {
    ElfW(Ehdr) header{};
    std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof header);
    bool const isNativeElf = std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ehsize == sizeof header;
    if (isNativeElf && fs::file_size(path) < header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize) {
        fail("the file is cut short");
    }
}

boost::dll::shared_library openLibrary(fs::path const& link) {
    // By its real path, from which it looks for the libraries beside it.
    fs::path const path = fs::weakly_canonical(link);
    refuseTruncated(path);
    // Never unloaded: a library may have registered itself somewhere while it was being opened.
    auto const mode = static_cast<boost::dll::load_mode::type>(RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    std::error_code failure;
    boost::dll::shared_library library(path, mode, failure);
    if (failure) {
        char const* const said = dlerror();
        std::string const reason = said != nullptr ? said : failure.message();
        std::string const prefix = path.string() + ": ";
        fail("it cannot be loaded: ", reason.starts_with(prefix) ? reason.substr(prefix.size()) : reason);
    }
    return library;
}

PluginDescriptor const& descriptorOf(boost::dll::shared_library const& library) {
    if (!library.has(kPluginSymbol)) {
        fail("it does not export '", kPluginSymbol, "'");
    }
    return library.get<PluginDescriptor const>(kPluginSymbol);
}

void loadPlugin(fs::path const& path, Catalog& catalog, EnvironmentImpl const& environment) {
    std::string name = path.stem();
    auto const isDisabled = [&] {
        bool const isListed = environment.lists("disable-plugins", name);
        if (isListed) {
            catalog.noteSkipped({path, "it is listed in disable-plugins", name});
        }
        return isListed;
    };
    // By the file's name first, so that a plugin which crashes while it is opened can be switched off.
    if (isDisabled()) {
        return;
    }
    try {
        boost::dll::shared_library const library = openLibrary(path);
        if (!library.has(kPluginSymbol) && library.has(kAdoptSymbol)) {
            auto const adopt = &library.get<decltype(kilnAdoptLibrary)>(kAdoptSymbol);
            catalog.add({name, path}, std::bind_front(adopt, path.c_str()));
            return;
        }
        if (!library.has(kPluginSymbol) && (library.has("getCreators") || library.has("getPluginCreators"))) {
            fail("it lists TensorRT plugin creators, but does not link Kiln's nvinfer; link it with -Wl,--no-as-needed "
                 "-lnvinfer");
        }
        PluginDescriptor const& descriptor = descriptorOf(library);
        if (descriptor.abiMajor == kAbiMajor && descriptor.name != nullptr) {
            name = descriptor.name;
        }
        if (!isDisabled()) {
            catalog.add(descriptor, path);
        }
    } catch (std::exception const& error) {
        catalog.noteSkipped({path, error.what(), name});
        environment.say(fs::exists(path) ? Severity::kWarning : Severity::kVerbose, "skipped the plugin ",
                        path.string(), ": ", error.what());
    }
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
        loadPlugin(file, catalog, environment);
    }
}

Options optionsInFile(std::string const& path) { return optionsOf(descriptorOf(openLibrary(path))); }

} // namespace kiln::core
