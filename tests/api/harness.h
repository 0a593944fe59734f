// These tests use the API as a program does. KILN_BACKEND picks the device; Kiln's own host only stands in for
// cudaMalloc and cudaMemcpy.
#pragma once

#include <NvInfer.h>

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <memory>

namespace kiln::test {

using namespace nvinfer1;

using Numbers = std::vector<double>;
using Lengths = std::vector<int32_t>;
using Context = std::unique_ptr<IExecutionContext>;

constexpr Weights kNoWeights{DataType::kFLOAT, nullptr, 0};

Dims dims(Lengths const& lengths);
Lengths lengths(Dims const& dims);
/// first, first + step and so on.
Numbers ramp(size_t count, double first = 0, double step = 1);
/// From -1 to 1, the same for one seed.
Numbers noise(size_t count, unsigned seed = 1);

struct Array {
    Lengths shape;
    Numbers values;
};

/// Each value is within `tolerance`, relative to the expected one where that is over 1.
testing::AssertionResult isNear(Array const& actual, Array const& expected, double tolerance = 1e-5);

/// Fails the test for an error that it did not take.
class Log final : public ILogger {
public:
    ~Log() override;
    void log(Severity severity, char const* message) noexcept override;

    /// Takes the errors so far, one of which must have `words` in it.
    testing::AssertionResult reported(std::string const& words);
    bool warned(std::string const& words) const { return mWarnings.find(words) != std::string::npos; }

private:
    std::string mErrors;
    std::string mWarnings;
};

class DeviceBuffer {
public:
    /// Filled with a poison.
    explicit DeviceBuffer(size_t bytes);
    DeviceBuffer(DataType type, Numbers const& values);

    void* address() const { return mBlock.get(); }
    Numbers read(DataType type, size_t count) const;

private:
    std::shared_ptr<void> mBlock;
};

/// Through the device's own copies, so that a test's plugin works on any back end.
Numbers download(void const* address, DataType type, size_t count);
void upload(void* address, DataType type, Numbers const& values);
bool isOnGpu();

using Arrays = std::map<std::string, Array>;

/// Runs by name, with enqueueV3 and output allocators.
Arrays run(IExecutionContext& context, Arrays const& inputs);

class Net {
public:
    explicit Net(bool hasExplicitBatch = true);

    INetworkDefinition* operator->() const { return network.get(); }
    /// An input of these very dimensions, and the values that run() gives it.
    ITensor& input(Array const& array, DataType type = DataType::kFLOAT);
    ITensor& constant(Array const& array, DataType type = DataType::kFLOAT);
    /// They last as long as this object.
    Weights weights(Numbers const& values, DataType type = DataType::kFLOAT);
    ITensor& mark(ILayer* layer, char const* name = "y", int32_t index = 0) const;
    IOptimizationProfile& profile(char const* input, Lengths const& min, Lengths const& opt, Lengths const& max) const;

    /// Empty after an error.
    std::string plan() const;
    /// Through a plan and a runtime, which is gone by the time the engine is used.
    std::unique_ptr<ICudaEngine> build();
    /// Builds and runs, with `given` in addition to the values of input().
    Arrays run(Arrays given = {});
    /// The first output of a layer, marked as the only output.
    Array result(ILayer* layer);

    Log log;
    std::unique_ptr<IBuilder> builder;
    std::unique_ptr<INetworkDefinition> network;
    std::unique_ptr<IBuilderConfig> config;

private:
    std::deque<std::vector<char>> mWeights;
    Arrays mInputs;
};

inline ITensor& out(ILayer* layer, int32_t index = 0) { return *layer->getOutput(index); }

} // namespace kiln::test
