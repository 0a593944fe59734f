// A back end, used with --backend my_plugin. Host memory stands in for the device's: put the calls of your driver
// in its place. It has the one tactic that every device needs; until you add more, nodes run on the host.
#include <kiln/sdk/plugin.h>

#include <chrono>

using namespace kiln;

namespace {

class Queue final : public Implements<VQueue> {
    bool useStream(void* /*stream*/, VErrorSink& /*error*/) noexcept override { return true; }
    void* ownStream() noexcept override { return nullptr; }
    void* stream() noexcept override { return nullptr; }
    bool copy(void* to, void const* from, size_t bytes, Direction /*direction*/,
              VErrorSink& /*error*/) noexcept override {
        std::copy_n(static_cast<char const*>(from), bytes, static_cast<char*>(to));
        return true;
    }
    bool synchronize(VErrorSink& /*error*/) noexcept override { return true; }
    bool replay(uint64_t /*key*/, VWork& work, VErrorSink& error) noexcept override { return work.launch(error); }
    double measure(VWork& work, bool /*repeatable*/, VErrorSink& error) noexcept override {
        auto const start = std::chrono::steady_clock::now();
        if (!work.launch(error) || !synchronize(error)) {
            return 0;
        }
        return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    int64_t countLaunches(VWork& /*work*/, VErrorSink& /*error*/) noexcept override { return -1; }
};

class Device final : public Implements<VDevice> {
    static constexpr std::align_val_t kAlignment{256};

    DeviceTraits traits() const noexcept override {
        DeviceTraits traits{};
        traits.identity = "my_plugin device";
        traits.alignment = 16;
        traits.canRun = true;
        traits.bytesPerMicrosecond = 1e4;
        traits.flopsPerMicrosecond = 1e4;
        traits.launchMicroseconds = 1;
        return traits;
    }
    bool computesIn(Type type) const noexcept override { return type == Type::kFloat32; }
    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        return guard(error, [&] { return ::operator new(bytes, kAlignment); });
    }
    void free(void* block) noexcept override { ::operator delete(block, kAlignment); }
    VQueue* createQueue(VErrorSink& error) noexcept override {
        return guard(error, [] { return new Queue; });
    }
};

class Backend final : public Implements<VBackend> {
    char const* name() const noexcept override { return "my_plugin"; }
    int32_t priority() const noexcept override { return -1; } // Below the CPU, so it is only used when named.
    VDevice* open(VEnvironment const& /*environment*/, VErrorSink& error) const noexcept override {
        return guard(error, [] { return new Device; });
    }
};

/// Copies a tensor between any two sets of strides.
class Convert final : public Tactic {
    Proposals offer(Task const& task) const override {
        return task.inputs[0].type == task.outputs[0].type ? Proposals{task.propose(Layout::kStrided)} : Proposals{};
    }
    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes, Site) -> Launcher { return copyElements; });
    }

    static void copyElements(Run run) {
        TensorShape const& shape = run.input();
        auto const width = static_cast<int64_t>(sizeOf(shape.type));
        for (int64_t index = 0, count = volume(shape); index < count; ++index) {
            int64_t from = 0;
            int64_t to = 0;
            for (int64_t axis = shape.rank, rest = index; axis-- > 0; rest /= shape.dims[axis]) {
                from += rest % shape.dims[axis] * shape.strides[axis];
                to += rest % shape.dims[axis] * run.output().strides[axis];
            }
            std::copy_n(run.in<char>() + from * width, width, run.out<char>() + to * width);
        }
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.raw().addBackend(new Backend);
    registry.addTactic<Convert>("my_plugin.convert", kConvertOp, "my_plugin");
}

KILN_PLUGIN("my_plugin");
