#include "tools/lib/driver/building/sources.h"

#include "parsers/data_files.h"
#include "tools/lib/driver/building/checkpoint.h"
#include "tools/lib/driver/building/samples.h"

#include <filesystem>

namespace kiln::driver {

Strings filesBehind(std::string const& path) {
    std::error_code absent;
    std::filesystem::file_status const status = std::filesystem::status(path, absent);
    if (is_directory(status)) {
        Strings const files = filesOfCheckpoint(path);
        return files.empty() ? sampleFiles(path).samples : files;
    }
    StringSink paths;
    Checked reportedWhenRead;
    if (!is_regular_file(status) || !kilnListDataFiles(path.c_str(), &paths, &reportedWhenRead)) {
        return {};
    }
    Strings files = split(paths.bytes, {"\0", 1});
    std::erase(files, "");
    return files;
}

} // namespace kiln::driver
