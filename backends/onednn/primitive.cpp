#include "backends/onednn/primitive.h"

#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/threads.h"

namespace kiln::onednn {
namespace {

/// Such an implementation unfolds the input and packs the weights at every run, but generates no code for a shape.
bool callsGemm(dnnl::primitive_desc const& description) {
    std::string_view const implementation = description.impl_info_str();
    return implementation.find("gemm:") != std::string_view::npos && !implementation.starts_with("brg");
}

} // namespace

dnnl::engine const& engine() {
    // Never destroyed: a program's own static objects may hold engines until it ends.
    static auto const* const kEngine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
    return *kEngine;
}

Ints stridesOf(Ints const& dims, Layout layout) {
    Ints strides(dims.size());
    Ints const order = axisOrder(layout, dims.size());
    int64_t step = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
        strides[*axis] = step;
        step *= std::max<int64_t>(dims[*axis], 1);
    }
    return strides;
}

Descriptor describeDense(Ints const& dims, Layout layout, dnnl::memory::data_type type) {
    return {dims, type, stridesOf(dims, layout)};
}

Descriptor describeAny(Ints const& dims, dnnl::memory::data_type type) {
    return {dims, type, dnnl::memory::format_tag::any};
}

bool isFast(dnnl::primitive_desc const& description) {
    return description && std::string_view(description.impl_info_str()).find("ref") == std::string_view::npos;
}

double microsecondsToCreate(dnnl::primitive_desc const& description) { return callsGemm(description) ? 20 : 100; }

void requireKernel(dnnl::primitive_desc const& description, Shapes shapes) {
    if (!description) {
        fail("oneDNN has no kernel for an input of shape ", dimsOf(shapes.input()),
             "; build with disable-plugins = \"onednn\"");
    }
}

Ints gapsOf(Ints dilations) {
    for (int64_t& dilation : dilations) {
        --dilation;
    }
    return dilations;
}

bool windowsMeetInput(Value input, Shape const& taps, Ints const& dilations, Shape const& before, Shape const& after,
                      Ints const& upsampling) {
    bool meet = rangeOf(input.dim(1)).min > 0;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
        Dim const extent = (taps[axis] - 1) * dilations[axis] + 1;
        Dim const overhang = extent - before[axis] - after[axis];
        bool const emptyStaysEmpty =
            upsampling.empty() ? rangeOf(overhang).min > 0 : rangeOf(overhang).max <= upsampling[axis];
        int64_t const shortest = std::max<int64_t>(rangeOf(input.shape()[2 + axis]).min, emptyStaysEmpty ? 1 : 0);
        meet = meet && shortest >= dilations[axis] && rangeOf(minOf(before[axis], after[axis])).min >= 0 &&
               rangeOf(extent - maxOf(before[axis], after[axis])).min > 0;
    }
    return meet;
}

