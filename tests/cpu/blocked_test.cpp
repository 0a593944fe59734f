// No built-in tactic asks for a blocked layout, so one here does, to try the conversions that a plugin would get.
#include "tests/support/support.h"

#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("blocked");

namespace kiln::test {
namespace {

/// Negates in a blocked layout, and keeps what it was given.
class BlockedTactic final : public Tactic {
public:
    static inline Layout inputLayout;
    static inline Layout outputLayout;
    static inline std::vector<float> seen;

    Proposals offer(Task const& task) const override {
        Proposal proposal = task.propose(inputLayout);
        proposal.outputs[0].layout = outputLayout;
        return {proposal};
    }

    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes, Site) -> Launcher { return negate; });
    }

    static int64_t blockOf(Layout layout) { return layout == Layout::kBlocked8 ? 8 : 16; }

    /// Of an element of [N, C, P].
    static int64_t offsetOf(Layout layout, int64_t const* dims, int64_t index) {
        int64_t const block = blockOf(layout);
        int64_t const image = index / dims[2] / dims[1];
        int64_t const channel = index / dims[2] % dims[1];
        int64_t const blocks = (dims[1] + block - 1) / block;
        return ((image * blocks + channel / block) * dims[2] + index % dims[2]) * block + channel % block;
    }

private:
    static void negate(Run run) {
        int64_t const* const dims = run.input().dims;
        int64_t const block = blockOf(inputLayout);
        seen.assign(run.in<float>(), run.in<float>() + dims[0] * ((dims[1] + block - 1) / block * block) * dims[2]);
        for (int64_t index = 0; index < volume(run.input()); ++index) {
            run.out<float>()[offsetOf(outputLayout, dims, index)] = -seen[offsetOf(inputLayout, dims, index)];
        }
    }
};

KILN_REGISTER(registry) { registry.addTactic<BlockedTactic>("blocked.negate", ops::Pointwise::op(), "cpu"); }

TEST(CpuConvert, ReadsAndWritesBlockedLayouts) {
    Host const host;
    Checked checked;
    checked(host.raw().install(kilnPlugin, checked));
    Ints const dims{2, 21, 9};
    TestGraph graph(host);
    Value const once = ops::compute(graph, Opcode::kNegate, {graph.input("x", Type::kFloat32, toShape(dims))});
    graph.output(ops::compute(graph, Opcode::kNegate, {once}), "y");
    HostTensor const input = randomTensor(Type::kFloat32, dims, 1);

    for (auto const& [from, to] :
         {std::pair(Layout::kBlocked8, Layout::kBlocked16), std::pair(Layout::kBlocked16, Layout::kBlocked8)}) {
        BlockedTactic::inputLayout = from;
        BlockedTactic::outputLayout = to;
        Runner runner(graph, {{{"disable-rewrites", "*"}, {"disable-tactics", "cpu.pointwise"}}}, host);
        EXPECT_TRUE(isClose(runner.run({{"x", input}}).at("y"), input, 0));

        std::vector<float> padded(dims[0] * (from == Layout::kBlocked8 ? 24 : 32) * dims[2]);
        for (int64_t index = 0; index < input.count(); ++index) {
            padded[BlockedTactic::offsetOf(from, dims.data(), index)] = static_cast<float>(-input.real(index));
        }
        EXPECT_EQ(BlockedTactic::seen, padded);
    }
}

} // namespace
} // namespace kiln::test
