#include "tools/command/commands.h"
#include "tools/places.h"

#include <filesystem>

namespace kiln::command {
namespace {

namespace fs = std::filesystem;

/// In a build tree, the folder leads by a link to `library`, which may not be compiled yet.
fs::path libraryFolder(std::string const& name, std::string const& library) {
    fs::path const libraries = fs::canonical("/proc/self/exe").parent_path() / KILN_LIBRARIES;
    fs::path const folder = fs::weakly_canonical(libraries / name);
    if (!fs::is_directory(folder)) {
        fail("this installation has no '", folder.string(), "'");
    }
    if (fs::path const file = folder / library; fs::is_symlink(file.parent_path()) && !fs::exists(file)) {
        fail("'", file.string(), "' is not compiled yet; run 'ninja -C ", fs::canonical(libraries / "..").string(),
             "'");
    }
    return folder;
}

} // namespace

void tensorRtRootCommand(Job const& job) {
    std::string const& version = job.arguments().operands()[0];
    if (version != "8" && version != "10") {
        throw UsageError(text("the version is 8 or 10, not '", version, "'; programs for 11 take 10"));
    }
    fs::path const root = libraryFolder("kiln-tensorrt-" + version, "lib/libnvinfer.so");
    // A compiler would pass over the missing folder, and might take NVIDIA's headers from the system.
    if (!fs::exists(root / "include")) {
        job.bench().log(Severity::kWarning, "this root serves Python and trtexec, but has no headers; for C++, use the "
                                            "kiln of 'meson install' or of a portable wheel");
    }
    printLine(root.string());
}

void tritonBackendsCommand(Job const& /*job*/) {
    printLine(libraryFolder("kiln-triton", "kiln/libtriton_kiln.so").string());
}

} // namespace kiln::command
