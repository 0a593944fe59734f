#include "core/api/common/creation.h"
#include "core/api/parsers/import.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/parsed_layers.h"
#endif

#include <NvOnnxParser.h>

#include <algorithm>
#include <deque>
#include <optional>

namespace kiln::api {
namespace {

using nvonnxparser::OnnxParserFlag;
using ParserCode = nvonnxparser::ErrorCode;

class ParserError final : public nvonnxparser::IParserError {
public:
    ParserError(ModelImport::Problem problem, std::string path)
        : mProblem(std::move(problem)), mPath(std::move(path)) {}

    ParserCode code() const override {
        // In the order of ProblemKind.
        constexpr ParserCode kCodes[] = {ParserCode::kMODEL_DESERIALIZE_FAILED, ParserCode::kINVALID_GRAPH,
                                         ParserCode::kINVALID_NODE, ParserCode::kUNSUPPORTED_NODE};
        return kCodes[static_cast<int>(mProblem.kind)];
    }
    char const* desc() const override { return mProblem.message.c_str(); }
    char const* file() const override { return mPath.c_str(); }
    int line() const override { return 0; }
    char const* func() const override { return mProblem.type.c_str(); }
    int node() const override { return static_cast<int>(mProblem.node); }
#ifdef KILN_TENSORRT_10
    char const* nodeName() const override { return mProblem.name.c_str(); }
    char const* nodeOperator() const override { return func(); }
#endif

private:
    ModelImport::Problem mProblem;
    std::string mPath;
};

class OnnxParser final : public nvonnxparser::IParser {
public:
    OnnxParser(INetworkDefinition& network, ILogger& logger) : mNetwork(network), mLog(&logger) {}

    void destroy() override { delete this; }
    bool parse(void const* model, size_t size, char const* path) override {
        return read(path, Span<char>(static_cast<char const*>(model), model != nullptr ? size : 0));
    }
    /// The logger decides what it shows.
    bool parseFromFile(char const* path, int /*verbosity*/) override { return read(path, std::nullopt); }
    bool parseWithWeightDescriptors(void const* model, size_t size) override { return parse(model, size, nullptr); }
    bool supportsModel(void const* model, size_t size, SubGraphCollection_t& parts, char const* path) override {
        size_t const known = mErrors.size();
        bool const isSupported = parse(model, size, path);
        parts.assign(1, {{}, isSupported});
        for (size_t node = 0; node < mNodeCount; ++node) {
            auto const isAtFault = [&](ParserError const& error) { return error.node() == static_cast<int>(node); };
            if (std::any_of(mErrors.begin() + static_cast<ptrdiff_t>(known), mErrors.end(), isAtFault)) {
                parts.emplace_back();
            } else {
                parts.back().first.push_back(node);
            }
        }
        std::erase_if(parts, [](SubGraph_t const& part) { return part.first.empty(); });
        return isSupported;
    }
    bool supportsOperator(char const* type) const override {
        return type != nullptr && (kilnSupportsOperator(ModelFormat::kOnnx, type) ||
                                   creatorFor(mNetwork.getImporter().registry(), type, {}, "") != nullptr);
    }

    int getNbErrors() const override { return static_cast<int>(mErrors.size()); }
    nvonnxparser::IParserError const* getError(int index) const override {
        return mLog.orNull([&] { return &mErrors[checkedIndex(index, mErrors.size(), "error")]; });
    }
    void clearErrors() override { mErrors.clear(); }

