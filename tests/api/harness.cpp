#include "tests/api/harness.h"

#include <kiln/sdk/host.h>

#include <cmath>
#include <optional>
#include <random>

namespace kiln::test {
namespace {

/// In the order of DataType.
constexpr Type kTypes[] = {Type::kFloat32, Type::kFloat16, Type::kInt8,     Type::kInt32, Type::kBool,
                           Type::kUInt8,   Type::kFloat8,  Type::kBFloat16, Type::kInt64};

Type typeOf(DataType type) { return kTypes[static_cast<int>(type)]; }

VDevice& device() {
    static auto const* const host = new Host;
    char const* const backend = std::getenv("KILN_BACKEND");
    return host->device(backend != nullptr ? Settings{{"backend", backend}} : Settings());
}

void copy(void* to, void const* from, size_t bytes, Direction direction) {
    Checked checked;
    static VQueue* const queue = checked(device().createQueue(checked));
    checked(queue->useStream(nullptr, checked));
    checked(bytes == 0 || queue->copy(to, from, bytes, direction, checked));
    checked(queue->synchronize(checked));
}

std::vector<char> encode(DataType type, Numbers const& values) {
    std::vector<char> bytes(values.size() * sizeOf(typeOf(type)));
    for (size_t index = 0; index < values.size(); ++index) {
        storeElement(bytes.data(), typeOf(type), static_cast<int64_t>(index), values[index]);
    }
    return bytes;
}

size_t countOf(Lengths const& shape) { return static_cast<size_t>(toInt(volume(Shape(shape.begin(), shape.end())))); }

class SkipWithoutDevice final : public testing::Environment {
    void SetUp() override {
        try {
            device();
        } catch (Error const& error) {
            ASSERT_STREQ(std::getenv("KILN_BACKEND"), "cuda") << error.what();
            GTEST_SKIP() << error.what();
        }
    }
};

testing::Environment const* const kSkipper = testing::AddGlobalTestEnvironment(new SkipWithoutDevice);

struct Output final : IOutputAllocator {
    void* reallocateOutput(char const*, void*, uint64_t size, uint64_t) noexcept override {
        return buffer.emplace(size).address();
    }
    void notifyShape(char const*, Dims const& given) noexcept override { shape = lengths(given); }

