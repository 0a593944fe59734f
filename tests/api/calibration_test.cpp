#include "tests/api/plugins.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace kiln::test {
namespace {

template <typename Base>
class Calibrator : public Base {
public:
    explicit Calibrator(std::vector<Numbers> batches, int32_t batchSize = 1)
        : mBatches(std::move(batches)), mBatchSize(batchSize) {}

    int32_t getBatchSize() const noexcept override { return calls += "size ", mBatchSize; }
    bool getBatch(void* bindings[], char const* names[], int32_t count) noexcept override {
        calls += std::string(names[count - 1]) + " ";
        if (mNext == mBatches.size()) {
            return false;
        }
        bindings[0] = mBuffer.emplace(DataType::kFLOAT, mBatches[mNext++]).address();
        return true;
    }
    void const* readCalibrationCache(size_t& size) noexcept override {
        calls += "read ";
        size = cache.size();
        return cache.empty() ? nullptr : cache.data();
    }
    void writeCalibrationCache(void const* bytes, size_t size) noexcept override {
        calls += "write ";
        cache.assign(static_cast<char const*>(bytes), size);
    }

    mutable std::string calls;
    std::string cache;

private:
    std::vector<Numbers> mBatches;
    int32_t mBatchSize;
    size_t mNext = 0;
    std::optional<DeviceBuffer> mBuffer;
};

struct MedianCalibrator final : Calibrator<IInt8LegacyCalibrator> {
    using Calibrator::Calibrator;

    double getQuantile() const noexcept override { return 0.5; }
    double getRegressionCutoff() const noexcept override { return 1; }
    void const* readHistogramCache(size_t& /*size*/) noexcept override { return nullptr; }
    void writeHistogramCache(void const* /*cache*/, size_t /*size*/) noexcept override {}
};

Numbers diagonal(double number) {
    Numbers matrix(256);
    for (size_t index = 0; index < 16; ++index) {
        matrix[index * 17] = number;
    }
    return matrix;
}

/// A dense layer that gives its input back, so the output shows how the input was rounded and clipped.
ITensor& addIdentity(Net& net, Lengths const& shape) {
    ITensor& x = *net->addInput("x", DataType::kFLOAT, dims(shape));
    ILayer* const dense = net->addFullyConnected(x, 16, net.weights(diagonal(1)), kNoWeights);
    dense->setName("dense");
    net.mark(dense);
    net.config->setFlag(BuilderFlag::kINT8);
    return x;
}

Arrays const kProbe{{"x", {{1, 16, 1, 1}, ramp(16, 0.25, 16)}}};

/// What a range of 127 makes of kProbe.
Array inWholeSteps(double factor = 1) {
    Array rounded{{1, 16, 1, 1}, ramp(16, 0, 16)};
    for (double& value : rounded.values) {
        value = factor * std::min(value, 127.0);
    }
    return rounded;
}

TEST(Calibration, BatchesAreReadAtTheCalibrationProfileAndThenNeverAgain) {
    Net net;
    addIdentity(net, {-1, 16, 1, 1});
    net.profile("x", {1, 16, 1, 1}, {1, 16, 1, 1}, {1, 16, 1, 1});
    IOptimizationProfile* const profile = net.builder->createOptimizationProfile();
    for (auto const which : {OptProfileSelector::kMIN, OptProfileSelector::kOPT, OptProfileSelector::kMAX}) {
        profile->setDimensions("x", which, dims({2, 16, 1, 1}));
    }
    net.config->setCalibrationProfile(profile);
    Calibrator<IInt8MinMaxCalibrator> calibrator({ramp(32, 96), ramp(32)});
    net.config->setInt8Calibrator(&calibrator);
    EXPECT_TRUE(isNear(net.run(kProbe)["y"], inWholeSteps()));
    EXPECT_EQ(std::exchange(calibrator.calls, ""), "size read x x x write ");
    // "dense" is the layer's flattened input.
    EXPECT_TRUE(calibrator.cache.starts_with("TRT-8601-MinMaxCalibration\n"));
    EXPECT_NE(calibrator.cache.find("\ndense [mean 0 of axis 1]: "), std::string::npos);
    EXPECT_TRUE(calibrator.cache.ends_with("\ndense: 3f800000\nx: 3f800000\ny: 3f800000\n[end]: 0\n"));
    EXPECT_TRUE(isNear(net.run(kProbe)["y"], inWholeSteps()));
    EXPECT_EQ(calibrator.calls, "size read ");
}

TEST(Calibration, ACacheOfOtherWeightsIsMadeAgainOrRefused) {
    Net net;
    addIdentity(net, {1, 16, 1, 1});
    Calibrator<IInt8MinMaxCalibrator> first({ramp(16, 112)});
    net.config->setInt8Calibrator(&first);
    ASSERT_NE(net.plan(), "");
    // Nothing that the ranges depend on changes.
    net.config->setFlag(BuilderFlag::kREFIT);
    first.calls.clear();
    ASSERT_NE(net.plan(), "");
    EXPECT_EQ(first.calls, "size read ");

    static_cast<IFullyConnectedLayer*>(net->getLayer(0))->setKernelWeights(net.weights(diagonal(2)));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("the calibration cache was made with other weights"));
    Calibrator<IInt8MinMaxCalibrator> second({ramp(16, 112)});
    second.cache = first.cache;
    net.config->setInt8Calibrator(&second);
    EXPECT_TRUE(isNear(net.run(kProbe)["y"], inWholeSteps(2)));
    EXPECT_TRUE(second.cache.ends_with("\ny: 40000000\n[end]: 0\n"));
}

