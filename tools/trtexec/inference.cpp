#include "tools/trtexec/inference.h"

#include "tools/lib/driver/files.h"
#include "tools/lib/driver/running/made_up_inputs.h"
#include "tools/lib/driver/tensor_files/inputs.h"
#include "tools/lib/driver/tensor_files/numpy.h"

#include <nvinfer/core_engine.h>

#include <algorithm>
#include <future>
#include <thread>

namespace kiln::trtexec {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

double millisecondsSince(Clock::time_point origin) { return Milliseconds(Clock::now() - origin).count(); }

/// Core's shape for one that is stated in the API's terms. Their free axes come in the same order.
Ints coreShape(nvinfer1::ICudaEngine const& engine, driver::InputSpec const& input, Ints const& stated) {
    nvinfer1::Dims const shown = engine.getBindingDimensions(engine.getBindingIndex(input.name.c_str()));
    Ints const own(shown.d, shown.d + shown.nbDims);
    if (!std::ranges::equal(own, stated, [](int64_t length, int64_t given) { return length < 0 || length == given; })) {
        fail("--shapes gives '", input.name, "' the shape ", stated, ", but the engine takes ", own);
    }
    Ints shape = input.shape;
    for (size_t axis = 0; axis < own.size(); ++axis) {
        if (own[axis] < 0) {
            *std::ranges::find(shape, -1) = stated[axis];
        }
    }
    return shape;
}

void load(std::string const& path, std::string const& name, Array& array) {
    std::string const file = driver::readFile(path);
    if (driver::isNpy(file)) {
        Array const loaded = driver::forInput(name, driver::decodeNpy(file), array.type);
        if (loaded.shape != array.shape) {
            fail("'", path, "' has the shape ", loaded.shape, ", but '", name, "' has ", array.shape, "; see --shapes");
        }
        array = loaded;
    } else if (file.size() == array.bytes.size()) {
        array.bytes.assign(file.begin(), file.end());
    } else {
        fail("'", path, "' has ", file.size(), " bytes, but '", name, "' is ", array.type, array.shape,
             ", which takes ", array.bytes.size());
    }
}

class Stream final : private VWork {
public:
    Stream(VEngine const& engine, Arrays inputs, bool transfers)
        : mRunner(engine), mTransfers(transfers), mInputs(std::move(inputs)) {
        driver::copyInputs(mRunner, mInputs);
        mRunner.enqueue();
        mOutputs = mRunner.outputs();
    }

    /// Until `origin` it only warms up.
    std::vector<Trace> run(Clock::time_point origin, size_t iterations, double milliseconds, Milliseconds rest) {
        while (Clock::now() < origin) {
            infer(origin);
        }
        std::vector<Trace> traces;
        while (traces.size() < iterations || (traces.back().end() < milliseconds && traces.size() < kEnoughRuns)) {
            traces.push_back(infer(origin));
            std::this_thread::sleep_for(rest);
        }
        return traces;
    }

private:
    /// Bounds the memory for traces when an inference takes next to no time.
    static constexpr size_t kEnoughRuns = 1'000'000;

    Trace infer(Clock::time_point origin) {
        Trace trace{.start = millisecondsSince(origin)};
        trace.upload = transfer(true);
        Checked checked;
        trace.compute = checked(mRunner.context().queue()->measure(*this, false, checked));
        trace.enqueue = mEnqueueMilliseconds;
        trace.downloadStart = millisecondsSince(origin);
        trace.download = transfer(false);
        return trace;
    }

    double transfer(bool isUpload) {
        if (!mTransfers) {
            return 0;
        }
        auto const start = Clock::now();
        for (size_t binding = 0; binding < mRunner.engine().bindingCount(); ++binding) {
            BindingInfo const& info = *mRunner.engine().binding(binding, 0);
            if (info.isInput && isUpload) {
                mRunner.copyInput(binding, mInputs.at(info.name));
            } else if (!info.isInput && !isUpload) {
                Array& output = mOutputs.at(info.name);
                if (info.dependsOnData) {
                    output = Array::zeros(info.type, mRunner.outputView(binding).shape().toInts());
                }
                mRunner.copyOutput(binding, output);
            }
        }
        return millisecondsSince(start);
    }

