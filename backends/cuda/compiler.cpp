#include "backends/cuda/compiler.h"

#include "backends/cuda/driver.h"

#include <atomic>

namespace kiln::cuda {
namespace {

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

    /// Finding it would be a quarter of the time of setting a node, so it is kept for the context that loaded it.
    CUfunction handle() const {
        static auto const find = KILN_DRIVER(cuKernelGetFunction);
        CUfunction function = currentContext() == mContext ? mFunction : nullptr;
        check(function != nullptr ? CUDA_SUCCESS : find(&function, mKernel), "find a compiled kernel");
        return function;
    }

    bool load(uint32_t sharedBytes, VErrorSink& error) noexcept override {
        // Each new shape of each context comes by here.
        if (sharedBytes <= mAllowedSharedBytes.load(std::memory_order_acquire)) {
            return true;
        }
        return guard(error, [&] {
            std::scoped_lock const lock(mMutex);
            activateGpu(mProperties.ordinal);
            if (mLibrary == nullptr) {
                check(cudaLibraryLoadData(&mLibrary, mCubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
                      "load a compiled kernel");
            }
            if (mKernel == nullptr) {
                check(cudaLibraryGetKernel(&mKernel, mLibrary, mEntry.c_str()), "find a compiled kernel");
                mFunction = handle();
                mContext = currentContext();
            }
            // Asking also finishes the lazy load, which would else fall into the first run.
            cudaFuncAttributes attributes{};
            check(cudaFuncGetAttributes(&attributes, mKernel), "load a compiled kernel");
            if (static_cast<int>(sharedBytes) > attributes.maxDynamicSharedSizeBytes) {
                check(cudaFuncSetAttribute(mKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes),
                      "give a kernel its shared memory");
            }
            mAllowedSharedBytes.store(std::max<int64_t>(sharedBytes, attributes.maxDynamicSharedSizeBytes),
                                      std::memory_order_release);
            return true;
        });
    }

    bool launch(Geometry const& geometry, void const* const* arguments, void* stream,
                VErrorSink& error) const noexcept override {
        if (geometry.blocks[0] == 0 || geometry.blocks[1] == 0 || geometry.blocks[2] == 0) {
            return true;
        }
        CUlaunchAttribute attributes[2]{};
        CUlaunchConfig config{geometry.blocks[0],
                              geometry.blocks[1],
                              geometry.blocks[2],
                              geometry.threads,
                              1,
                              1,
                              geometry.sharedBytes,
                              static_cast<CUstream>(stream),
                              attributes,
                              0};
        if (geometry.startsEarly && mProperties.architecture >= 90) {
            attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            attributes[config.numAttrs++].value.programmaticStreamSerializationAllowed = 1;
        }
        if (geometry.cluster[0] * geometry.cluster[1] * geometry.cluster[2] > 1) {
            attributes[config.numAttrs].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
            attributes[config.numAttrs++].value.clusterDim = {geometry.cluster[0], geometry.cluster[1],
                                                              geometry.cluster[2]};
        }
        return guard(error, [&] {
            static auto const start = KILN_DRIVER(cuLaunchKernelEx);
            check(start(&config, handle(), const_cast<void**>(arguments), nullptr), "launch a kernel");
            return true;
        });
    }

private:
    /// Unlike a context's address, this number never comes again. A thread without a context gets the GPU's primary
    /// one.
    unsigned long long currentContext() const {
        static auto const identify = KILN_DRIVER(cuCtxGetId);
        unsigned long long id = 0;
        if (identify(nullptr, &id) != CUDA_SUCCESS) {
            check(cudaSetDevice(mProperties.ordinal), "select the GPU");
            check(identify(nullptr, &id), "tell the thread's context");
        }
        return id;
    }

    Properties mProperties;
    std::string mEntry;
    std::mutex mMutex;
    std::string mCubin;
    cudaLibrary_t mLibrary = nullptr;
    cudaKernel_t mKernel = nullptr;
    unsigned long long mContext = 0;
    CUfunction mFunction = nullptr;
    /// Negative until it is loaded.
    std::atomic<int64_t> mAllowedSharedBytes = -1;
};

Compiler::Compiler(Properties const& properties, Code form, VEnvironment const& environment)
    : mProperties(properties), mForm(form), mCache(environment) {}

Compiler::~Compiler() = default;

CUfunction Compiler::handleOf(VFunction const& function) { return static_cast<Function const&>(function).handle(); }

VFunction* Compiler::compile(char const* source, char const* entry, VCodeStore* code) {
    std::vector<EmbeddedFile> headers;
    collectHeaders(source, headers);
    std::string everything = text(CUDART_VERSION, mForm == Code::kPtx ? "ptx " : "", entry, "\n", source);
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
        std::string const name = text(entry, "-", key);
        std::string bytes = stored.empty() ? mCache.read(name) : std::string(stored.begin(), stored.end());
        if (bytes.empty()) {
            bytes = compileSource(source, entry, headers, mProperties.architecture, mForm);
            mCache.write(name, bytes);
        }
        return bytes;
    });
    if (code != nullptr && stored.empty()) {
        code->store(key.c_str(), cubin);
    }
    return function;
}

} // namespace kiln::cuda