TEST(Calibration, AnImplicitBatchHasTheCalibratorsSizeAndALegacyQuantileCounts) {
    Net net(false);
    addIdentity(net, {16, 1, 1});
    MedianCalibrator calibrator({ramp(256, 0.5)}, 16);
    net.config->setInt8Calibrator(&calibrator);
    EXPECT_NE(net.plan(), "");
    auto const bits = std::stoul(calibrator.cache.substr(calibrator.cache.find("\nx: ") + 4), nullptr, 16);
    // Any number between the two middle values, 127.5 and 128.5, is a median.
    EXPECT_NEAR(127 * std::bit_cast<float>(static_cast<uint32_t>(bits)), 128, 0.5);
}

TEST(Calibration, DynamicRangesNeedNoCalibratorAndOutlastARefit) {
    Net net;
    ITensor& x = addIdentity(net, {1, 16, 1, 1});
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("int8 needs calibration data"));
    x.setDynamicRange(-127, 100);
    net->getLayer(0)->setPrecision(DataType::kINT8);
    net.config->setFlag(BuilderFlag::kOBEY_PRECISION_CONSTRAINTS);
    net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = net.build();
    std::unique_ptr<IExecutionContext> const context(engine->createExecutionContext());
    EXPECT_TRUE(isNear(run(*context, kProbe)["y"], inWholeSteps()));
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    ASSERT_TRUE(refitter->setWeights("dense", WeightsRole::kKERNEL, net.weights(diagonal(2))) &&
                refitter->refitCudaEngine());
    EXPECT_TRUE(isNear(run(*context, kProbe)["y"], inWholeSteps(2)));

    std::vector<char const*> names(refitter->getTensorsWithDynamicRange(0, nullptr));
    refitter->getTensorsWithDynamicRange(static_cast<int32_t>(names.size()), names.data());
    EXPECT_EQ(std::ranges::count(names, std::string_view("x")), 1);
    EXPECT_EQ(refitter->getDynamicRangeMin("x"), -127);
    ASSERT_TRUE(refitter->setDynamicRange("x", -254, 254) && refitter->refitCudaEngine());
    // In steps of 2, nothing is clipped.
    EXPECT_TRUE(isNear(run(*context, kProbe)["y"], {{1, 16, 1, 1}, ramp(16, 0, 32)}));
    EXPECT_FALSE(refitter->setDynamicRange("z", -1, 1));
    EXPECT_TRUE(net.log.reported("no range for 'z'"));
}

TEST(Calibration, Int8BindingsTakeTheirScalesFromTheCacheAndKeepIt) {
    Net net;
    ITensor& x = addIdentity(net, {1, 16, 1, 1});
    x.setType(DataType::kINT8);
    net->getOutput(0)->setType(DataType::kINT8);
    Calibrator<IInt8MinMaxCalibrator> calibrator({ramp(16)});
    net.config->setInt8Calibrator(&calibrator);
    // The scales are 2 and 4, and are from another algorithm.
    std::string const withoutOutput = "TRT-8601-EntropyCalibration2\nx: 40000000\ndense: 40000000\n";
    calibrator.cache = withoutOutput;
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("output 'y': it is bound as INT8"));
    calibrator.cache += "y: 40800000\n";
    Arrays const even{{"x", {{1, 16, 1, 1}, ramp(16, -16, 2)}}};
    EXPECT_TRUE(isNear(net.run(even)["y"], {{1, 16, 1, 1}, ramp(16, -8, 1)}));
    EXPECT_EQ(calibrator.cache, withoutOutput + "y: 40800000\n");
    net->getOutput(0)->setDynamicRange(-127, 127);
    EXPECT_TRUE(isNear(net.run(even)["y"], {{1, 16, 1, 1}, ramp(16, -32, 4)}));
}

TEST(Calibration, APluginGetsInt8WithItsScales) {
    Net net;
    ITensor* x = &net.input({{1, 4}, {2.25, -6.25, 20, 500}});
    auto const plugin = makeRepeat({.interface = PluginVersion::kV2_IOEXT, .factor = 2, .alsoTakesInt8 = true});
    x->setDynamicRange(-127, 127);
    net.mark(net->addPluginV2(&x, 1, *plugin)).setDynamicRange(-254, 254);
    EXPECT_TRUE(isNear(net.run()["y"], {{1, 4}, {4.5, -12.5, 40, 1000}}));
    net.config->setFlag(BuilderFlag::kINT8);
    EXPECT_TRUE(isNear(net.run()["y"], {{1, 4}, {4, -12, 40, 254}}));
}

} // namespace
} // namespace kiln::test