/// A primitive with the handles of one context.
class PrimitiveKernel::Execution {
public:
    Execution(PrimitiveKernel const& kernel, dnnl::primitive_desc const& description, Shapes shapes)
        : mThreads(kernel.mThreads), mPrimitive(description), mStream(engine()),
          mScratchBytes(description.scratchpad_desc().get_size()) {
        mSource = bind(DNNL_ARG_SRC, description.src_desc(0));
        mTarget = bind(DNNL_ARG_DST, description.dst_desc(0));
        mScratch = bind(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
        if (kernel.mEpilogue) {
            mEpilogue.emplace(*kernel.mEpilogue, shapes);
            mBias = bind(DNNL_ARG_BIAS, description.weights_desc(1));
            mArguments.push_back({DNNL_ARG_WEIGHTS, kernel.packedWeights(description.weights_desc(0)).get()});
        }
    }

    void operator()(Run run) const {
        mSource.set_data_handle(const_cast<void*>(run.in()));
        mTarget.set_data_handle(run.out());
        if (mScratchBytes > 0) {
            mScratch.set_data_handle(run.workspace(mScratchBytes));
        }
        if (!mEpilogue) {
            return execute();
        }
        cpu::Result const result = mEpilogue->resultOf(run);
        cpu::Destination const& destination = result.destination;
        if (destination.bias != nullptr) {
            mBias.set_data_handle(const_cast<float*>(destination.bias));
        }
        if (destination.residual != nullptr && destination.residual != destination.data) {
            // oneDNN adds to what the output holds.
            cpu::parallelRanges(mThreads, volume(run.output()), 1, [&](cpu::Range part) {
                std::copy_n(destination.residual + part.first, part.size(), destination.data + part.first);
            });
        }
        execute();
        mEpilogue->finishAll(result, mThreads);
    }

private:
    dnnl::memory bind(int argument, Descriptor const& descriptor) {
        dnnl::memory memory(descriptor, engine(), nullptr);
        if (descriptor.get_size() > 0) {
            mArguments.push_back({argument, memory.get()});
        }
        return memory;
    }

    void execute() const {
        ThreadScope const scope(mThreads);
        dnnl::error::wrap_c_api(dnnl_primitive_execute(mPrimitive.get(), mStream.get(),
                                                       static_cast<int>(mArguments.size()), mArguments.data()),
                                "oneDNN could not run its primitive");
    }

    int mThreads;
    dnnl::primitive mPrimitive;
    dnnl::stream mStream;
    size_t mScratchBytes;
    std::vector<dnnl_exec_arg_t> mArguments;
    dnnl::memory mSource;
    dnnl::memory mTarget;
    dnnl::memory mScratch;
    dnnl::memory mBias;
    std::optional<cpu::Epilogue::Configured> mEpilogue;
};

PrimitiveKernel::PrimitiveKernel(Task const& task, Layout layout)
    : mNode(task.self()), mLayout(layout), mThreads(cpu::threadCount(task.settings())) {}

PrimitiveKernel::PrimitiveKernel(Task const& task, Layout layout, Program const& epilogue, cpu::Fusion fusion)
    : PrimitiveKernel(task, layout) {
    mEpilogue.emplace(mNode, epilogue, layout, fusion);
}

void PrimitiveKernel::load(Site /*site*/) {
    ThreadScope const scope(mThreads);
    dnnl::primitive_desc const description = describeWithAttributes(Shapes(cpu::OptimumShapes(mNode)));
    if (mEpilogue && description) {
        packedWeights(description.weights_desc(0));
    }
}

Launcher PrimitiveKernel::configure(Shapes shapes, Site /*site*/) const {
    if (volume(shapes.output()) == 0) {
        return [](Run) {};
    }
    ThreadScope const scope(mThreads);
    dnnl::primitive_desc const description = describeWithAttributes(shapes);
    requireKernel(description, shapes);
    return Execution(*this, description, shapes);
}

Proposals PrimitiveKernel::propose(Task const& task, double flops) const {
    if (optimumOf(task.output().count()) == 0) {
        return {};
    }
    ThreadScope const scope(mThreads);
    dnnl::primitive_desc const description = describeWithAttributes(Shapes(cpu::OptimumShapes(mNode)));
    if (!isFast(description)) {
        return {};
    }
    double const microseconds = task.estimate(flops, callsGemm(description) ? 0.55 : 0.75);
    Proposal proposal = mEpilogue ? mEpilogue->propose(task, microseconds) : cpu::proposeFloat32(task, mLayout);
    proposal.microseconds = std::max(proposal.microseconds, microseconds);
    if (mEpilogue && mEpilogue->hasRest()) {
        double const passBytes = cpu::optimumProduct(task.output().count(), sizeof(float));
        proposal.microseconds += passBytes / task.device->traits().bytesPerMicrosecond;
    }
    // It allocates, and inside the queue's standing team its own OpenMP regions would get one thread.
    proposal.runsOnHost = true;
    proposal.configureMicroseconds = microsecondsToCreate(description);
    proposal.workspaceBytes = description.scratchpad_desc().get_size();
    return {proposal};
}

Descriptor PrimitiveKernel::describeBias(Ints const& dims) const {
    return mEpilogue->hasBias() ? describeDense(dims, Layout::kLinear) : Descriptor();
}

dnnl::primitive_desc PrimitiveKernel::describeWithAttributes(Shapes shapes) const {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (mEpilogue && mEpilogue->hasResidual()) {
        dnnl::post_ops sum;
        sum.append_sum();
        attributes.set_post_ops(sum);
    }
    return describe(shapes, attributes);
}

dnnl::memory PackedWeights::in(Descriptor const& layout, Descriptor const& lying, Value given) const {
    std::scoped_lock const lock(mPacking);
    for (dnnl::memory const& packed : mPacked) {
        if (packed.get_desc() == layout) {
            return packed;
        }
    }
    std::vector<float> widened(given.type() == Type::kFloat32 || given.type() == Type::kInt8 ? 0
                                                                                             : toInt(given.count()));
    cpu::copyPlane(given.data(), {given.type(), 0, 1}, widened.data(), {Type::kFloat32, 0, 1}, widened.empty() ? 0 : 1,
                   std::ssize(widened));
    dnnl::memory source(lying, engine(), widened.empty() ? const_cast<void*>(given.data()) : widened.data());
    dnnl::memory packed(layout, engine());
    dnnl::stream stream(engine());
    dnnl::reorder(source, packed).execute(stream, source, packed);
    stream.wait();
    return mPacked.emplace_back(packed);
}

} // namespace kiln::onednn
