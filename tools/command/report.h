// The page that `kiln bench --html` writes.
#pragma once

#include "tools/lib/console/json.h"
#include "tools/lib/driver/building/timings_watcher.h"

namespace kiln::command {

/// `engine` is its description, with only the profile that ran; `bench` is the command's own JSON, with steps.
std::string reportPage(std::string const& title, Json const& engine, Json const& bench,
                       driver::TimingsWatcher const& watcher);

} // namespace kiln::command
