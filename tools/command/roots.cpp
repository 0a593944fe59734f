#include "tools/command/commands.h"
#include "tools/places.h"

#include <filesystem>

namespace kiln::command {
namespace {

/// In a build tree, the folder leads by a link to `library`, which may not be compiled yet.
void printLibraryFolder(std::string const& name, std::string const& library) {
    namespace fs = std::filesystem;
    fs::path const libraries = fs::canonical("/proc/self/exe").parent_path() / KILN_LIBRARIES;
    fs::path const folder = fs::weakly_canonical(libraries / name);
    if (!fs::is_directory(folder)) {
        fail("this installation has no '", folder.string(), "'");
    }
    if (fs::path const file = folder / library; fs::is_symlink(file.parent_path()) && !fs::exists(file)) {
        fail("'", file.string(), "' is not compiled yet; run 'ninja -C ", fs::canonical(libraries / "..").string(),
             "'");
    }
    printLine(folder.string());
}

} // namespace

void tensorRtRootCommand(Job const& job) {
    std::string const& version = job.arguments().operands()[0];
    if (version != "8" && version != "10") {
        throw UsageError(text("the version is 8 or 10, not '", version, "'; programs for 11 take 10"));
    }
    printLibraryFolder("kiln-tensorrt-" + version, "lib/libnvinfer.so");
}

void tritonBackendsCommand(Job const& /*job*/) { printLibraryFolder("kiln-triton", "kiln/libtriton_kiln.so"); }

} // namespace kiln::command
