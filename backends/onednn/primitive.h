// Runs oneDNN primitives, of version 2.6 or 3, as Kiln kernels.
#pragma once

#include "backends/cpu/support/epilogue.h"

#include <dnnl.hpp>
#include <omp.h>

#include <mutex>

namespace kiln::onednn {

using Descriptor = dnnl::memory::desc;

constexpr auto kFloat32 = dnnl::memory::data_type::f32;

dnnl::engine const& engine();

/// oneDNN takes its thread count from the calling thread's OpenMP state, which belongs to the program.
class ThreadScope {
public:
    explicit ThreadScope(int threads) { omp_set_num_threads(threads); }
    ThreadScope(ThreadScope const&) = delete;
    ThreadScope& operator=(ThreadScope const&) = delete;
    ~ThreadScope() { omp_set_num_threads(mBefore); }

private:
    int mBefore = omp_get_max_threads();
};

/// Unlike Kiln's, they are not 0 for an axis of length 1.
Ints stridesOf(Ints const& dims, Layout layout);
Descriptor describeDense(Ints const& dims, Layout layout, dnnl::memory::data_type type = kFloat32);
/// In the layout that the primitive likes best.
Descriptor describeAny(Ints const& dims, dnnl::memory::data_type type = kFloat32);

/// Empty when oneDNN has no implementation.
template <typename Primitive, typename... Arguments>
dnnl::primitive_desc describePrimitive(dnnl::primitive_attr const& attributes, Arguments const&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(engine(), arguments..., attributes, true);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, engine(), true);
#endif
}

/// False where oneDNN has nothing, or only its slow reference.
bool isFast(dnnl::primitive_desc const& description);
/// For shapes that its cache of primitives, which equal steps share, does not hold.
double microsecondsToCreate(dnnl::primitive_desc const& description);
void requireKernel(dnnl::primitive_desc const& description, Shapes shapes);

/// oneDNN counts the gaps between taps.
Ints gapsOf(Ints dilations);

/// Whether every window of a conv or pool meets the input: oneDNN skips what is empty, and its kernels do not
/// expect a window of padding alone. `upsampling` holds the strides of a deconv.
bool windowsMeetInput(Value input, Shape const& taps, Ints const& dilations, Shape const& before, Shape const& after,
                      Ints const& upsampling = {});

/// One constant, packed once for each layout, which is most often one for all shapes.
class PackedWeights {
public:
    /// `lying` describes `given`, whose floats count as FP32.
    dnnl::memory in(Descriptor const& layout, Descriptor const& lying, Value given) const;

private:
    mutable std::mutex mPacking;
    mutable std::vector<dnnl::memory> mPacked;
};

/// A node with one source, and perhaps constant weights and an epilogue.
///
/// The bias and the residual are oneDNN's work. Activations are left to our own program, since oneDNN's ReLU and
/// clip turn NaN into a number.
class PrimitiveKernel : public Kernel {
public:
    PrimitiveKernel(Task const& task, Layout layout);
    PrimitiveKernel(Task const& task, Layout layout, Program const& epilogue, cpu::Fusion fusion);

    void load(Site site) final;
    Launcher configure(Shapes shapes, Site site) const final;
    /// Nothing where oneDNN has only its slow reference.
    Proposals propose(Task const& task, double flops) const;

protected:
    virtual dnnl::primitive_desc describe(Shapes shapes, dnnl::primitive_attr const& attributes) const = 0;
    /// How the weights lie in the graph.
    virtual Descriptor givenWeights() const { return {}; }

    /// Empty without a bias.
    Descriptor describeBias(Ints const& dims) const;
    Value weights() const { return mNode.input(1); }

private:
    class Execution;

    dnnl::primitive_desc describeWithAttributes(Shapes shapes) const;
    dnnl::memory packedWeights(Descriptor const& layout) const {
        return mWeights.in(layout, givenWeights(), weights());
    }

    Node mNode;
    Layout mLayout;
    int mThreads;
    std::optional<cpu::Epilogue> mEpilogue;
    PackedWeights mWeights;
};

/// `Implementation` is a Kernel with propose(task, flops), and static accepts(task) and flops(task).
template <typename Implementation>
class PrimitiveTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        return Implementation::accepts(task) ? Implementation(task).propose(task, Implementation::flops(task))
                                             : Proposals();
    }
    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return std::make_unique<Implementation>(task);
    }
};

} // namespace kiln::onednn
