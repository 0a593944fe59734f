// Whole files. Errors name the path.
#pragma once

#include <kiln/sdk/error.h>

#include <cstdio>
#include <functional>
#include <string_view>

namespace kiln::driver {

/// The first `limit` bytes.
std::string readFile(std::string const& path, size_t limit = SIZE_MAX);
/// The same, a block at a time.
void streamFile(std::string const& path, std::function<void(std::string_view)> const& take, size_t limit = SIZE_MAX);
void writeFile(std::string const& path, std::string_view bytes);
/// Writes `bytes` to the first free name of `path`.old, `path`.old2 and so on, and gives that.
std::string keepAside(std::string const& path, std::string_view bytes);

bool fileExists(std::string const& path);
bool isSameFile(std::string const& left, std::string const& right);
/// The absolute path of the file that writing to `path` makes or changes: a link's target, even if that is absent.
std::string followLinks(std::string const& path);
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

/// Writes to a hidden file beside the target that commit() renames, so a kill or a full disk leaves the old file whole.
/// The file keeps its permissions. A link is followed; a device or a pipe is written to directly.
class FileWriter final : public VByteSink {
public:
    /// Fails at once when `path` cannot be written, but creates nothing before the first write.
    explicit FileWriter(std::string path);
    FileWriter(FileWriter const&) = delete;
    FileWriter& operator=(FileWriter const&) = delete;
    ~FileWriter();

    void write(void const* bytes, size_t count) noexcept override;
    /// Reports any failure of the writes before it.
    void commit();
    size_t size() const { return mSize; }

private:
    bool replaceTarget() const;
    void note(bool succeeded) noexcept;
    void throwIfFailed() const;

    std::string mPath;
    std::string mTarget;
    /// Empty when the target is written to directly.
    std::string mTemporary;
    std::FILE* mFile = nullptr;
    size_t mSize = 0;
    int mErrorNumber = 0;
};

} // namespace kiln::driver
