// Treats softmax badly, in the way that the setting "faulty.fault" names.
#include <kiln/ops/reduction.h>
#include <kiln/sdk/manifest.h>
#include <kiln/sdk/plugin.h>

#include <unistd.h>

namespace kiln {
namespace {

bool hasFault(Environment environment, char const* fault) { return environment.setting("faulty.fault") == fault; }

bool dropSoftmax(Node node, Graph const& graph, Environment environment) {
    if (!hasFault(environment, "rewrite")) {
        return false;
    }
    graph.replace(node.output(), node.input());
    return true;
}

class ZeroSoftmax final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        if (hasFault(task.settings(), "slow")) {
            usleep(300'000);
        }
        Proposal cheapest = task.propose(Layout::kLinear);
        cheapest.microseconds = 0;
        return hasFault(task.settings(), "tactic") ? Proposals{cheapest} : Proposals{};
    }
    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes /*shapes*/, Site /*site*/) {
            return [](Run run) { std::memset(run.out(), 0, bytesOf(run.output())); };
        });
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addRewrite("faulty.drop-softmax", ops::Softmax::op(), Phase::kFinish, dropSoftmax);
    registry.addTactic<ZeroSoftmax>("faulty.softmax", ops::Softmax::op(), "cpu");
}

} // namespace kiln

KILN_DESCRIBED_PLUGIN("faulty", manifest) { manifest.option("faulty.fault", kiln::OptionKind::kText); }
