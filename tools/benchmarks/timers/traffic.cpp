// Times a plan on a stream of changing shapes, and on the same shapes repeated. See docs/benchmarks.md.
#include "tools/benchmarks/timers/metered_memory.h"

#include <kiln/sdk/half.h>
#include <kiln/sdk/host.h>

#include <chrono>
#include <iostream>
#include <numeric>
#include <random>
#include <sstream>

namespace kiln {
namespace {

constexpr char const* kUsage = "usage: traffic_benchmark PLAN [--new-addresses] [--set=KEY=VALUE]... < SHAPES, with "
                               "lines such as 'ids=3x77 mask=3x77'";
/// These calls are left out of the mean: they find the device idle and its libraries cold.
constexpr size_t kWarmUpCalls = 10;
/// By then a shape has its own recording, and the faster form of that is known.
constexpr int kRepeats = 14;
/// With new addresses, each call moves all tensors this much further into their buffers.
constexpr size_t kAddressStep = 256;

using Call = std::map<std::string, Ints>;

std::vector<Call> readCalls(std::istream& lines) {
    std::vector<Call> calls;
    for (std::string line; std::getline(lines, line);) {
        Call& call = calls.emplace_back();
        std::istringstream items(line);
        for (std::string item; items >> item;) {
            Ints& shape = call[item.substr(0, item.rfind('='))];
            std::istringstream lengths(item.substr(item.rfind('=') + 1));
            for (std::string length; std::getline(lengths, length, 'x');) {
                shape.push_back(std::stoll(length));
            }
        }
    }
    if (calls.size() <= kWarmUpCalls) {
        fail("the stream has ", calls.size(), " calls, and the first ", kWarmUpCalls, " only warm up");
    }
    return calls;
}

/// A new context, with buffers for the largest call. Floating inputs are seeded noise, and all others ones.
class Client {
public:
    Client(VEngine const& engine, std::vector<Call> const& calls)
        : mEngine(engine), mContext(mChecked(engine.createContext(true, mChecked))), mQueue(*mContext->queue()) {
        std::vector<size_t> sizes(engine.bindingCount());
        for (Call const& call : calls) {
            setShapes(call);
            mChecked(mContext->inferShapes(mChecked));
            for (size_t index = 0; index < sizes.size(); ++index) {
                sizes[index] = std::max(sizes[index], bytesAt(index));
            }
        }
        for (size_t index = 0; index < sizes.size(); ++index) {
            addBuffer(info(index).type, sizes[index] + calls.size() * kAddressStep);
        }
    }

    /// Milliseconds, from setting the shapes to the end of the work.
    double time(Call const& call, size_t offset) {
        auto const start = std::chrono::steady_clock::now();
        setShapes(call);
        for (size_t index = 0; index < mBuffers.size(); ++index) {
            mChecked(mContext->setAddress(index, mBuffers[index].get() + offset, mChecked));
        }
        mChecked(mContext->enqueue(mQueue.ownStream(), mChecked));
        mChecked(mQueue.synchronize(mChecked));
        return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }

    size_t hashOfOutputs(size_t offset) {
        std::string all;
        for (size_t index = 0; index < mBuffers.size(); ++index) {
            std::string bytes(info(index).isInput ? 0 : bytesAt(index), '\0');
            mChecked(
                mQueue.copy(bytes.data(), mBuffers[index].get() + offset, bytes.size(), Direction::kToHost, mChecked));
            all += bytes;
        }
        return std::hash<std::string>()(all);
    }

private:
    BindingInfo const& info(size_t index) const { return *mEngine.binding(index, 0); }
    size_t bytesAt(size_t index) const { return bytesOf(linearShape(info(index).type, mContext->shape(index))); }

    void setShapes(Call const& call) {
        size_t found = 0;
        for (size_t index = 0; index < mEngine.bindingCount(); ++index) {
            if (info(index).dependsOnData || info(index).isShapeInput) {
                fail("'", info(index).name,
                     "' is a shape input or has a size that depends on data, which is not timed here");
            }
            if (auto const given = call.find(info(index).name); given != call.end()) {
                found += mChecked(mContext->setInputShape(index, given->second, mChecked)) ? 1 : 0;
            }
        }
        if (found < call.size()) {
            fail("a line names an input that the plan does not have");
        }
    }

