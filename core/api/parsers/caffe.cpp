#include "core/api/parsers/import.h"

#include <NvCaffeParser.h>

#include <sys/stat.h>

#include <algorithm>
#include <deque>

namespace kiln::api {
namespace {

using namespace nvcaffeparser1;

class Blobs final : public IBlobNameToTensor {
public:
    explicit Blobs(std::map<std::string, ITensor*> tensors) : mTensors(std::move(tensors)) {}

    ITensor* find(char const* name) const noexcept override {
        return name != nullptr && mTensors.contains(name) ? mTensors.at(name) : nullptr;
    }

private:
    std::map<std::string, ITensor*> mTensors;
};

class BinaryBlob final : public IBinaryProtoBlob, public VTensorSink {
public:
    void take(char const* /*name*/, Type type, Span<int64_t> shape, void const* elements) noexcept override {
        // Fewer axes are the last ones; more join the first.
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            mDims.d[std::max<int64_t>(mDims.nbDims - static_cast<int64_t>(shape.size() - axis), 0)] *=
                static_cast<int32_t>(shape[axis]);
        }
        for (int64_t index = 0, count = toInt(volume(toShape(shape))); index < count; ++index) {
            mElements.push_back(loadElement<float>(elements, type, index));
        }
    }

    void destroy() noexcept override { delete this; }
    void const* getData() noexcept override { return mElements.data(); }
    Dims4 getDimensions() noexcept override { return mDims; }
    DataType getDataType() noexcept override { return DataType::kFLOAT; }

private:
    Dims4 mDims{1, 1, 1, 1};
    std::vector<float> mElements;
};

/// The parser asks about every layer, which only the factory may take over.
class CaffeImport final : public ModelImport {
public:
    CaffeImport(INetworkDefinition& network, IPluginFactoryV2* factory, std::string const& space,
                std::deque<std::vector<float>>& keptWeights)
        : ModelImport(network, ModelFormat::kCaffe, space), mFactory(factory), mKeptWeights(keptWeights) {}

private:
    bool addCustomNode(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                       VErrorSink& error) noexcept override {
        if (mFactory == nullptr || !mFactory->isPluginV2(node.name)) {
            return false;
        }
        return guard(error, [&] {
            std::vector<Weights> weights;
            for (Value const blob : node.weights) {
                std::vector<float> const& kept =
                    mKeptWeights.emplace_back(blob.data<float>(), blob.data<float>() + toInt(blob.count()));
                weights.push_back({DataType::kFLOAT, kept.data(), std::ssize(kept)});
            }
            IPluginV2 const* const plugin = mFactory->createPlugin(
                node.name, weights.data(), static_cast<int32_t>(weights.size()), mNamespace.c_str());
            if (plugin == nullptr) {
                fail("the plugin factory gave null");
            }
            addPlugin(node, Graph(graph, node.name), *plugin, outputs);
            return true;
        });
    }

    IPluginFactoryV2* mFactory;
    std::deque<std::vector<float>>& mKeptWeights;
};

class CaffeParser final : public ICaffeParser {
public:
    void destroy() noexcept override { delete this; }

    IBlobNameToTensor const* parse(char const* deployPath, char const* modelPath, INetworkDefinition& network,
                                   DataType weightType) noexcept override {
        return mErrors.orNull([&] {
            CaffeImport import(network, mFactory, mNamespace, mPluginWeights);
            import.options.path = required(deployPath, "the deploy file's path");
            import.options.weightsPath = modelPath != nullptr ? modelPath : "";
            struct stat status = {};
            return finish(import, weightType,
                          stat(import.options.weightsPath.c_str(), &status) == 0 ? status.st_size : 0);
        });
    }
    IBlobNameToTensor const* parseBuffers(uint8_t const* deploy, size_t deploySize, uint8_t const* model,
                                          size_t modelSize, INetworkDefinition& network,
                                          DataType weightType) noexcept override {
        return mErrors.orNull([&] {
            CaffeImport import(network, mFactory, mNamespace, mPluginWeights);
            import.options.bytes = {required(reinterpret_cast<char const*>(deploy), "the deploy buffer"), deploySize};
            import.options.weightsBytes = {reinterpret_cast<char const*>(model), model != nullptr ? modelSize : 0};
            return finish(import, weightType, modelSize);
        });
    }
    IBinaryProtoBlob* parseBinaryProto(char const* path) noexcept override {
        return mErrors.orNull([&] {
            auto blob = std::make_unique<BinaryBlob>();
            ModelSource const source{required(path, "the path")};
            Checked checked;
            checked(kilnParseTensor(ModelFormat::kCaffe, &source, blob.get(), &checked));
            return blob.release();
        });
    }
    void setProtobufBufferSize(size_t bytes) noexcept override { mLargestModel = bytes; }
    void setPluginFactoryV2(IPluginFactoryV2* factory) noexcept override { mFactory = factory; }
    void setPluginNamespace(char const* space) noexcept override {
        mErrors.succeeds([&] { mNamespace = required(space, "the namespace"); });
    }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept override { mErrors.setRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept override { return mErrors.recorder(); }

private:
    Blobs const* finish(ModelImport& import, DataType weightType, size_t modelBytes) {
        if (modelBytes > mLargestModel) {
            fail("the model has ", modelBytes, " bytes, but setProtobufBufferSize allows ", mLargestModel);
        }
        import.options.roundsWeightsToHalf = roundsToHalf(weightType);
        return &mParsed.emplace_back(import.run());
    }

    Reporter mErrors;
    size_t mLargestModel = SIZE_MAX;
    IPluginFactoryV2* mFactory = nullptr;
    std::string mNamespace;
    std::deque<Blobs> mParsed;
    /// Plugins may borrow their weights for as long as the parser lives.
    std::deque<std::vector<float>> mPluginWeights;
};

} // namespace
} // namespace kiln::api

nvcaffeparser1::ICaffeParser* nvcaffeparser1::createCaffeParser() noexcept { return new kiln::api::CaffeParser; }
void nvcaffeparser1::shutdownProtobufLibrary() noexcept {}
void* createNvCaffeParser_INTERNAL() noexcept { return nvcaffeparser1::createCaffeParser(); }
