#include "tools/lib/driver/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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

std::string extensionOf(std::string const& path) {
    std::string extension = fs::path(path).extension();
    std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return extension;
}

FolderLock::FolderLock(std::string const& file)
    : mFolder(open(folderOf(followLinks(file)).c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(mFolder, LOCK_EX);
}

FolderLock::~FolderLock() { close(mFolder); }

} // namespace kiln::driver
