// The file of a timing cache, which builds may share.
#pragma once

#include "tools/lib/driver/files.h"

#include <functional>

namespace kiln::driver {

/// The timings of a build, in whichever form its program has them.
struct Timings {
    /// Throws Error for bytes that are no whole cache.
    std::function<void(std::string const& bytes)> merge;
    std::function<void(VByteSink& bytes)> serialize;
};

/// Merges the file at `path` into `timings`, runs `build`, and saves them there. An empty path only builds.
/// A file that cannot be merged is replaced, with a warning. Unless it starts as a cache of Kiln's, a copy is kept.
void buildWithTimingFile(std::string const& path, Timings const& timings,
                         std::function<void(std::string const&)> const& warn, std::function<void()> const& build);

} // namespace kiln::driver
