#include "backends/cuda/kernel_cache.h"

#include <kiln/sdk/error.h>

#include <xxhash.h>

#include <fstream>
#include <random>
#include <sstream>

namespace kiln::cuda {
namespace {

namespace fs = std::filesystem;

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
    : mEnvironment(environment), mFolder(cacheFolder(environment)) {}

std::string KernelCache::read(std::string const& name) const {
    std::ifstream file(mFolder.empty() ? fs::path() : mFolder / name, std::ios::binary);
    if (!file) {
        return "";
    }
    std::ostringstream contents;
    contents << file.rdbuf();
    try {
        return std::string(decodeCachedKernel(contents.view()));
    } catch (Error const& damage) {
        std::string const path = mFolder / name;
        mEnvironment.log(Severity::kWarning,
                         text("rebuilding the cached kernel '", path, "': ", damage.what()).c_str());
        return "";
    }
}

void KernelCache::write(std::string const& name, std::string_view cubin) const {
    if (mFolder.empty()) {
        return;
    }
    std::error_code ignored;
    fs::create_directories(mFolder, ignored);
    // Not a process id, which containers that share the folder have in common.
    fs::path const temporary = mFolder / text(name, ".", std::random_device()(), ".tmp");
    std::ofstream file(temporary, std::ios::binary);
    file << encodeCachedKernel(cubin);
    file.close();
    if (file) {
        fs::rename(temporary, mFolder / name, ignored);
    }
    fs::remove(temporary, ignored);
}

} // namespace kiln::cuda
