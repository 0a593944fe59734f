// Writing a file so that a failure loses nothing.
#pragma once

#include <kiln/sdk/error.h>

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstring>

namespace kiln {

/// With its last slash.
inline std::string folderOf(std::string const& path) {
    size_t const slash = path.rfind('/');
    return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// The absolute path of the file that writing to `path` makes or changes: a link's target, even if that is absent.
inline std::string followLinks(std::string path) {
    constexpr int kMostLinks = 40; // As in Linux. It ends a ring.
    char found[PATH_MAX];
    if (!path.empty() && path[0] != '/' && getcwd(found, sizeof found) != nullptr) {
        path = text(found, "/", path);
    }
    for (int link = 0; link < kMostLinks; ++link) {
        ssize_t const length = readlink(path.c_str(), found, sizeof found);
        if (length <= 0) {
            break;
        }
        path = (found[0] == '/' ? "" : folderOf(path)) + std::string(found, static_cast<size_t>(length));
    }
    return path;
}

/// Writes to a hidden file beside the target that commit() renames, so a kill or a full disk leaves the old file whole.
/// The file keeps its permissions. A link is followed; a device or a pipe is written to directly.
class FileWriter final : public VByteSink {
public:
    /// Fails at once when `path` cannot be written, but creates nothing before the first write.
    explicit FileWriter(std::string path) : mPath(std::move(path)), mTarget(mPath) {
        struct stat status = {};
        bool const exists = stat(mPath.c_str(), &status) == 0;
        note(exists || (errno == ENOENT && !mPath.empty()));
        if (exists && S_ISDIR(status.st_mode)) {
            mErrorNumber = EISDIR;
        } else if (!exists || S_ISREG(status.st_mode)) {
            mTarget = followLinks(mPath);
            // The clock tells apart processes in containers that share a folder and a process id.
            auto const now = std::chrono::steady_clock::now().time_since_epoch().count();
            mTemporary = text(folderOf(mTarget), ".kiln-", getpid(), "-", now, ".tmp");
            note(access(folderOf(mTarget).c_str(), W_OK) == 0);
        }
        throwIfFailed();
    }
    FileWriter(FileWriter const&) = delete;
    FileWriter& operator=(FileWriter const&) = delete;
    ~FileWriter() {
        if (mFile != nullptr) {
            std::fclose(mFile);
        }
        if (!mTemporary.empty()) {
            unlink(mTemporary.c_str());
        }
    }

    void write(void const* bytes, size_t count) noexcept override {
        if (mFile == nullptr && mErrorNumber == 0) {
            mFile = mTemporary.empty() ? std::fopen(mTarget.c_str(), "wbe") : std::fopen(mTemporary.c_str(), "wbxe");
            note(mFile != nullptr);
        }
        if (mErrorNumber == 0 && count > 0) {
            note(std::fwrite(bytes, 1, count, mFile) == count);
            mSize += count;
        }
    }
    /// Reports any failure of the writes before it.
    void commit() {
        write(nullptr, 0);
        throwIfFailed();
        note(std::fflush(mFile) == 0 && (mTemporary.empty() || replaceTarget()));
        throwIfFailed();
    }
    size_t size() const { return mSize; }

private:
    bool replaceTarget() const {
        int const file = fileno(mFile);
        struct stat old = {};
        if (stat(mTarget.c_str(), &old) == 0) {
            fchmod(file, old.st_mode);
        }
        return fsync(file) == 0 && std::rename(mTemporary.c_str(), mTarget.c_str()) == 0;
    }
    void note(bool succeeded) noexcept {
        if (!succeeded && mErrorNumber == 0) {
            mErrorNumber = errno;
        }
    }
    void throwIfFailed() const {
        if (mErrorNumber != 0) {
            fail("cannot write '", mPath, "': ", std::strerror(mErrorNumber));
        }
    }

    std::string mPath;
    std::string mTarget;
    /// Empty when the target is written to directly.
    std::string mTemporary;
    std::FILE* mFile = nullptr;
    size_t mSize = 0;
    int mErrorNumber = 0;
};

inline void writeFile(std::string const& path, Span<char> bytes) {
    FileWriter file(path);
    file.write(bytes.data(), bytes.size());
    file.commit();
}

} // namespace kiln
