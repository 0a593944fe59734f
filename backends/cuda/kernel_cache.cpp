#include "backends/cuda/kernel_cache.h"

#include <kiln/sdk/environment.h>

#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include <fcntl.h>
#include <sys/stat.h>

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultLimit = int64_t{1} << 30;
/// Pruning leaves one such part of the limit free, so that few writes have to list the folder.
constexpr uint64_t kParts = 16;

/// The folder may be one that holds other files too. Ours are ENTRY-sm_NUMBER-DIGEST, or that with .NUMBER.tmp.
bool isKernelName(std::string_view name) {
    size_t const mark = name.rfind("-sm_");
    name.remove_suffix(name.ends_with(".tmp") ? 4 : 0);
    return mark != std::string_view::npos && std::ranges::count(name.substr(mark), '-') == 3 &&
           name.find_first_not_of("0123456789-.", mark + 4) == std::string_view::npos;
}

std::string cacheFolder(VEnvironment const& environment) {
    if (char const* const chosen = environment.setting("cuda.cache-dir")) {
        return chosen;
    }
    if (char const* const cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != 0) {
        return text(cache, "/kiln/cuda");
    }
    char const* const home = std::getenv("HOME");
    return home != nullptr ? text(home, "/.cache/kiln/cuda") : "";
}

} // namespace

std::string digest(std::string_view bytes) {
    XXH128_hash_t const hash = XXH3_128bits(bytes.data(), bytes.size());
    return text(hash.high64, "-", hash.low64);
}

std::string encodeCachedKernel(std::string_view cubin) { return text(digest(cubin), "\n").append(cubin); }

std::string_view decodeCachedKernel(std::string_view file) {
    size_t const lineEnd = file.find('\n');
    if (lineEnd == std::string_view::npos || file.substr(0, lineEnd) != digest(file.substr(lineEnd + 1))) {
        fail("its checksum is wrong");
    }
    return file.substr(lineEnd + 1);
}

KernelCache::KernelCache(VEnvironment const& environment)
    : mEnvironment(environment), mFolder(cacheFolder(environment)),
      mLimit(static_cast<uint64_t>(Environment(environment).integer("cuda.cache-limit", kDefaultLimit, 0, INT64_MAX))) {
}

std::string KernelCache::read(std::string const& name) const {
    std::ifstream file(mFolder.empty() ? fs::path() : mFolder / name, std::ios::binary);
    if (!file) {
        return "";
    }
    std::ostringstream contents;
    contents << file.rdbuf();
    // Most file systems are mounted not to note every read themselves.
    timespec const times[] = {{0, UTIME_NOW}, {0, UTIME_OMIT}};
    utimensat(AT_FDCWD, (mFolder / name).c_str(), times, 0);
    try {
        return std::string(decodeCachedKernel(contents.view()));
    } catch (Error const& damage) {
        std::string const path = mFolder / name;
        mEnvironment.log(Severity::kWarning,
                         text("rebuilding the cached kernel '", path, "': ", damage.what()).c_str());
        return "";
    }
}

void KernelCache::writeSmall(std::string const& name, std::string_view bytes) const {
    if (mFolder.empty()) {
        return;
    }
    std::error_code ignored;
    fs::create_directories(mFolder, ignored);
    // Not a process id, which containers that share the folder have in common.
    fs::path const temporary = mFolder / text(name, ".", std::random_device()(), ".tmp");
    std::ofstream file(temporary, std::ios::binary);
    file << encodeCachedKernel(bytes);
    file.close();
    if (file) {
        fs::rename(temporary, mFolder / name, ignored);
    }
    fs::remove(temporary, ignored);
}

void KernelCache::write(std::string const& name, std::string_view cubin) const {
    writeSmall(name, cubin);
    int64_t const allowance = mAllowance -= std::ssize(cubin);
    if (!mFolder.empty() && allowance < 0) {
        mAllowance = static_cast<int64_t>(mLimit / kParts);
        prune();
    }
}

void KernelCache::prune() const {
    std::vector<std::tuple<std::pair<time_t, long>, uint64_t, fs::path>> kernels;
    std::error_code unlisted;
    for (fs::directory_iterator entry(mFolder, unlisted); entry != end(entry); entry.increment(unlisted)) {
        if (struct stat file{}; isKernelName(entry->path().filename().native()) &&
                                stat(entry->path().c_str(), &file) == 0 && S_ISREG(file.st_mode)) {
            kernels.emplace_back(std::pair(file.st_atim.tv_sec, file.st_atim.tv_nsec), file.st_size, entry->path());
        }
    }
    std::ranges::sort(kernels, std::greater());
    uint64_t total = 0;
    for (auto const& [lastUse, bytes, path] : kernels) {
        total += bytes;
        if (total > mLimit - mLimit / kParts) {
            fs::remove(path, unlisted);
        }
    }
}

} // namespace kiln::cuda
