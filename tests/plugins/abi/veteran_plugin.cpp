// Built against the kept headers of 1.0 alone. example.Twice doubles: its reference adds 100 and its tactic does
// not, so a result tells which one ran.
#include <kiln/abi/plugin.h>

namespace kiln {
namespace {

char const* const kOp = "example.Twice";

template <typename Interface>
struct Static : Interface {
    void release() noexcept override {}
    void* queryInterface(char const*, uint32_t) noexcept override { return nullptr; }
};

bool twice(VRun& run, float offset) {
    for (int64_t index = 0; index < run.input(0)->dims[0]; ++index) {
        static_cast<float*>(run.outputData(0))[index] = 2 * static_cast<float const*>(run.inputData(0))[index] + offset;
    }
    return true;
}

struct Op final : Static<VOp> {
    char const* name() const noexcept override { return kOp; }
    uint32_t version() const noexcept override { return 1; }
    bool infer(NodeInfo const& node, VInference& result, VErrorSink& error) const noexcept override {
        if (node.inputs[0]->shape.size() != 1) {
            return error.fail("it takes a vector"), false;
        }
        return result.addOutput(node.inputs[0]->type, node.inputs[0]->shape), true;
    }
    bool hasReference() const noexcept override { return true; }
    bool reference(NodeInfo const&, VRun& run, VErrorSink&) const noexcept override { return twice(run, 100); }
    bool view(NodeInfo const&, Span<Dim>, Window&) const noexcept override { return false; }
    bool place(NodeInfo const&, size_t, Dim*) const noexcept override { return false; }
    bool expand(NodeInfo const&, VGraph&, ValueInfo const**, VErrorSink&) const noexcept override { return false; }
} op;

struct Launcher final : Static<VLauncher> {
    bool run(VRun& run, VErrorSink&) noexcept override { return twice(run, 0); }
} launcher;

struct Kernel final : Static<VKernel> {
    bool load(VSite&, VErrorSink&) noexcept override { return true; }
    VLauncher* configure(VShapes const&, VSite&, VErrorSink&) const noexcept override { return &launcher; }
} kernel;

struct Tactic final : Static<VTactic> {
    char const* name() const noexcept override { return "veteran.twice"; }
    char const* op() const noexcept override { return kOp; }
    char const* device() const noexcept override { return "cpu"; }
    bool offer(Problem const& problem, VOfferSink& offers, VErrorSink&) const noexcept override {
        Format const format{problem.inputs[0].type, Layout::kLinear};
        return offers.add({sizeof(Offer), "", {&format, 1}, {&format, 1}, 1, 0, -1, false, false}), true;
    }
    VKernel* create(Problem const&, char const*, VErrorSink&) const noexcept override { return &kernel; }
} tactic;

bool registerAll(VRegistrar& registrar, VErrorSink&) {
    registrar.addOp(&op);
    registrar.addTactic(&tactic);
    return true;
}

} // namespace

extern "C" KILN_EXPORT PluginDescriptor const kilnPlugin = {sizeof(PluginDescriptor), kAbiMajor, kAbiMinor, "veteran",
                                                            registerAll};

} // namespace kiln
