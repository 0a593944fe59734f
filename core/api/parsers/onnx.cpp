#include "core/api/parsers/import.h"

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
                                   mNetwork.getImporter().registry().getPluginCreator(type, "1") != nullptr);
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
            mFlags = flags;
        });
    }
    nvonnxparser::OnnxParserFlags getFlags() const noexcept override { return mFlags; }

private:
    bool read(char const* path, std::optional<Span<char>> bytes, char const* method = __builtin_FUNCTION()) {
        ModelImport import(mNetwork, ModelFormat::kOnnx);
        import.options.path = path != nullptr ? path : "";
        import.options.bytes = bytes.value_or(Span<char>());
        import.options.bindsInt64AsInt32 = !getFlag(OnnxParserFlag::kKEEP_INT64);
        import.options.nodeCount = &(mNodeCount = 0);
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
