#include "core/api/parsers/import.h"

#include <NvUffParser.h>

namespace kiln::api {
namespace {

using nvuffparser::UffInputOrder;

class UffParser final : public nvuffparser::IUffParser {
public:
    void destroy() noexcept override { delete this; }

    bool registerInput(char const* name, Dims dims, UffInputOrder order) noexcept override {
        return mErrors.succeeds([&] {
            checkedIndex(static_cast<int64_t>(order), static_cast<size_t>(UffInputOrder::kNC) + 1, "input order");
            mInputs[required(name, "the name")] = {lengthsOf(dims), order};
        });
    }
    bool registerOutput(char const* name) noexcept override {
        return mErrors.succeeds([&] { mOutputs.emplace_back(required(name, "the name")); });
    }
    bool parse(char const* path, INetworkDefinition& network, DataType weightType) noexcept override {
        return mErrors.succeeds([&] { read(required(path, "the path"), {}, network, weightType); });
    }
    bool parseBuffer(char const* model, size_t size, INetworkDefinition& network,
                     DataType weightType) noexcept override {
        return mErrors.succeeds([&] { read("", {required(model, "the buffer"), size}, network, weightType); });
    }
    int32_t getUffRequiredVersionMajor() noexcept override { return UFF_REQUIRED_VERSION_MAJOR; }
    int32_t getUffRequiredVersionMinor() noexcept override { return UFF_REQUIRED_VERSION_MINOR; }
    int32_t getUffRequiredVersionPatch() noexcept override { return UFF_REQUIRED_VERSION_PATCH; }
    void setPluginNamespace(char const* space) noexcept override {
        mErrors.succeeds([&] { mNamespace = required(space, "the namespace"); });
    }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept override { mErrors.setRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept override { return mErrors.recorder(); }

private:
    void read(char const* path, Span<char> bytes, INetworkDefinition& network, DataType weightType) const {
        ModelImport import(network, ModelFormat::kUff, mNamespace);
        import.options.path = path;
        import.options.bytes = bytes;
        import.options.outputs = mOutputs;
        import.options.roundsWeightsToHalf = roundsToHalf(weightType);
        for (auto const& [name, input] : mInputs) {
            Shape& shape = import.options.shapes[name] = toShape(input.first);
            shape.insert(shape.begin(), network.hasImplicitBatchDimension() ? 1 : 0, import.batch());
            if (input.second == UffInputOrder::kNCHW) {
                import.options.channelsFirst.push_back(name);
            }
        }
        import.run();
    }

    Reporter mErrors;
    std::map<std::string, std::pair<Ints, UffInputOrder>> mInputs;
    std::vector<std::string> mOutputs;
    std::string mNamespace;
};

} // namespace
} // namespace kiln::api

nvuffparser::IUffParser* nvuffparser::createUffParser() noexcept { return new kiln::api::UffParser; }
void nvuffparser::shutdownProtobufLibrary() noexcept {}
void* createNvUffParser_INTERNAL() noexcept { return nvuffparser::createUffParser(); }
