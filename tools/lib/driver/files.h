// Whole files. Errors name the path.
#pragma once

#include <kiln/sdk/file_writer.h>

#include <functional>
#include <string_view>

namespace kiln::driver {

/// The first `limit` bytes.
std::string readFile(std::string const& path, size_t limit = SIZE_MAX);
/// The same, a block at a time.
void streamFile(std::string const& path, std::function<void(std::string_view)> const& take, size_t limit = SIZE_MAX);
/// Writes `bytes` to the first free name of `path`.old, `path`.old2 and so on, and gives that.
std::string keepAside(std::string const& path, std::string_view bytes);

bool fileExists(std::string const& path);
bool isSameFile(std::string const& left, std::string const& right);
/// In small letters, with its dot.
std::string extensionOf(std::string const& path);

/// While it lives, no other process gets one for a file of the same folder. Where the file system has no locks, it
/// does nothing.
class FolderLock {
public:
    explicit FolderLock(std::string const& file);
    FolderLock(FolderLock const&) = delete;
    FolderLock& operator=(FolderLock const&) = delete;
    ~FolderLock();

private:
    int mFolder;
};

} // namespace kiln::driver
