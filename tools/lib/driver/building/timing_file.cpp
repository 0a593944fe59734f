#include "tools/lib/driver/building/timing_file.h"

namespace kiln::driver {
namespace {

std::string contentsOf(std::string const& path) { return fileExists(path) ? readFile(path) : ""; }

/// True for a damaged one too.
bool startsAsTimingCache(std::string_view file) { return std::string_view("KLNT").starts_with(file.substr(0, 4)); }

} // namespace

void buildWithTimingFile(std::string const& path, Timings const& timings,
                         std::function<void(std::string const&)> const& warn, std::function<void()> const& build) {
    if (path.empty()) {
        return build();
    }
    auto const merge = [&](std::string const& bytes) {
        try {
            if (!bytes.empty()) {
                timings.merge(bytes);
            }
        } catch (Error const& damage) {
            warn(text("rebuilding the timing cache '", path, "': ", damage.what()));
        }
    };
    FileWriter file(path);
    std::string const before = contentsOf(path);
    merge(before);
    build();

    FolderLock const lock(path);
    std::string const now = contentsOf(path);
    if (now != before) {
        merge(now); // Another build has added to it.
    }
    if (!startsAsTimingCache(now)) { // It may be another program's, or named by mistake.
        warn(text("'", path, "' was no timing cache of Kiln's; its contents are kept in '", keepAside(path, now), "'"));
    }
    timings.serialize(file);
    file.commit();
}

} // namespace kiln::driver
