// A CUDA tactic from the text of one kernel. Kiln compiles it when an engine is built and keeps the code in the plan,
// so the plugin needs no CUDA toolkit, and loads on any machine.
#pragma once

#include <kiln/cuda.h>

namespace kiln {
namespace cuda {

/// Starts a compiled kernel on the stream of a run.
class Launch {
public:
    Launch(VFunction const& function, Run run) : mFunction(&function), mStream(run.stream()) {}

    /// At least `threads` threads along x. The arguments must have the types of the kernel's parameters.
    template <typename... Arguments>
    void operator()(int64_t threads, Arguments const&... arguments) const {
        constexpr uint32_t kBlock = 256;
        int64_t const blocks = (threads + kBlock - 1) / kBlock;
        if (blocks > INT32_MAX) {
            fail(threads, " threads are more than one launch can have");
        }
        void const* const pointers[] = {&arguments...};
        Checked checked;
        checked(mFunction->launch({{static_cast<uint32_t>(blocks), 1, 1}, kBlock, 0, {1, 1, 1}, false}, pointers,
                                  mStream, checked));
    }

private:
    VFunction const* mFunction;
    void* mStream;
};

/// Runs the nodes of one schema. Tensors are dense, row-major and of the values' own types at any precision.
template <typename Schema>
class KernelTactic final : public Tactic {
public:
    using Body = void (*)(Schema const& schema, Run run, Launch launch);

    /// `entry` is an extern "C" kernel of `source`.
    KernelTactic(std::string source, std::string entry, Body body)
        : mSource(std::move(source)), mEntry(std::move(entry)), mBody(body) {}

    Proposals offer(Task const& task) const override {
        task.as<Schema>();
        Proposal proposal = task.propose(Layout::kLinear);
        for (size_t index = 0; index < proposal.inputs.size(); ++index) {
            proposal.inputs[index].type = task.input(index).type();
        }
        for (size_t index = 0; index < proposal.outputs.size(); ++index) {
            proposal.outputs[index].type = task.output(index).type();
        }
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        Checked checked;
        VFunction* const function =
            checked(servicesOf(*task.device).compile(mSource.c_str(), mEntry.c_str(), task.code, checked));
        Schema const schema = task.as<Schema>();
        Body const body = mBody;
        return makeKernel([=](Shapes, Site) -> Launcher {
            Checked loaded;
            loaded(function->load(0, loaded));
            return [=](Run run) { body(schema, run, Launch(*function, run)); };
        });
    }

private:
    std::string mSource;
    std::string mEntry;
    Body mBody;
};

} // namespace cuda
} // namespace kiln