    char const* const* getUsedVCPluginLibraries(int64_t& count) const noexcept override { return count = 0, nullptr; }
    void setFlags(nvonnxparser::OnnxParserFlags flags) noexcept override {
        mLog.succeeds([&] {
            if (flags >> nvonnxparser::EnumMax<OnnxParserFlag>() != 0) {
                fail("the mask ", flags, " has a bit that is no flag");
            }
#ifdef KILN_TENSORRT_10
            if ((flags & ~apiv::bitOf(OnnxParserFlag::kNATIVE_INSTANCENORM) &
                 ~apiv::bitOf(OnnxParserFlag::kENABLE_PLUGIN_OVERRIDE)) != 0) {
                fail("Kiln has no DLA");
            }
#endif
            mFlags = flags;
        });
    }
    nvonnxparser::OnnxParserFlags getFlags() const noexcept override { return mFlags; }

#ifdef KILN_TENSORRT_10
    ITensor const* getLayerOutputTensor(char const* node, int64_t index) noexcept override {
        return mLog.orNull([&] { return outputOfNode(mNetwork, required(node, "the name"), index); });
    }
    bool supportsModelV2(void const* model, size_t size, char const* path) noexcept override {
        SubGraphCollection_t parts;
        bool const isSupported = supportsModel(model, size, parts, path);
        mParts.clear();
        for (auto const& [nodes, isWhole] : parts) {
            mParts.emplace_back(Ints(nodes.begin(), nodes.end()), isWhole);
        }
        return isSupported;
    }
    int64_t getNbSubgraphs() noexcept override { return std::ssize(mParts); }
    bool isSubgraphSupported(int64_t index) noexcept override {
        return mLog.valueOr(false, [&] { return mParts[checkedIndex(index, mParts.size(), "subgraph")].second; });
    }
    int64_t* getSubgraphNodes(int64_t index, int64_t& count) noexcept override {
        count = 0;
        return mLog.orNull([&] {
            Ints& nodes = mParts[checkedIndex(index, mParts.size(), "subgraph")].first;
            return count = std::ssize(nodes), nodes.data();
        });
    }
    bool loadModelProto(void const* model, size_t size, char const* path) noexcept override {
        mLoaded = {{static_cast<char const*>(model), model != nullptr ? size : 0}, path != nullptr ? path : ""};
        return !mLoaded.bytes.empty() || (mLog.refuse("the model is empty"), false);
    }
    bool loadInitializer(char const* name, void const* data, size_t size) noexcept override {
        return mLog.succeeds([&] {
            if (mLoaded.bytes.empty()) {
                fail("call loadModelProto first");
            }
            mLoaded.weights[required(name, "the name")] = {static_cast<char const*>(data), data != nullptr ? size : 0};
        });
    }
    bool parseModelProto() noexcept override {
        LoadedModel const model = std::exchange(mLoaded, {});
        return read(model.path.c_str(), Span<char>(model.bytes), model.weights);
    }

    /// A failure joins the parser's errors.
    template <typename Work>
    bool attempt(Work const& work) {
        try {
            return work(), true;
        } catch (std::exception const& error) {
            mLog.error(ErrorCode::kINVALID_ARGUMENT, error.what());
            mErrors.emplace_back(ModelImport::Problem{ProblemKind::kInvalidGraph, -1, "", error.what()}, "");
            return false;
        }
    }
#endif

private:
#ifdef KILN_TENSORRT_10
    struct LoadedModel {
        std::string bytes;
        std::string path;
        std::map<std::string, Span<char>> weights;
    } mLoaded;
    std::vector<std::pair<Ints, bool>> mParts;
#endif

    bool read(char const* path, std::optional<Span<char>> bytes, std::map<std::string, Span<char>> initializers = {},
              char const* method = __builtin_FUNCTION()) {
        ModelImport import(mNetwork, ModelFormat::kOnnx);
        import.options.path = path != nullptr ? path : "";
        import.options.bytes = bytes.value_or(Span<char>());
        import.options.bindsInt64AsInt32 = KILN_BY_VERSION(!getFlag(OnnxParserFlag::kKEEP_INT64), false);
        import.options.initializers = std::move(initializers);
        import.options.nodeCount = &(mNodeCount = 0);
#ifdef KILN_TENSORRT_10
        if (getFlag(OnnxParserFlag::kENABLE_PLUGIN_OVERRIDE)) {
            import.options.overriddenTypes = static_cast<Creators&>(mNetwork.getImporter().registry()).pluginNames();
        }
#endif
        try {
            if (mNetwork.hasImplicitBatchDimension() || (bytes ? bytes->empty() : path == nullptr)) {
                fail("it needs a model, and a network that was created with kEXPLICIT_BATCH");
            }
            import.run();
        } catch (std::exception const& error) {
            mLog.error(ErrorCode::kINVALID_ARGUMENT, text(method, ": ", error.what()));
            if (import.problems.empty()) {
                import.problems.push_back({ProblemKind::kInvalidGraph, -1, "", error.what()});
            }
        }
        for (ModelImport::Problem const& problem : import.problems) {
            mErrors.emplace_back(problem, import.options.path);
        }
        return import.problems.empty();
    }