    void addBuffer(Type type, size_t size) {
        std::vector<char> bytes(size);
        std::minstd_rand noise(mBuffers.size() + 1);
        std::uniform_real_distribution<double> uniform(-1, 1);
        for (size_t element = 0; element < size / sizeOf(type); ++element) {
            storeElement(bytes.data(), type, static_cast<int64_t>(element), isFloat(type) ? uniform(noise) : 1);
        }
        VDevice* const device = mEngine.device();
        mBuffers.emplace_back(static_cast<char*>(mChecked(device->allocate(size, mChecked))),
                              [device](char* block) { device->free(block); });
        mChecked(mQueue.copy(mBuffers.back().get(), bytes.data(), size, Direction::kToDevice, mChecked));
    }

    VEngine const& mEngine;
    Checked mChecked;
    Owned<VContext> mContext;
    VQueue& mQueue;
    std::vector<std::shared_ptr<char>> mBuffers;
};

double meanOf(std::vector<double> const& times) {
    return std::accumulate(times.begin() + kWarmUpCalls, times.end(), 0.0) /
           static_cast<double>(times.size() - kWarmUpCalls);
}

/// The mean times of changing shapes and of repeated ones.
std::pair<double, double> compare(VEngine const& engine, std::vector<Call> const& calls, size_t addressStep) {
    std::vector<double> changing;
    std::vector<double> repeated;
    Client timed(engine, calls);
    Client checked(engine, calls);
    Client repeating(engine, calls);
    for (Call const& call : calls) {
        changing.push_back(timed.time(call, changing.size() * addressStep));
    }
    for (Call const& call : calls) {
        size_t const offset = repeated.size() * addressStep;
        for (int repeat = 1; repeat < kRepeats; ++repeat) {
            repeating.time(call, offset);
        }
        repeated.push_back(repeating.time(call, offset));
        checked.time(call, offset);
        if (checked.hashOfOutputs(offset) != repeating.hashOfOutputs(offset)) {
            fail("call ", repeated.size(), " gives other outputs at first sight than when it is repeated");
        }
    }
    return {meanOf(changing), meanOf(repeated)};
}

/// What an engine of the plan still holds on its device once a context has made all the calls and is gone.
size_t weightBytes(Host const& host, std::string const& plan, VDevice& device, std::vector<Call> const& calls) {
    MeteredMemory memory(device);
    Owned<VEngine> const engine = host.loadFile(plan, {}, &memory);
    {
        Client client(*engine, calls);
        for (Call const& call : calls) {
            client.time(call, 0);
        }
    }
    return memory.bytes();
}

struct Options {
    std::string plan;
    size_t addressStep = 0;
    Settings settings;
};

Options readOptions(std::vector<std::string> const& words) {
    constexpr std::string_view kSet = "--set=";
    Options options;
    for (std::string const& word : words) {
        size_t const equals = word.find('=', kSet.size());
        if (word == "--new-addresses") {
            options.addressStep = kAddressStep;
        } else if (word.starts_with(kSet) && equals != std::string::npos) {
            options.settings[word.substr(kSet.size(), equals - kSet.size())] = word.substr(equals + 1);
        } else if (options.plan.empty() && !word.starts_with("--")) {
            options.plan = word;
        } else {
            fail(kUsage);
        }
    }
    if (options.plan.empty()) {
        fail(kUsage);
    }
    return options;
}

} // namespace
} // namespace kiln

int main(int count, char** words) try {
    kiln::Options const options = kiln::readOptions({words + 1, words + count});
    kiln::Host const host(options.settings);
    kiln::Owned<kiln::VEngine> const engine = host.loadFile(options.plan);
    auto const calls = kiln::readCalls(std::cin);
    auto const [changing, repeated] = kiln::compare(*engine, calls, options.addressStep);
    size_t const weights = kiln::weightBytes(host, options.plan, *engine->device(), calls);
    std::cout << R"({"changing_ms": )" << changing << R"(, "repeated_ms": )" << repeated << R"(, "ratio": )"
              << changing / repeated << R"(, "device_weight_bytes": )" << weights << "}\n";
    return 0;
} catch (std::exception const& error) {
    std::cerr << "traffic_benchmark: " << error.what() << '\n';
    return 1;
}