    bool launch(VErrorSink& error) noexcept override {
        return guard(error, [this] {
            auto const start = Clock::now();
            mRunner.enqueue();
            mEnqueueMilliseconds = millisecondsSince(start);
            return true;
        });
    }

    Runner mRunner;
    bool mTransfers;
    Arrays mInputs;
    Arrays mOutputs;
    double mEnqueueMilliseconds = 0;
};

} // namespace

Arrays makeInputs(Arguments const& arguments, nvinfer1::ICudaEngine const& engine) {
    VEngine const& core = *kilnCoreEngine(&engine);
    driver::InputSpecs const specs = driver::inputsOf(core);
    ShapeRanges shapes;
    Arrays values;
    for (auto const& [name, numbers] : namedShapes(arguments, "shapes")) {
        driver::InputSpec const& input = driver::findInput(specs, name);
        if (engine.isShapeInferenceIO(name.c_str())) {
            Ints const shape = input.shape.empty() && numbers.size() == 1 ? Ints() : Ints{std::ssize(numbers)};
            values[name] = driver::forInput(name, Array::copyOf(Type::kInt64, shape, numbers.data()), input.type);
        } else {
            shapes[name].opt = coreShape(engine, input, numbers);
        }
    }
    int32_t const batch = arguments.number("batch", 1);
    if (batch > engine.getMaxBatchSize()) {
        fail("--batch is ", batch, ", but the engine's ",
             engine.hasImplicitBatchDimension() ? text("largest is ", engine.getMaxBatchSize())
                                                : "batch is explicit; give --shapes");
    }
    for (size_t index = 0; engine.hasImplicitBatchDimension() && index < specs.size(); ++index) {
        Ints& shape = shapes[specs[index].name].opt = specs[index].shape;
        std::ranges::replace(shape, -1, batch);
    }
    auto const profile = arguments.number<size_t>("useProfile", 0);
    if (profile >= core.profileCount()) {
        fail("--useProfile is ", profile, ", but the engine's last profile is ", core.profileCount() - 1);
    }
    Arrays inputs = std::move(values);
    inputs.merge(driver::makeUpInputs(core, profile, shapes));
    for (auto const& [name, path] : namedValues(arguments, "loadInputs")) {
        load(path, driver::findInput(specs, name).name, inputs[name]);
    }
    return inputs;
}

std::vector<Trace> traceInferences(Arguments const& arguments, VEngine const& engine, Arrays const& inputs) {
    std::vector<std::unique_ptr<Stream>> streams;
    for (int32_t index = 0; index < arguments.number("infStreams", arguments.number("streams", 1)); ++index) {
        streams.push_back(std::make_unique<Stream>(engine, inputs, !arguments.has("noDataTransfers")));
    }
    auto const warmUp = std::chrono::duration_cast<Clock::duration>(Milliseconds(arguments.number("warmUp", 200.0)));
    auto const origin = Clock::now() + warmUp;
    std::vector<std::future<std::vector<Trace>>> running;
    for (auto const& stream : streams) {
        running.push_back(std::async(
            std::launch::async, &Stream::run, stream.get(), origin, arguments.number<size_t>("iterations", 10),
            1000 * arguments.number("duration", 3.0), Milliseconds(arguments.number("idleTime", 0.0))));
    }
    std::vector<Trace> traces;
    for (auto& result : running) {
        std::ranges::copy(result.get(), std::back_inserter(traces));
    }
    std::ranges::sort(traces, {}, &Trace::start);
    return traces;
}

} // namespace kiln::trtexec