    INetworkDefinition& mNetwork;
    Reporter mLog;
    std::deque<ParserError> mErrors;
    size_t mNodeCount = 0;
    nvonnxparser::OnnxParserFlags mFlags = 0;
};

#ifdef KILN_TENSORRT_10
/// Parses into a network of its own, and hands that one's weights over by name.
class ParserRefitter final : public nvonnxparser::IParserRefitter {
public:
    ParserRefitter(IRefitter& refitter, ILogger& logger)
        : mRefitter(refitter), mLogger(logger), mBuilder(createInferBuilder(logger)) {
        if (!mBuilder) {
            fail("there is no builder to parse with");
        }
        start();
    }

    bool refitFromBytes(void const* model, size_t size, char const* path) noexcept override {
        return start().parse(model, size, path) && handOver();
    }
    bool refitFromFile(char const* path) noexcept override { return start().parseFromFile(path, 0) && handOver(); }
    bool loadModelProto(void const* model, size_t size, char const* path) noexcept override {
        return start().loadModelProto(model, size, path);
    }
    bool loadInitializer(char const* name, void const* data, size_t size) noexcept override {
        return mParser->loadInitializer(name, data, size);
    }
    bool refitModelProto() noexcept override { return mParser->parseModelProto() && handOver(); }
    int32_t getNbErrors() const noexcept override { return mParser->getNbErrors(); }
    nvonnxparser::IParserError const* getError(int32_t index) const noexcept override {
        return mParser->getError(index);
    }
    void clearErrors() noexcept override { mParser->clearErrors(); }

private:
    OnnxParser& start() {
        mNetwork.reset(mBuilder->createNetworkV2(0));
        return mParser.emplace(*mNetwork, mLogger);
    }
    bool handOver() {
        return mParser->attempt([&] { giveWeights(*mNetwork, mRefitter); });
    }

    IRefitter& mRefitter;
    ILogger& mLogger;
    std::unique_ptr<IBuilder> mBuilder;
    std::unique_ptr<INetworkDefinition> mNetwork;
    std::optional<OnnxParser> mParser;
};
#endif

} // namespace
} // namespace kiln::api

void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version) {
    using namespace kiln::api;
    return Reporter(static_cast<ILogger*>(logger)).orNull([&]() -> nvonnxparser::IParser* {
        if (network == nullptr || logger == nullptr || version != NV_ONNX_PARSER_VERSION) {
            kiln::fail("it needs a network, a logger, and a program compiled with Kiln's headers");
        }
        return new OnnxParser(*static_cast<INetworkDefinition*>(network), *static_cast<ILogger*>(logger));
    });
}

int getNvOnnxParserVersion() { return NV_ONNX_PARSER_VERSION; }

#ifdef KILN_TENSORRT_10
void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int32_t version) {
    using namespace kiln::api;
    return Reporter(static_cast<ILogger*>(logger)).orNull([&]() -> nvonnxparser::IParserRefitter* {
        if (refitter == nullptr || logger == nullptr || version != NV_ONNX_PARSER_VERSION) {
            kiln::fail("it needs a refitter, a logger, and a program compiled with Kiln's headers");
        }
        return new ParserRefitter(*static_cast<IRefitter*>(refitter), *static_cast<ILogger*>(logger));
    });
}
#endif
