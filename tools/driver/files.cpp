#include "tools/driver/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>

namespace kiln::driver {

namespace fs = std::filesystem;

std::string readFile(std::string const& path, size_t limit) {
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> const file(std::fopen(path.c_str(), "rb"), std::fclose);
    std::string bytes;
    std::array<char, 1 << 16> block{};
    while (file && bytes.size() < limit && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
        size_t const wanted = std::min(block.size(), limit - bytes.size());
        bytes.append(block.data(), std::fread(block.data(), 1, wanted, file.get()));
    }
    if (!file || std::ferror(file.get()) != 0) {
        fail("cannot read '", path, "': ", std::strerror(errno));
    }
    return bytes;
}

void writeFile(std::string const& path, std::string_view bytes) {
    FileWriter file(path);
    file.write(bytes.data(), bytes.size());
    file.commit();
}

bool fileExists(std::string const& path) { return access(path.c_str(), F_OK) == 0; }

bool isSameFile(std::string const& left, std::string const& right) {
    std::error_code absent;
    return fs::equivalent(left, right, absent);
}

FolderLock::FolderLock(std::string const& file)
    : mFolder(open(fs::weakly_canonical(fs::absolute(file)).parent_path().c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(mFolder, LOCK_EX);
}

FolderLock::~FolderLock() { close(mFolder); }

FileWriter::FileWriter(std::string path) : mPath(std::move(path)), mTarget(mPath) {
    std::error_code absent;
    fs::file_status const status = fs::status(mPath, absent);
    if (fs::is_directory(status)) {
        mErrorNumber = EISDIR;
    } else if (!fs::is_other(status)) {
        mTarget = fs::weakly_canonical(fs::absolute(mPath));
        fs::path const folder = fs::path(mTarget).parent_path();
        // The clock tells apart processes in containers that share a folder and a process id.
        auto const now = std::chrono::steady_clock::now().time_since_epoch().count();
        mTemporary = folder / text(".kiln-", getpid(), "-", now, ".tmp");
        note(access(folder.c_str(), W_OK) == 0);
    }
    throwIfFailed();
}

FileWriter::~FileWriter() {
    if (mFile != nullptr) {
        std::fclose(mFile);
    }
    if (!mTemporary.empty()) {
        unlink(mTemporary.c_str());
    }
}

void FileWriter::note(bool succeeded) noexcept {
    if (!succeeded && mErrorNumber == 0) {
        mErrorNumber = errno;
    }
}

void FileWriter::throwIfFailed() const {
    if (mErrorNumber != 0) {
        fail("cannot write '", mPath, "': ", std::strerror(mErrorNumber));
    }
}

void FileWriter::write(void const* bytes, size_t count) noexcept {
    if (mFile == nullptr && mErrorNumber == 0) {
        mFile = mTemporary.empty() ? std::fopen(mTarget.c_str(), "wb") : std::fopen(mTemporary.c_str(), "wbx");
        note(mFile != nullptr);
    }
    if (mErrorNumber == 0 && count > 0) {
        note(std::fwrite(bytes, 1, count, mFile) == count);
        mSize += count;
    }
}

void FileWriter::commit() {
    write(nullptr, 0);
    throwIfFailed();
    note(std::fflush(mFile) == 0);
    if (!mTemporary.empty()) {
        std::error_code absent;
        if (fs::file_status const old = fs::status(mTarget, absent); fs::exists(old)) {
            fs::permissions(mTemporary, old.permissions(), absent);
        }
        note(mErrorNumber == 0 && fsync(fileno(mFile)) == 0 && std::rename(mTemporary.c_str(), mTarget.c_str()) == 0);
    }
    throwIfFailed();
}

} // namespace kiln::driver
