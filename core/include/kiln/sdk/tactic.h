// Base classes for tactics. See abi/tactic.h for the contracts.
#pragma once

#include <kiln/abi/tactic.h>
#include <kiln/sdk/layer.h>

#include <functional>

namespace kiln {

/// An offer that owns its formats.
struct Proposal {
    std::string variant;
    std::vector<Format> inputs;
    std::vector<Format> outputs;
    double microseconds = 0;
    uint64_t workspaceBytes = 0;
    int32_t inPlaceInput = -1;
    bool allowsPitch = false;
    bool runsOnHost = false;
    std::string packing;
    double configureMicroseconds = 0;
};

using Proposals = std::vector<Proposal>;

/// A Problem with conveniences. Like it, it lasts for one call.
class Task : public Problem {
public:
    explicit Task(Problem const& problem) : Problem(problem) {}

    Node self() const { return node; }
    Value input(size_t index = 0) const { return self().input(index); }
    Value output(size_t index = 0) const { return self().output(index); }
    template <typename Schema>
    Schema as() const {
        return self().as<Schema>();
    }
    Environment settings() const { return Environment(*environment); }
    /// Whether a plan that is being loaded stored this variant, which must then be among the offers.
    bool hasStored(std::string const& variant) const { return storedVariant != nullptr && variant == storedVariant; }

    /// Whether an input already lies in a dense `layout`. One may satisfy several.
    bool inputIs(size_t index, Layout layout) const {
        Port const& port = inputs[index];
        if (isBlocked(port.layout) || isBlocked(layout) || port.layout == Layout::kStrided) {
            return port.layout == layout;
        }
        return denseStrides(input(index).shape(), layout) == Shape(port.strides.begin(), port.strides.end());
    }
    static bool isBlocked(Layout layout) { return layout == Layout::kBlocked8 || layout == Layout::kBlocked16; }

    /// Every tensor in `layout`, in its port's type. kStrided takes the inputs as they lie, and gives
    /// row-major outputs. The estimate is that of moving them all once.
    Proposal propose(Layout layout, std::string variant = "") const {
        Proposal proposal;
        proposal.variant = std::move(variant);
        for (Port const& port : inputs) {
            proposal.inputs.push_back({port.type, layout});
        }
        for (Port const& port : outputs) {
            proposal.outputs.push_back({port.type, layout == Layout::kStrided ? Layout::kLinear : layout});
        }
        proposal.microseconds = estimate(0);
        return proposal;
    }

    /// Microseconds by the roofline: `flops`, and every tensor moved once, at `efficiency` of the peaks.
    double estimate(double flops, double efficiency = 1) const {
        double bytes = 0;
        for (size_t index = 0; index < inputs.size(); ++index) {
            bytes +=
                static_cast<double>(optimumOf(input(index).count())) * static_cast<double>(sizeOf(inputs[index].type));
        }
        for (size_t index = 0; index < outputs.size(); ++index) {
            bytes += static_cast<double>(optimumOf(output(index).count())) *
                     static_cast<double>(sizeOf(outputs[index].type));
        }
        DeviceTraits const traits = device->traits();
        return traits.launchMicroseconds +
               std::max(bytes / traits.bytesPerMicrosecond, flops / traits.flopsPerMicrosecond) / efficiency;
    }
};

using Launcher = std::function<void(Run)>;

class Kernel {
public:
    Kernel() = default;
    Kernel(Kernel const&) = delete;
    Kernel& operator=(Kernel const&) = delete;
    virtual ~Kernel() = default;

    virtual void load(Site /*site*/) {}
    /// The kernel outlives its launchers.
    virtual Launcher configure(Shapes shapes, Site site) const = 0;
};

using KernelPtr = std::unique_ptr<Kernel>;

/// A kernel with nothing to load, from its configure().
inline KernelPtr makeKernel(std::function<Launcher(Shapes, Site)> configure) {
    struct FunctionKernel final : Kernel {
        std::function<Launcher(Shapes, Site)> function;
        Launcher configure(Shapes shapes, Site site) const override { return function(shapes, site); }
    };
    std::unique_ptr<FunctionKernel> kernel(new FunctionKernel);
    kernel->function = std::move(configure);
    return KernelPtr(kernel.release());
}

class Tactic {
public:
    Tactic() = default;
    Tactic(Tactic const&) = delete;
    Tactic& operator=(Tactic const&) = delete;
    virtual ~Tactic() = default;

    /// Read the node's schema here even if no member matters: that declines unknown attributes.
    virtual Proposals offer(Task const& task) const = 0;
    virtual KernelPtr create(Task const& task, std::string const& variant) const = 0;
};

namespace detail {

class LauncherAdapter final : public Implements<VLauncher> {
public:
    explicit LauncherAdapter(Launcher launcher) : mLauncher(std::move(launcher)) {}

    bool run(VRun& run, VErrorSink& error) noexcept override {
        return guard(error, [&] { return mLauncher(Run(run)), true; });
    }

private:
    Launcher mLauncher;
};

class KernelAdapter final : public Implements<VKernel> {
public:
    explicit KernelAdapter(KernelPtr kernel) : mKernel(std::move(kernel)) {}

    bool load(VSite& site, VErrorSink& error) noexcept override {
        return guard(error, [&] { return mKernel->load(Site(site)), true; });
    }
    VLauncher* configure(VShapes const& shapes, VSite& site, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return new LauncherAdapter(mKernel->configure(Shapes(shapes), Site(site))); });
    }

private:
    KernelPtr mKernel;
};

class TacticAdapter final : public Implements<VTactic> {
public:
    TacticAdapter(std::string name, std::string op, std::string device, std::unique_ptr<Tactic> tactic)
        : mName(std::move(name)), mOp(std::move(op)), mDevice(std::move(device)), mTactic(std::move(tactic)) {}

    char const* name() const noexcept override { return mName.c_str(); }
    char const* op() const noexcept override { return mOp.c_str(); }
    char const* device() const noexcept override { return mDevice.c_str(); }
    bool offer(Problem const& problem, VOfferSink& offers, VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            try {
                for (Proposal const& made : mTactic->offer(Task(problem))) {
                    offers.add({sizeof(Offer), made.variant.c_str(), made.inputs, made.outputs, made.microseconds,
                                made.workspaceBytes, made.inPlaceInput, made.allowsPitch, made.runsOnHost,
                                made.packing.c_str(), made.configureMicroseconds});
                }
            } catch (UnknownAttribute const& unknown) {
                problem.environment->log(Severity::kVerbose, unknown.what());
            }
            return true;
        });
    }
    VKernel* create(Problem const& problem, char const* variant, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return new KernelAdapter(mTactic->create(Task(problem), variant)); });
    }

private:
    std::string mName;
    std::string mOp;
    std::string mDevice;
    std::unique_ptr<Tactic> mTactic;
};

} // namespace detail
} // namespace kiln
