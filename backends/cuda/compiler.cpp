#include "backends/cuda/compiler.h"

#include "backends/cuda/cubin.h"
#include "backends/cuda/status.h"

#include <unistd.h>
#include <xxhash.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace kiln::cuda {
namespace {

std::string digest(std::string_view bytes) {
    XXH128_hash_t const hash = XXH3_128bits(bytes.data(), bytes.size());
    return text(hash.high64, "-", hash.low64);
}

void collectHeaders(std::string_view source, std::vector<EmbeddedFile>& headers) {
    for (EmbeddedFile const& file : embeddedFiles()) {
        auto const isFile = [&](EmbeddedFile const& header) { return header.name == file.name; };
        if (source.find(text("#include \"", file.name, "\"")) != std::string_view::npos &&
            std::none_of(headers.begin(), headers.end(), isFile)) {
            headers.push_back(file);
            collectHeaders(file.content, headers);
        }
    }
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

/// A file is a line with the cubin's digest, then the cubin. Empty when it is absent or damaged.
std::string readCached(std::filesystem::path const& path) {
    std::ifstream file(path, std::ios::binary);
    std::string expected;
    std::ostringstream cubin;
    std::getline(file, expected);
    cubin << file.rdbuf();
    return digest(cubin.view()) == expected ? cubin.str() : "";
}

/// A cache that cannot be written only costs time. The rename hides half a file from other processes.
void writeCached(std::filesystem::path const& path, std::string const& cubin) {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    std::string const partial = text(path.string(), ".", gettid());
    std::ofstream(partial, std::ios::binary) << digest(cubin) << '\n' << cubin;
    std::filesystem::rename(partial, path, ignored);
}

} // namespace

class Compiler::Function final : public VFunction {
public:
    Function(Properties const& properties, std::string entry) : mProperties(properties), mEntry(std::move(entry)) {}
    Function(Function const&) = delete;
    Function& operator=(Function const&) = delete;
    ~Function() {
        if (mLibrary != nullptr) {
            cudaLibraryUnload(mLibrary);
        }
    }

    template <typename Make>
    std::string const& cubin(Make const& make) {
        std::scoped_lock const lock(mMutex);
        if (mCubin.empty()) {
            mCubin = make();
        }
        return mCubin;
    }

    bool load(uint32_t sharedBytes, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            std::scoped_lock const lock(mMutex);
            activateGpu(mProperties.ordinal);
            if (mLibrary == nullptr) {
                check(cudaLibraryLoadData(&mLibrary, mCubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
                      "load a compiled kernel");
            }
            if (mKernel == nullptr) {
                check(cudaLibraryGetKernel(&mKernel, mLibrary, mEntry.c_str()), "find a compiled kernel");
            }
            // Asking also finishes the lazy load, which would else fall into the first run.
            cudaFuncAttributes attributes{};
            check(cudaFuncGetAttributes(&attributes, mKernel), "load a compiled kernel");
            if (static_cast<int>(sharedBytes) > attributes.maxDynamicSharedSizeBytes) {
                check(cudaFuncSetAttribute(mKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes),
                      "give a kernel its shared memory");
            }
            return true;
        });
    }

    bool launch(Geometry const& geometry, void const* const* arguments, void* stream,
                VErrorSink& error) const noexcept override {
        if (geometry.blocks[0] == 0 || geometry.blocks[1] == 0 || geometry.blocks[2] == 0) {
            return true;
        }
        cudaLaunchAttribute attributes[2]{};
        cudaLaunchConfig_t config{{geometry.blocks[0], geometry.blocks[1], geometry.blocks[2]},
                                  geometry.threads,
                                  geometry.sharedBytes,
                                  static_cast<cudaStream_t>(stream),
                                  attributes,
                                  0};
        if (geometry.startsEarly && mProperties.architecture >= 90) {
            attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
            attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
        }
        if (geometry.cluster[0] * geometry.cluster[1] * geometry.cluster[2] > 1) {
            attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
            attributes[config.numAttrs++].val.clusterDim = {geometry.cluster[0], geometry.cluster[1],
                                                            geometry.cluster[2]};
        }
        return guard(error, [&] {
            check(cudaLaunchKernelExC(&config, mKernel, const_cast<void**>(arguments)), "launch a kernel");
            return true;
        });
    }

private:
    Properties mProperties;
    std::string mEntry;
    std::mutex mMutex;
    std::string mCubin;
    cudaLibrary_t mLibrary = nullptr;
    cudaKernel_t mKernel = nullptr;
};

Compiler::Compiler(Properties const& properties, VEnvironment const& environment)
    : mProperties(properties), mCacheFolder(cacheFolder(environment)) {}

Compiler::~Compiler() = default;

VFunction* Compiler::compile(char const* source, char const* entry, VCodeStore* code) {
    std::vector<EmbeddedFile> headers;
    collectHeaders(source, headers);
    std::string everything = text(CUDART_VERSION, entry, "\n", source);
    for (EmbeddedFile const& header : headers) {
        everything += header.content;
    }
    std::string const key = text("sm_", mProperties.architecture, "-", digest(everything));

    Function* function = nullptr;
    {
        std::scoped_lock const lock(mMutex);
        std::unique_ptr<Function>& slot = mFunctions[key];
        if (slot == nullptr) {
            slot = std::make_unique<Function>(mProperties, entry);
        }
        function = slot.get();
    }
    Span<char> const stored = code != nullptr ? code->find(key.c_str()) : Span<char>();
    std::string const& cubin = function->cubin([&] {
        std::filesystem::path const path = std::filesystem::path(mCacheFolder) / text(entry, "-", key);
        std::string bytes(stored.begin(), stored.end());
        if (bytes.empty() && !mCacheFolder.empty()) {
            bytes = readCached(path);
        }
        if (bytes.empty()) {
            bytes = compileToCubin(source, entry, headers, mProperties.architecture);
            if (!mCacheFolder.empty()) {
                writeCached(path, bytes);
            }
        }
        return bytes;
    });
    if (code != nullptr && stored.empty()) {
        code->store(key.c_str(), cubin);
    }
    return function;
}

} // namespace kiln::cuda
