#include "tools/driver/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>

namespace kiln::driver {

namespace fs = std::filesystem;

void streamFile(std::string const& path, std::function<void(std::string_view)> const& take, size_t limit) {
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> const file(std::fopen(path.c_str(), "rb"), std::fclose);
    std::array<char, 1 << 16> block{};
    while (file && limit > 0 && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
        size_t const count = std::fread(block.data(), 1, std::min(block.size(), limit), file.get());
        take({block.data(), count});
        limit -= count;
    }
    if (!file || std::ferror(file.get()) != 0) {
        fail("cannot read '", path, "': ", std::strerror(errno));
    }
}

std::string readFile(std::string const& path, size_t limit) {
    std::string bytes;
    streamFile(path, [&](std::string_view block) { bytes.append(block); }, limit);
    return bytes;
}

void writeFile(std::string const& path, std::string_view bytes) {
    FileWriter file(path);
    file.write(bytes.data(), bytes.size());
    file.commit();
}

std::string keepAside(std::string const& path, std::string_view bytes) {
    std::string copy = path + ".old";
    for (int number = 2; fileExists(copy); ++number) {
        copy = text(path, ".old", number);
    }
    writeFile(copy, bytes);
    return copy;
}

bool fileExists(std::string const& path) { return access(path.c_str(), F_OK) == 0; }

bool isSameFile(std::string const& left, std::string const& right) {
    std::error_code absent;
    return fs::equivalent(left, right, absent);
}

std::string followLinks(std::string const& path) {
    fs::path target = path.empty() ? fs::path() : fs::absolute(path);
    std::error_code unusable;
    // A ring of links has no known status.
    while (fs::is_symlink(target, unusable) && fs::status_known(fs::status(target, unusable))) {
        target = target.parent_path() / fs::read_symlink(target);
    }
    return target;
}

std::string extensionOf(std::string const& path) {
    std::string extension = fs::path(path).extension();
    std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return extension;
}

FolderLock::FolderLock(std::string const& file)
    : mFolder(open(fs::path(followLinks(file)).parent_path().c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(mFolder, LOCK_EX);
}

FolderLock::~FolderLock() { close(mFolder); }

FileWriter::FileWriter(std::string path) : mPath(std::move(path)), mTarget(mPath) {
    std::error_code unusable;
    fs::file_status const status = fs::status(mPath, unusable);
    if (!fs::status_known(status)) {
        mErrorNumber = unusable.value();
    } else if (fs::is_directory(status)) {
        mErrorNumber = EISDIR;
    } else if (!fs::is_other(status)) {
        mTarget = followLinks(mPath);
        std::string const folder = fs::path(mTarget).parent_path();
        // The clock tells apart processes in containers that share a folder and a process id.
        auto const now = std::chrono::steady_clock::now().time_since_epoch().count();
        mTemporary = text(folder, "/.kiln-", getpid(), "-", now, ".tmp");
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

bool FileWriter::replaceTarget() const {
    int const file = fileno(mFile);
    if (struct stat old{}; stat(mTarget.c_str(), &old) == 0) {
        fchmod(file, old.st_mode);
    }
    return fsync(file) == 0 && std::rename(mTemporary.c_str(), mTarget.c_str()) == 0;
}

void FileWriter::write(void const* bytes, size_t count) noexcept {
    if (mFile == nullptr && mErrorNumber == 0) {
        mFile = mTemporary.empty() ? std::fopen(mTarget.c_str(), "wbe") : std::fopen(mTemporary.c_str(), "wbxe");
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
    note(std::fflush(mFile) == 0 && (mTemporary.empty() || replaceTarget()));
    throwIfFailed();
}

} // namespace kiln::driver