    std::optional<DeviceBuffer> buffer;
    Lengths shape;
};

} // namespace

Dims dims(Lengths const& lengths) {
    Dims made{static_cast<int32_t>(lengths.size()), {}};
    std::copy(lengths.begin(), lengths.end(), made.d);
    return made;
}

Lengths lengths(Dims const& dims) { return dims.nbDims < 0 ? Lengths{-999} : Lengths(dims.d, dims.d + dims.nbDims); }

Numbers ramp(size_t count, double first, double step) {
    Numbers numbers;
    while (numbers.size() < count) {
        numbers.push_back(first + step * static_cast<double>(numbers.size()));
    }
    return numbers;
}

Numbers noise(size_t count, unsigned seed) {
    std::minstd_rand generator(seed * 7919);
    Numbers numbers(count);
    for (double& number : numbers) {
        number = static_cast<double>(generator() % 2049) / 1024 - 1;
    }
    return numbers;
}

testing::AssertionResult isNear(Array const& actual, Array const& expected, double tolerance) {
    bool agrees = actual.shape == expected.shape && actual.values.size() == expected.values.size();
    for (size_t index = 0; agrees && index < actual.values.size(); ++index) {
        double const wanted = expected.values[index];
        agrees = std::abs(actual.values[index] - wanted) <= tolerance * std::max(std::abs(wanted), 1.0);
    }
    return agrees ? testing::AssertionSuccess()
                  : testing::AssertionFailure()
                        << "got " << text(actual.shape) << testing::PrintToString(actual.values) << ", not "
                        << text(expected.shape) << testing::PrintToString(expected.values);
}

Log::~Log() { EXPECT_EQ(mErrors, ""); }

void Log::log(Severity severity, char const* message) noexcept {
    if (severity <= Severity::kWARNING) {
        (severity == Severity::kWARNING ? mWarnings : mErrors) += text(message, "\n");
    }
}

testing::AssertionResult Log::reported(std::string const& words) {
    std::string const errors = std::exchange(mErrors, "");
    return errors.find(words) != std::string::npos ? testing::AssertionSuccess()
                                                   : testing::AssertionFailure() << "the errors are: " << errors;
}

DeviceBuffer::DeviceBuffer(size_t bytes) {
    Checked checked;
    mBlock = {checked(device().allocate(std::max<size_t>(bytes, 1), checked)),
              [](void* block) { device().free(block); }};
    copy(address(), std::string(bytes, '\x7b').data(), bytes, Direction::kToDevice);
}

DeviceBuffer::DeviceBuffer(DataType type, Numbers const& values) : DeviceBuffer(values.size() * sizeOf(typeOf(type))) {
    upload(address(), type, values);
}

Numbers DeviceBuffer::read(DataType type, size_t count) const { return download(address(), type, count); }

Numbers download(void const* address, DataType type, size_t count) {
    std::vector<char> bytes(count * sizeOf(typeOf(type)));
    copy(bytes.data(), address, bytes.size(), Direction::kToHost);
    Numbers values(count);
    for (size_t index = 0; index < count; ++index) {
        values[index] = loadElement<double>(bytes.data(), typeOf(type), static_cast<int64_t>(index));
    }
    return values;
}

void upload(void* address, DataType type, Numbers const& values) {
    std::vector<char> const bytes = encode(type, values);
    copy(address, bytes.data(), bytes.size(), Direction::kToDevice);
}

bool isOnGpu() { return !device().traits().isHost; }

Arrays run(IExecutionContext& context, Arrays const& inputs) {
    ICudaEngine const& engine = context.getEngine();
    std::deque<DeviceBuffer> onDevice;
    std::deque<std::vector<char>> onHost;
    std::map<std::string, Output> outputs;
    for (int32_t index = 0; index < engine.getNbIOTensors(); ++index) {
        char const* const name = engine.getIOTensorName(index);
        DataType const type = engine.getTensorDataType(name);
        if (engine.getTensorIOMode(name) == TensorIOMode::kOUTPUT) {
            context.setOutputAllocator(name, &outputs[name]);
            continue;
        }
        Array const& input = inputs.at(name);
        bool const isOnHost = engine.getTensorLocation(name) == TensorLocation::kHOST;
        context.setInputShape(name, dims(input.shape));
        context.setInputTensorAddress(name, isOnHost ? onHost.emplace_back(encode(type, input.values)).data()
                                                     : onDevice.emplace_back(type, input.values).address());
    }
    bool const ran = context.enqueueV3(nullptr);
    Arrays results;
    for (auto const& [name, output] : outputs) {
        context.setOutputAllocator(name.c_str(), nullptr);
        if (ran) {
            results[name] = {output.shape,
                             output.buffer.value().read(engine.getTensorDataType(name.c_str()), countOf(output.shape))};
        }
    }
    return results;
}

Net::Net(bool hasExplicitBatch)
    : builder(createInferBuilder(log)), network(builder->createNetworkV2(hasExplicitBatch ? 1 : 0)),
      config(builder->createBuilderConfig()) {
    config->clearFlag(BuilderFlag::kTF32);
    config->setBuilderOptimizationLevel(0);
}

ITensor& Net::input(Array const& array, DataType type) {
    std::string const name = text("x", mInputs.size());
    mInputs[name] = array;
    return *network->addInput(name.c_str(), type, dims(array.shape));
}

ITensor& Net::constant(Array const& array, DataType type) {
    return out(network->addConstant(dims(array.shape), weights(array.values, type)));
}

Weights Net::weights(Numbers const& values, DataType type) {
    return {type, mWeights.emplace_back(encode(type, values)).data(), std::ssize(values)};
}

ITensor& Net::mark(ILayer* layer, char const* name, int32_t index) const {
    out(layer, index).setName(name);
    network->markOutput(out(layer, index));
    return out(layer, index);
}

IOptimizationProfile& Net::profile(char const* input, Lengths const& min, Lengths const& opt,
                                   Lengths const& max) const {
    IOptimizationProfile* const made = builder->createOptimizationProfile();
    made->setDimensions(input, OptProfileSelector::kMIN, dims(min));
    made->setDimensions(input, OptProfileSelector::kOPT, dims(opt));
    made->setDimensions(input, OptProfileSelector::kMAX, dims(max));
    config->addOptimizationProfile(made);
    return *made;
}

std::string Net::plan() const {
    std::unique_ptr<IHostMemory> const bytes(builder->buildSerializedNetwork(*network, *config));
    return bytes ? std::string(static_cast<char const*>(bytes->data()), bytes->size()) : "";
}

std::unique_ptr<ICudaEngine> Net::build() {
    std::string const bytes = plan();
    std::unique_ptr<IRuntime> const runtime(createInferRuntime(log));
    std::unique_ptr<ICudaEngine> engine(bytes.empty() ? nullptr
                                                      : runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
    if (!engine) {
        fail("the build failed");
    }
    return engine;
}

Arrays Net::run(Arrays given) {
    given.insert(mInputs.begin(), mInputs.end());
    std::unique_ptr<ICudaEngine> const engine = build();
    return test::run(*std::unique_ptr<IExecutionContext>(engine->createExecutionContext()), given);
}

Array Net::result(ILayer* layer) {
    ITensor& tensor = mark(layer);
    Array const array = run()["y"];
    network->unmarkOutput(tensor);
    return array;
}

} // namespace kiln::test
