#include "tools/command/commands.h"
#include "tools/places.h"

#include <filesystem>

namespace kiln::command {

void tensorRtRootCommand(Job const& job) {
    namespace fs = std::filesystem;
    std::string const& version = job.arguments().operands()[0];
    if (version != "8" && version != "10") {
        throw UsageError(text("the version is 8 or 10, not '", version, "'; programs for 11 take 10"));
    }
    fs::path const libraries = fs::canonical("/proc/self/exe").parent_path() / KILN_LIBRARIES;
    fs::path const root = fs::weakly_canonical(libraries / ("kiln-tensorrt-" + version));
    if (!fs::is_directory(root)) {
        fail("this installation has no '", root.string(), "'");
    }
    printLine(root.string());
}

} // namespace kiln::command
